// Sends SIGURG to a busy thread, one at a time, and prints how many were lost.
#include "burn.h"
#include <semaphore.h>

static sem_t arrived;
static volatile int is_done;
static void on_urgent(int) { sem_post(&arrived); }

NAMED void *in_thread(void *) {
    while (!is_done) burn(1);
    return NULL;
}

int main(void) {
    pthread_t thread;
    int lost = 0;
    pthread_create(&thread, NULL, in_thread, NULL);
    signal(SIGURG, on_urgent);
    usleep(30000);
    for (int round = 0; round < 3000 && lost < 2; round++) {
        for (int i = round % 97 * 500; i > 0; i--) __asm__ volatile("");
        pthread_kill(thread, SIGURG);
        lost += sem_timedwait(&arrived, &(struct timespec){time(NULL) + 3}) != 0;
    }
    is_done = 1;
    pthread_join(thread, NULL);
    printf("%d lost\n", lost);
}
