// Loads a library that only its own run path leads to.
#include "burn.h"
#include <dlfcn.h>

int main(void) {
    void *library = dlopen("liba.so", RTLD_NOW);
    CHECK(library);
    ((void (*)(double))dlsym(library, "run"))(100);
}
