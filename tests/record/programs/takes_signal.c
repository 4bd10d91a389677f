// Says how it inherited SIGINT, then handles it, and exits 7 when it comes.
#include "burn.h"

static void leave(int number) { _exit(5 + number); }

int main(void) {
    sigset_t none, blocked;
    sigemptyset(&none);
    int was_ignored = signal(SIGINT, leave) == SIG_IGN;
    sigprocmask(SIG_SETMASK, &none, &blocked);
    printf("ignored %d, blocked %d\n", was_ignored, sigismember(&blocked, SIGINT));
    fflush(stdout);
    sleep(20);
}
