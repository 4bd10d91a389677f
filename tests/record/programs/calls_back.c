// A library for phases.py.
#include "burn.h"

NAMED void call_back(void (*function)(void)) {
    function();
    __asm__ volatile("");
}

NAMED void call_often(void (*function)(void)) {
    for (int i = 0; i < 1000; i++) function();
}

NAMED void spin_in_c(void) { burn(60); }
