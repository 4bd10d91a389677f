// Things that few programs do, each of which a preload library can get wrong.
#include "burn.h"

static volatile sig_atomic_t seen;
static void count(int) { seen++; }
static void *idle(void *unused) { return unused; }

static long megabytes_mapped(void) {
    long pages = 0;
    CHECK(fscanf(fopen("/proc/self/statm", "r"), "%ld", &pages) == 1);
    return pages * getpagesize() >> 20;
}

int main(void) {
    burn(100);
    long before = megabytes_mapped();
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, idle, NULL) == 0 && pthread_join(thread, NULL) == 0);
    printf("a thread that never allocates has an arena: %d\n", megabytes_mapped() - before > 60);

    pid_t child = syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
    if (child == 0) signal(SIGURG, count), kill(getpid(), SIGURG), _exit(seen);
    printf("a raw child's handler ran: %d\n", status_of(child) >> 8);

    sigset_t others;
    timer_t timer;
    sigfillset(&others);
    sigdelset(&others, SIGURG);
    signal(SIGURG, count);
    CHECK(timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_signo = SIGURG}, &timer) == 0);
    CHECK(timer_settime(timer, 0, &(struct itimerspec){{0, 20000000}, {0, 20000000}}, NULL) == 0);
    sigsuspend(&others);
    sigprocmask(SIG_BLOCK, NULL, &others);
    printf("suspended for it alone: seen %d, blocked %d\n", seen > 0, sigismember(&others, SIGURG));
}
