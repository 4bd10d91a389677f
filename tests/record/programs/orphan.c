// Leaves a child that waits for the recorder to go, and then works, starts a thread and execs.
#include "burn.h"

static void *work(void *unused) { burn(30); return unused; }

int main(void) {
    pid_t recorder = getppid();
    if (fork() != 0) { burn(30); return 0; }
    while (kill(recorder, 0) == 0) usleep(1000);
    pthread_t thread;
    pthread_create(&thread, NULL, work, NULL);
    work(NULL);
    pthread_join(thread, NULL);
    execl("/bin/echo", "echo", "unharmed", NULL);
}
