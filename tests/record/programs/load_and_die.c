// Spins in a library, deletes it, and dies by the signal in the argument.
#include "burn.h"
#include <dlfcn.h>
#include <sys/resource.h>

int main(int, char **argv) {
    CHECK(system("cp liba.so doomed.so") == 0);
    void (*run)(double) = dlsym(dlopen("./doomed.so", RTLD_NOW), "run");
    run(200);
    unlink("doomed.so");
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    if (atoi(argv[1]) == SIGSEGV) *(volatile int *)argv[2] = 1;
    raise(atoi(argv[1]));
}
