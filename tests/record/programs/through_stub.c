// Calls a function so short that much of the time is in its stub.
#include "burn.h"

static volatile int sink;

NAMED void caller(void) {
    for (double end = cpu_ms() + 600; cpu_ms() < end;)
        for (int i = 0; i < 100000; i++) sink = abs(i);
}

int main(void) {
    caller();
    return sink < 0;
}
