// Frames far larger than any copy of the stack, on the main thread and on another.
#include "burn.h"

NAMED void inner(void) { volatile char locals[40000]; locals[0] = 1; burn(200); locals[1] = locals[0]; }
NAMED void *outer(void *unused) { volatile char locals[600000]; locals[0] = 1; inner(); locals[1] = locals[0]; return unused; }

int main(void) {
    pthread_t thread;
    outer(NULL);
    pthread_create(&thread, NULL, outer, NULL);
    pthread_join(thread, NULL);
}
