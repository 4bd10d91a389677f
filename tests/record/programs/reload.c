// Loads two libraries in turn at one address, for as many milliseconds each time as the argument says.
// Prints the seconds that they really took, since each turn overshoots.
#include "burn.h"
#include <dlfcn.h>

int main(int, char **argv) {
    double ms = atof(argv[1]), burned = 0;
    void *first = NULL;
    for (int turn = 0; turn < 600 / ms; turn++) {
        void *library = dlopen(turn % 2 ? "./libb.so" : "./liba.so", RTLD_NOW);
        void (*run)(double) = dlsym(library, "run");
        if (!first) first = run;
        CHECK(first == run);
        double start = cpu_ms();
        run(ms);
        burned += cpu_ms() - start;
        dlclose(library);
    }
    printf("%f\n", burned / 1e3);
}
