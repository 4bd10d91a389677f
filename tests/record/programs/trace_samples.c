// Traces a child that only spins, and prints how many of its perf samples made no system call but the return.
#include "burn.h"
#include <sys/ptrace.h>

int main(void) {
    pid_t child = fork();
    if (child == 0) {
        CHECK(ptrace(PTRACE_TRACEME, 0, 0, 0) == 0);
        raise(SIGSTOP);
        for (;;) __asm__ volatile("");
    }
    int samples = 0, without_calls = 0, stops = 0, is_sample = 0, pass_on = 0;
    while (WSTOPSIG(status_of(child)) != SIGSTOP) ptrace(PTRACE_CONT, child, 0, SIGURG);
    while (samples < 200) {
        CHECK(ptrace(PTRACE_SYSCALL, child, 0, pass_on) == 0);
        pass_on = WSTOPSIG(status_of(child));
        if (pass_on == SIGTRAP) {
            stops++, pass_on = 0;
            continue;
        }
        // A call stops the child as it begins, and as it ends.
        samples += is_sample, without_calls += is_sample && stops == 2;
        siginfo_t info;
        CHECK(ptrace(PTRACE_GETSIGINFO, child, 0, &info) == 0);
        is_sample = info.si_code == POLL_IN, stops = 0;
    }
    kill(child, SIGKILL);
    status_of(child);
    printf("%d", without_calls);
}
