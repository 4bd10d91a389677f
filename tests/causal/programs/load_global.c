// Two plug-ins with a copy of the OpenMP runtime each. The later one is then made global.
#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>

int main(void) {
    alarm(20);
    void *early = dlopen("./early.so", RTLD_NOW), *late = dlopen("./late.so", RTLD_NOW);
    for (int i = 0; i < 4; i++) ((void (*)(void))dlsym(i % 2 ? early : late, "enter"))();
    dlclose(dlopen("./late.so", RTLD_NOW | RTLD_GLOBAL));
    long first = ((long (*)(void))dlsym(early, "sum"))();
    printf("%ld %ld\n", first, ((long (*)(void))dlsym(late, "sum"))());
}
