// Three threads that share the time 50/30/20.
#include "burn.h"

NAMED void *fifty(void *unused) { burn(750); return unused; }
NAMED void *thirty(void *unused) { burn(450); return unused; }
NAMED void *twenty(void *unused) { burn(300); return unused; }

int main(void) {
    void *(*routines[])(void *) = {fifty, thirty, twenty};
    pthread_t threads[3];
    for (int i = 0; i < 3; i++) pthread_create(&threads[i], NULL, routines[i], NULL);
    for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL);
}
