// Waits of known lengths, mixed with work. Each function prints the seconds that it really took.
// Usage: known_waits SECONDS_OF_EACH_PHASE LONGEST_WAIT_SECONDS
#include "burn.h"

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

// The functions have frames of one size, so that only their callers' return addresses tell them apart.
#define WAIT(name) \
    static double in_##name; \
    NAMED static void name(double seconds) { \
        double start = now(); \
        CHECK(nanosleep(&(struct timespec){seconds, (seconds - (long)seconds) * 1e9}, NULL) == 0); \
        in_##name += now() - start; \
    }
WAIT(tiny) WAIT(tiny_between) WAIT(small) WAIT(medium) WAIT(longest)

static double in_work;
NAMED static void work(double seconds) {
    double start = now();
    while (now() - start < seconds) for (int i = 0; i < 1000; i++) __asm__ volatile("");
    in_work += now() - start;
}

int main(int count, char **arguments) {
    CHECK(count == 3);
    double phase = atof(arguments[1]), start = now();
    for (double end = now() + phase; now() < end;) tiny(50e-6), work(50e-6);
    longest(atof(arguments[2]));
    for (double end = now() + 2 * phase; now() < end;) {
        for (int i = 0; i < 8; i++) tiny_between(50e-6);
        small(1e-3), work(500e-6);
    }
    for (double end = now() + phase; now() < end;) medium(20e-3), work(5e-3);
    printf("tiny %f\ntiny_between %f\nsmall %f\nmedium %f\nlongest %f\nwork %f\nmain %f\n", in_tiny,
           in_tiny_between, in_small, in_medium, in_longest, in_work, now() - start);
}
