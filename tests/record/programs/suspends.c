// Prints how often `sigsuspend` returned before the handler of its signal had run.
#include "burn.h"

static volatile sig_atomic_t seen;
static void note(int) { seen = 1; }

int main(void) {
    sigset_t one, none;
    int early = 0;
    sigemptyset(&none), sigemptyset(&one), sigaddset(&one, SIGUSR1);
    signal(SIGUSR1, note), sigprocmask(SIG_BLOCK, &one, NULL);
    for (double end = cpu_ms() + 400; cpu_ms() < end; early += !seen) seen = 0, kill(getpid(), SIGUSR1), sigsuspend(&none);
    printf("%d\n", early);
}
