// Runs the `main` of each library, whose dependencies only that library can see.
#include <dlfcn.h>

int main(int argc, char **argv) {
    for (int index = 1; index < argc; index++) ((int (*)(void))dlsym(dlopen(argv[index], RTLD_NOW), "main"))();
}
