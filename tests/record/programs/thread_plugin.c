// A library that works on a thread of its own.
#include "burn.h"

NAMED static void *work(void *ms) {
    pthread_setname_np(pthread_self(), "hidden-worker");
    burn(*(double *)ms);
    return NULL;
}

void in_a_thread(double ms) {
    pthread_t thread;
    pthread_create(&thread, NULL, work, &ms);
    pthread_join(thread, NULL);
}
