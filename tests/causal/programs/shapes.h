// What the shapes share: threaded programs whose true gains can be had by really shortening the work.
// `PROGRAM SHAPE SECONDS [FUNCTION PERCENT]` prints the nanoseconds per round. From 100 on, SECONDS
// counts rounds. In each shape `key` holds the program back, and `spare` is busy but,
// except for one thread alone, does not.
#define _GNU_SOURCE
#include <pthread.h>
#include <semaphore.h>
#include <sigring.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

void spin(long steps);

// Thousandths of its usual work that each function does. A step takes about a nanosecond.
static long key_work = 1000, spare_work = 1000;
#define WORK __attribute__((noinline, weak)) void
// No tail call, so that the function stays on the stack.
#define STAY __asm__ volatile("")
WORK key(long micros) { spin(micros * key_work); STAY; }
WORK spare(long micros) { spin(micros * spare_work); STAY; }
WORK before(long micros) { spin(micros * 1000); STAY; }
WORK between(long micros) { spin(micros * 1000); STAY; }
WORK after(long micros) { spin(micros * 1000); STAY; }

static double started, seconds;
static long rounds;
static const char *shape;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

// One thread at a time calls this.
static void end_round(void) {
    if (!getenv("NO_PROGRESS")) SIGRING_PROGRESS("round");
    rounds++;
    if (seconds >= 100 ? rounds < seconds : now() - started < seconds) return;
    printf("%.0f\n", (now() - started) / rounds * 1e9);
    exit(0);
}

#define IS(name) (strcmp(shape, name) == 0)

static void begin(int argc, char **argv) {
    if (argc == 5) *(strncmp(argv[3], "key", 3) ? &spare_work : &key_work) -= 10 * atoi(argv[4]);
    shape = argv[1], seconds = atof(argv[2]), started = now();
}
