// Binds the versions that a program gets when it is built on an old glibc.
#include "burn.h"
#include <spawn.h>

__asm__(".symver posix_spawn, posix_spawn@GLIBC_2.2.5");
__asm__(".symver timer_create, timer_create@GLIBC_2.2.5");
__asm__(".symver pthread_create, pthread_create@GLIBC_2.2.5");

NAMED void *in_thread(void *) { return burn(50), NULL; }

int main(void) {
    // A script with no `#!` line goes to the shell.
    pid_t child;
    printf("spawn: %d\n", posix_spawn(&child, "./script", 0, 0, (char *[]){"script", NULL}, environ));
    wait(NULL);
    // A timer's id is an `int`.
    int timer[2] = {-1, -1};
    CHECK(timer_create(CLOCK_MONOTONIC, NULL, (timer_t *)timer) == 0);
    printf("the next word: %d\n", timer[1]);
    pthread_t thread;
    pthread_create(&thread, NULL, in_thread, NULL), pthread_join(thread, NULL);
}
