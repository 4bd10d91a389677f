// A thread for each request, each of which waits once. At the end another thread replaces the program.
#include "burn.h"

NAMED static void *ask_backend(void *micros) { return usleep((long)micros) ? micros : NULL; }
static void *replace(void *unused) { return execlp("sleep", "sleep", "0.2", NULL) ? unused : NULL; }

int main(void) {
    pthread_t thread;
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    for (int i = 0; i < 1005; i++) {
        CHECK(pthread_create(&thread, NULL, ask_backend, (void *)(i < 5 ? 100000L : 200L)) == 0);
        pthread_join(thread, NULL);
    }
    clock_gettime(CLOCK_MONOTONIC, &end);
    printf("%f\n", end.tv_sec - start.tv_sec + (end.tv_nsec - start.tv_nsec) / 1e9), fflush(stdout);
    burn(200);
    pthread_create(&thread, NULL, replace, NULL), pause();
}
