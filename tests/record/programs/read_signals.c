// Reads signals from a signalfd: SIGURG alone as PostgreSQL does, both of the sampler's, and all.
#include "burn.h"
#include <sys/signalfd.h>

NAMED void with_urgent_read(void) { burn(30); }
NAMED void with_both_read(void) { burn(30); }
NAMED void with_all_read(void) { burn(30); }
NAMED void afterwards(void) { burn(90); }

static void read_during(void (*work)(void), const sigset_t *set) {
    sigset_t seen;
    sigprocmask(SIG_SETMASK, set, NULL);
    int fd = signalfd(-1, set, SFD_NONBLOCK);
    for (int round = 0; round < 3; round++) {
        if (round == 1) kill(getpid(), SIGURG);
        work();
        for (struct signalfd_siginfo info; read(fd, &info, sizeof info) > 0;)
            printf("round %d: signal %d, code %d\n", round, info.ssi_signo, info.ssi_code);
    }
    sigprocmask(SIG_BLOCK, NULL, &seen);
    printf("mask %lx\n", *(unsigned long *)&seen);
    close(fd);
}

int main(void) {
    sigset_t set;
    sigfillset(&set);
    read_during(with_all_read, &set);
    sigemptyset(&set);
    sigaddset(&set, SIGURG);
    read_during(with_urgent_read, &set);
    sigaddset(&set, SIGWINCH);
    read_during(with_both_read, &set);
    sigemptyset(&set);
    sigprocmask(SIG_SETMASK, &set, NULL);
    afterwards();
}
