// With LD_BIND_NOT, each call of abs goes through the loader.
#include "burn.h"

NAMED void call_often(void) {
    for (double end = cpu_ms() + 400; cpu_ms() < end;)
        for (int i = 0; i < 1000; i++) CHECK(abs(-i) == i);
}

int main(void) { call_often(); return 0; }
