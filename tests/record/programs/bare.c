// Compiled without unwind data.
#include "burn.h"

// Its return address is too far from the top of the stack to be looked for.
NAMED void without_unwind_data(void) {
    volatile char locals[512];
    for (int i = 0; i < 512; i++) locals[i] = 0;
    burn(150);
    locals[0]++;
}
