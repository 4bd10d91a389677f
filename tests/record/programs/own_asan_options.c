// Its own options hide any that a preloaded library gives. With an argument it has a fault to find.
#include "burn.h"

const char *__asan_default_options(void) { return "exitcode=33"; }

NAMED void *worker(void *unused) {
    burn(100);
    return unused;
}

int main(int count, char **words) {
    pthread_t thread;
    CHECK(pthread_create(&thread, 0, worker, words) == 0 && pthread_join(thread, 0) == 0);
    volatile char *volatile bytes = malloc(2);
    bytes[count] = 0;
    free((void *)bytes);
}
