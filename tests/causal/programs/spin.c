// The work that every function of the shapes shares. It has no debug data, so Coz looks past it.
void spin(long steps) {
    unsigned long state = 1;
    for (long step = 0; step < steps; step++) {
        state = state * 0x9e3779b9 ^ step;
        __asm__ volatile("" : "+r"(state));
    }
}
