// A library whose one function is called NAME.
#include "burn.h"

NAMED double NAME(double ms) { return burn(ms); }

double run(double ms) {
    double taken = NAME(ms);
    __asm__ volatile("");
    return taken;
}
