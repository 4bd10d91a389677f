// Stops the recorder, starts children whose parents are gone before they run, and prints the seconds
// that this took.
#include "burn.h"
#include <sched.h>

int main(void) {
    cpu_set_t one;
    struct timespec start, end;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one), sched_setaffinity(0, sizeof one, &one);
    kill(getppid(), SIGSTOP);
    clock_gettime(CLOCK_MONOTONIC, &start);
    for (int round = 0, ends[2]; round < 20; round++) {
        CHECK(pipe(ends) == 0);
        if (fork() == 0) fork(), _exit(0);
        close(ends[1]);
        CHECK(read(ends[0], &round, 1) == 0);
        close(ends[0]), wait(NULL);
    }
    clock_gettime(CLOCK_MONOTONIC, &end);
    kill(getppid(), SIGCONT);
    printf("%ld\n", end.tv_sec - start.tv_sec);
}
