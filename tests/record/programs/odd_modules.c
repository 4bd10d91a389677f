// Runs code that the file's usual mapping, or its rules, say little or something wrong about.
#include "burn.h"
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>

#define TEN(statement) statement statement statement statement statement statement statement statement statement statement
extern char __executable_start;

// With --gc-sections the linker drops this, and leaves its rules at address 0, over live code.
void dropped(long n) { TEN(TEN(TEN(printf("%ld %ld %ld %ld %ld %ld %ld", n, n + 1, n + 2, n + 3, n + 4, n + 5, n + 6);))) }

NAMED void count_down(long n) {
    while (n--) __asm__ volatile("");
}

NAMED void calls(void (*function)(long)) {
    for (double end = cpu_ms() + 200; cpu_ms() < end;) function(1000000);
}

int main(int, char **argv) {
    if (strcmp(argv[1], "plain") == 0) calls(count_down);
    if (strcmp(argv[1], "second-mapping") == 0) {
        // As V8 does with its builtins. In this file an offset is an address less the start.
        size_t offset = (char *)count_down - &__executable_start, skip = offset % getpagesize();
        char *again = mmap(NULL, 2 * getpagesize(), PROT_READ | PROT_EXEC, MAP_PRIVATE, open(argv[0], O_RDONLY), offset - skip);
        calls((void (*)(long))(again + skip));
    }
    if (strcmp(argv[1], "chroot") == 0) {
        void (*run)(double) = dlsym(dlopen("./liba.so", RTLD_NOW), "run");
        CHECK(chroot(".") == 0);
        run(200);
    }
    return 0;
}
