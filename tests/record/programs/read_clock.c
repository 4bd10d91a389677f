// Spends its time in the vDSO.
#include "burn.h"

NAMED void read_clock(void) {
    struct timespec now;
    for (double end = cpu_ms() + 200; cpu_ms() < end;)
        for (int i = 0; i < 10000; i++) clock_gettime(CLOCK_MONOTONIC, &now);
}

int main(void) {
    read_clock();
    return 0;
}
