// A server's day, by the clock on the wall. With an argument it spends it as a daemon.
#include "burn.h"

static double wall_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

#define PHASE(name) NAMED void name(double until) { while (wall_ms() < until) burn(1); }
PHASE(warming_up) PHASE(serving) PHASE(winding_down)

static int lines_with(const char *path, const char *word) {
    char line[500];
    int count = 0;
    for (FILE *file = fopen(path, "r"); file && fgets(line, sizeof line, file);) count += !!strstr(line, word);
    return count;
}

int main(int argc, char **) {
    double start = wall_ms();
    pid_t recorder = getppid();
    if (argc > 1) CHECK(daemon(1, 1) == 0);
    warming_up(start + 300);
    serving(start + 1200);
    winding_down(start + 1500);
    while (getenv("ORPHANED") && getppid() == recorder) burn(1);
    burn(20);
    printf("clocks %d\n", lines_with("/proc/self/timers", "ID:") + lines_with("/proc/self/maps", "perf_event"));
    // The recorder writes while the program runs on, and takes its time on a busy machine.
    for (int tries = 0; getenv("AWAITED") && access(getenv("AWAITED"), F_OK) != 0; tries++) CHECK(tries < 3000 && usleep(10000) == 0);
    return 7;
}
