// Counts the SIGURGs that its handler gets: one like a late perf event's, and one from its own pipe.
#include "burn.h"
#include <fcntl.h>

static volatile int count;
static void on_signal(int) { count++; }

int main(void) {
    int ends[2];
    signal(SIGURG, on_signal);
    siginfo_t late = {.si_signo = SIGURG, .si_code = POLL_HUP, .si_fd = 99};
    CHECK(syscall(SYS_rt_tgsigqueueinfo, getpid(), gettid(), SIGURG, &late) == 0);
    printf("%d", count);

    CHECK(pipe(ends) == 0);
    fcntl(ends[0], F_SETOWN, getpid()), fcntl(ends[0], F_SETSIG, SIGURG), fcntl(ends[0], F_SETFL, O_ASYNC);
    CHECK(write(ends[1], "", 1) == 1);
    printf(" %d\n", count);
}
