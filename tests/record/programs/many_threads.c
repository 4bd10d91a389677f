// Has 2,000 threads at once, twice, and then 3,000 in turn. After each it prints its KB of resident
// memory and of address space.
#include "burn.h"

enum { THREADS = 2000 };
static pthread_barrier_t all_there;

static void *wait_for_all(void *together) {
    if (together) pthread_barrier_wait(&all_there), pthread_barrier_wait(&all_there);
    return NULL;
}

static void print_sizes(void) {
    long mapped, resident;
    FILE *sizes = fopen("/proc/self/statm", "r");
    CHECK(fscanf(sizes, "%ld %ld", &mapped, &resident) == 2 && fclose(sizes) == 0);
    printf("%ld %ld\n", resident * getpagesize() >> 10, mapped * getpagesize() >> 10);
}

int main(void) {
    static pthread_t threads[THREADS];
    pthread_attr_t small;
    pthread_attr_init(&small), pthread_attr_setstacksize(&small, 128 << 10);
    pthread_barrier_init(&all_there, NULL, THREADS + 1);
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < THREADS; i++) CHECK(pthread_create(&threads[i], &small, wait_for_all, threads) == 0);
        pthread_barrier_wait(&all_there), print_sizes(), pthread_barrier_wait(&all_there);
        for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    }
    print_sizes();
    for (int i = 0; i < 3000; i++) pthread_create(threads, &small, wait_for_all, NULL), pthread_join(*threads, NULL);
    print_sizes();
}
