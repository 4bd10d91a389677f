// Stops the recorder, and spins on a deep stack for more samples than the ring holds.
#include "burn.h"

NAMED void while_stopped(void) {
    volatile char deep[40000];
    deep[0] = 0;
    burn(150 + deep[0]);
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
    while (cpu_ms() < 1.6 * ms_to_fill) while_stopped();
    kill(getppid(), SIGCONT);
    usleep(300000);
    afterwards();
}
