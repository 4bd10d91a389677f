// Spins under a name that is also the mangling of a C++ type, below an array that ASan fences.
#include "burn.h"

NAMED void f(const char *text) {
    burn(100);
    puts(text);
}

int main(void) {
    char text[] = "done";
    f(text);
}
