/* Functions whose unwind rules are out of the ordinary. It is compiled, and never run. */
#include <stdio.h>

/* gcc realigns this stack through another register. */
int realigned(int count) {
    _Alignas(256) char aligned[256];
    char sized[count];
    return printf("%p %p %d %d %d %d %d %d %d", aligned, sized, 1, 2, 3, 4, 5, 6, 7) + 1;
}

int large(void) {
    char megabytes[50 << 20];
    return puts(fgets(megabytes, sizeof megabytes, stdin)) + 1;
}

/* The early return's epilogue lies between a remembered state and its return. */
int main(int count, char **arguments) {
    if (__builtin_expect(puts(arguments[0]) > 0, 1)) return puts(arguments[count]) + count;
    return realigned(count) + large() + puts(arguments[1]);
}
