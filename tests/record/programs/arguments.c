// Prints its arguments, and needs libc alone.
#include "burn.h"

NAMED void in_started(void) { burn(20); }

int main(int argc, char **argv) {
    in_started();
    for (int index = 1; index < argc; index++) printf("%s", argv[index]);
    puts("");
}
