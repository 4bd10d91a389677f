// Loads two libraries in turn at one address, for as many milliseconds each time as the argument says.
// Prints the seconds that they really took.
#include "burn.h"
#include <dlfcn.h>

int main(int, char **argv) {
    double ms = atof(argv[1]), burned = 0;
    void *first = NULL;
    for (int turn = 0; turn < (ms < 1 ? 1500 : 600) / ms; turn++) {
        void *library = dlopen(turn % 2 ? "./libb.so" : "./liba.so", RTLD_NOW);
        double (*run)(double) = dlsym(library, "run");
        if (!first) first = run;
        CHECK(first == run);
        // Short turns of one length could keep step with the tick.
        burned += run(ms < 1 ? ms * (0.5 + drand48()) : ms);
        dlclose(library);
    }
    printf("%f\n", burned / 1e3);
}
