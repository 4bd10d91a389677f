// Threads that block SIGURG at once, so that their clock's first signal finds another signal pending.
#include "burn.h"
#include <pthread.h>

NAMED void after_the_timers(void) { burn(100); }
NAMED void after_its_own(void) { burn(100); }

static void *work(void *raises) {
    raw_mask(SIG_BLOCK, SIGURG);
    if (raises) raise(SIGURG);
    burn(40);
    raw_mask(SIG_UNBLOCK, SIGURG);
    raises ? after_its_own() : after_the_timers();
    return NULL;
}

int main(void) {
    for (long each = 0; each < 6; each++) {
        pthread_t thread;
        pthread_create(&thread, NULL, work, (void *)(each % 2));
        pthread_join(thread, NULL);
    }
}
