// A pool that never runs, two threads in a deadlock, and a main thread that polls a slow backend.
// Usage: idle_pool THREADS MILLISECONDS [undumpable]
#include "burn.h"

#include <sys/prctl.h>

static pthread_mutex_t locks[3] = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};
static pthread_cond_t work = PTHREAD_COND_INITIALIZER;
static pthread_barrier_t both;

NAMED static void *idle_worker(void *unused) {
    pthread_mutex_lock(&locks[2]);
    for (;;) pthread_cond_wait(&work, &locks[2]);
    return unused;
}

NAMED static void take_both(int first) {
    pthread_mutex_lock(&locks[first]);
    pthread_barrier_wait(&both);
    CHECK(pthread_mutex_lock(&locks[!first]) == 1);
}
NAMED static void *deposit(void *unused) { return take_both(0), unused; }
NAMED static void *withdraw(void *unused) { return take_both(1), unused; }
NAMED static void ask_backend(void) { CHECK(usleep(100000) == 0); }

int main(int count, char **arguments) {
    pthread_t thread;
    pthread_attr_t small;
    CHECK(count < 4 || prctl(PR_SET_DUMPABLE, 0) == 0);
    pthread_barrier_init(&both, NULL, 2), pthread_attr_init(&small), pthread_attr_setstacksize(&small, 256 << 10);
    for (int i = atoi(arguments[1]); i > 0; i--) CHECK(pthread_create(&thread, &small, idle_worker, NULL) == 0);
    CHECK(!pthread_create(&thread, NULL, deposit, NULL) && !pthread_create(&thread, NULL, withdraw, NULL));
    for (int i = atoi(arguments[2]) / 100; i > 0; i--) ask_backend();
}
