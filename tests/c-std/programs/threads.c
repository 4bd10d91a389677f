/* Work for the example profiler: 0.3 s in one thread, and then 0.2 s in the main one. */
#define _POSIX_C_SOURCE 200809L
#include <pthread.h>
#include <time.h>

/* Each step outlasts a tick: a thread that reads its clock more often can dodge them. */
static void spend(double seconds) {
    for (clock_t end = clock() + seconds * CLOCKS_PER_SEC; clock() < end;)
        for (volatile int step = 0; step < 5000000; step++) {}
}

static void *worker(void *unused) {
    spend(0.3);
    return unused;
}

int main(void) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, worker, NULL) || pthread_join(thread, NULL)) return 1;
    spend(0.2);
}
