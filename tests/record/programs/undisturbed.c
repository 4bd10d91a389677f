// Notices a changed errno, an interrupted sleep or an extra descriptor.
#include "burn.h"
#include <fcntl.h>
#include <poll.h>

static void *sleep_often(void *unused) {
    for (int i = 0; i < 1000; i++) {
        CHECK(nanosleep(&(struct timespec){0, 20000}, NULL) == 0);
        CHECK(ppoll(NULL, 0, &(struct timespec){0, 20000}, NULL) == 0);
        for (int j = 0; j < 20000; j++) __asm__ volatile("");
    }
    return unused;
}

int main(void) {
    printf("errno %d\n", errno);
    pthread_t sleeper;
    pthread_create(&sleeper, NULL, sleep_often, NULL);
    errno = EDOM;
    burn(150);
    CHECK(*(volatile int *)&errno == EDOM);
    pthread_join(sleeper, NULL);
    printf("first free descriptor %d\n", open("/dev/null", O_RDONLY));
    fputs("its own complaint\n", stderr);
    return 42;
}
