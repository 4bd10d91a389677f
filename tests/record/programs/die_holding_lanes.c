// Ten children per lane, each killed inside the handler while it holds one, and never waited for.
#include "burn.h"
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

// The handler asks for the thread's name after it has reserved its record.
static void die_on_prctl(void) {
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_prctl, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    prctl(PR_SET_DUMPABLE, 0);
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    CHECK(inline_seccomp(&(struct sock_fprog){4, filter}) == 0);
}

NAMED void afterwards(void) { burn(200); }

int main(void) {
    int lanes;
    CHECK(sscanf(getenv("SIGRING_RECORDER"), "%*[^,],%*d,%d", &lanes) == 1);
    for (int i = 0; i < 10 * lanes; i++) {
        pid_t child = fork();
        if (child == 0) { die_on_prctl(); burn(5000); _exit(0); }
        siginfo_t end;
        CHECK(waitid(P_PID, child, &end, WEXITED | WNOWAIT) == 0 && end.si_status == SIGSYS);
    }
    usleep(50000);
    afterwards();
}
