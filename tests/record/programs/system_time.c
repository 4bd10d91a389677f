// Half of the time in user mode and half in the kernel, in turns much longer than a tick.
#include "burn.h"
#include <sys/random.h>

NAMED void in_user_mode(void) { burn(200); }

NAMED void in_the_kernel(void) {
    static char bytes[1 << 16];
    for (double end = cpu_ms() + 200; cpu_ms() < end;) CHECK(getrandom(bytes, sizeof bytes, 0) > 0);
}

int main(void) {
    for (int i = 0; i < 2; i++) { in_user_mode(); in_the_kernel(); }
}
