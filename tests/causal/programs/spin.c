// The work that every function of the shapes shares. It has no debug data, so Coz looks past it.
// An emulated machine takes longer strides, so that a step still lasts about a nanosecond.
#ifndef STRIDE
#define STRIDE 1
#endif

void spin(long steps) {
    unsigned long state = 1;
    // Coz finds its caller by the frame pointer, which a leaf sets up only if it uses it.
    __asm__ volatile("" : : "r"(__builtin_frame_address(0)));
    for (long step = 0; step < steps; step += STRIDE) {
        state = state * 0x9e3779b9 ^ step;
        __asm__ volatile("" : "+r"(state));
    }
}
