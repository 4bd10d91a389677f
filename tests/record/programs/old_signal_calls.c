// Sets and blocks SIGURG through each of the calls that libc builds on its own sigaction.
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
#include "burn.h"

extern sighandler_t bsd_signal(int, sighandler_t);
extern int __sigaction(int, const struct sigaction *, struct sigaction *);

static volatile sig_atomic_t seen;
static void count(int) { seen++; }

NAMED void work(const char *label, long result) {
    burn(20);
    raise(SIGURG);
    struct sigaction action;
    sigaction(SIGURG, NULL, &action);
    printf("%s: %ld, %d seen, handled %d, restarts %d, mask %x\n", label, result, seen,
           action.sa_handler == count, !!(action.sa_flags & SA_RESTART), sigblock(0));
}

int main(void) {
    work("sigset", sigset(SIGURG, count) == SIG_DFL);
    work("held by sigset", sigset(SIGURG, SIG_HOLD) == count);
    work("sigrelse", sigrelse(SIGURG));
    work("sighold", sighold(SIGURG) + sighold(0));
    work("sigsetmask", sigsetmask(0));
    work("sigignore", sigignore(SIGURG));
    work("bsd_signal", bsd_signal(SIGURG, count) == SIG_IGN);
    work("siginterrupt", siginterrupt(SIGURG, 1));
    work("sysv_signal", sysv_signal(SIGURG, count) == count);
    work("__sigaction", __sigaction(SIGURG, &(struct sigaction){.sa_handler = count}, NULL));
}
