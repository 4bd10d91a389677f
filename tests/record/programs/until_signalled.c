// Spins, says so, and spins on. With an argument it exits 7 on SIGINT, after counting them.
#include "burn.h"

static volatile sig_atomic_t interrupts;
static void count(int) { interrupts++; }

NAMED void spin(void) { burn(100); }

int main(int argc, char **) {
    if (argc > 1) signal(SIGINT, count);
    spin();
    puts("ready");
    fflush(stdout);
    for (int i = 0; i < 300 && !interrupts; i++) spin();
    spin();
    return 6 + interrupts;
}
