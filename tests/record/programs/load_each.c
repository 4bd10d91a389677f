// Loads each library that it is given, works in it for 4 ms, and unloads it.
#include "burn.h"
#include <dlfcn.h>

int main(int count, char **paths) {
    for (int index = 1; index < count; index++) {
        void *library = dlopen(paths[index], RTLD_NOW);
        CHECK(library);
        ((double (*)(double))dlsym(library, "run"))(4);
        dlclose(library);
    }
}
