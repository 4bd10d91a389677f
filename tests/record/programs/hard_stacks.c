// Three kinds of stack that cannot be unwound to the end.
#include "burn.h"
#include <sys/mman.h>

void without_unwind_data(void);

NAMED int recurse(int depth) {
    if (depth == 0) { burn(150); return 0; }
    volatile int below = recurse(depth - 1);
    return below + 1;
}

// Counts its argument down to zero, in a large frame.
#ifdef __x86_64__
static const unsigned char LOOP[] = {0xb1, 40, 0x6a, 1, 0xfe, 0xc9, 0x75, 0xfa, 0x48, 0xff, 0xcf, 0x75, 0xfb, 0x48, 0x81, 0xc4, 0x40, 1, 0, 0, 0xc3};
#else
static const unsigned LOOP[] = {0xd10803ff, 0xf1000400, 0x54ffffe1, 0x910803ff, 0xd65f03c0};
#endif

int main(void) {
    without_unwind_data();
    recurse(10000);
    char *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, LOOP, sizeof LOOP);
    __builtin___clear_cache(code, code + sizeof LOOP);
    for (double end = cpu_ms() + 150; cpu_ms() < end;) ((void (*)(long))code)(1000000);
}
