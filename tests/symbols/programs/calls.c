// Calls through every kind of stub: lazy, bound at once because the address is taken, and ifunc.
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static int plain(void) { return 0; }
static int (*pick(void))(void) { return plain; }
static int picked(void) __attribute__((ifunc("pick")));
int (*volatile taken)(const char *);

int main(int count, char **words) {
    taken = puts;
    return puts(words[0]) + getpid() + rand() + picked() + count;
}
