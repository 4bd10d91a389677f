/* A program that profiles itself, in two calls. The file's ending picks the format. */
#include <sigring_std.h>
#include <stdio.h>
#include <time.h>

__attribute__((noinline)) static void spin(void) {
    for (clock_t start = clock(); clock() - start < CLOCKS_PER_SEC / 5;)
        for (volatile int step = 0; step < 5000000; step++) {}
}

int main(int argc, char **argv) {
    sigring_sampler sampler;
    if (sigring_sampler_start(&sampler, SIGRING_DEFAULT_HZ)) goto failed;
    spin();
    if (sigring_sampler_stop(&sampler, argc > 1 ? argv[1] : "cpu.svg")) goto failed;
    return 0;
failed:
    fprintf(stderr, "%s\n", sigring_last_error());
    return 1;
}
