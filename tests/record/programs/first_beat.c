// Threads that start with SIGURG blocked, so that their first beat finds another signal pending.
#include "burn.h"
#include <pthread.h>

static sigset_t urgent;

NAMED void after_the_timers(void) { burn(100); }
NAMED void after_its_own(void) { burn(100); }

static void *work(void *raises) {
    if (raises) raise(SIGURG);
    burn(40);
    pthread_sigmask(SIG_UNBLOCK, &urgent, NULL);
    raises ? after_its_own() : after_the_timers();
    return NULL;
}

int main(void) {
    sigemptyset(&urgent);
    sigaddset(&urgent, SIGURG);
    pthread_sigmask(SIG_BLOCK, &urgent, NULL);
    for (long each = 0; each < 6; each++) {
        pthread_t thread;
        pthread_create(&thread, NULL, work, (void *)(each % 2));
        pthread_join(thread, NULL);
    }
}
