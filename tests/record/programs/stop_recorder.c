// Stops the recorder, and spins on a deep stack for more samples than the ring holds.
#include "burn.h"

NAMED int while_stopped(int depth) {
    if (depth == 0) { burn(150); return 0; }
    volatile int below = while_stopped(depth - 1);
    return below + 1;
}

NAMED void afterwards(void) { burn(100); }

int main(void) {
    int lanes;
    CHECK(sscanf(getenv("SIGRING_RECORDER"), "%*[^,],%*d,%d", &lanes) == 1);
    kill(getppid(), SIGSTOP);
    // A lane holds 31 such samples, and the timer gives at most one per tick.
    struct timespec tick;
    clock_getres(CLOCK_MONOTONIC_COARSE, &tick);
    double ms_to_fill = lanes * 31 * (getenv("ON_TIMER") ? tick.tv_nsec / 1e6 : 0.1);
    while (cpu_ms() < 1.6 * ms_to_fill) while_stopped(2000);
    kill(getppid(), SIGCONT);
    usleep(300000);
    afterwards();
}
