/* The sampler. */
#define _POSIX_C_SOURCE 200809L
#include <pthread.h>
#include <sigring_std.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "check.h"

static pthread_barrier_t started;

/* It outlasts the sampler's longest pause in looking for new threads. */
static void burn(void) {
    struct timespec start, now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
    do {
        for (volatile int step = 0; step < 5000000; step++) {}
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    } while ((now.tv_sec - start.tv_sec) * 1000000000 + now.tv_nsec - start.tv_nsec < 400000000);
}

static void *old_thread(void *unused) {
    pthread_barrier_wait(&started);
    burn();
    return unused;
}

static void *new_thread(void *unused) {
    burn();
    return unused;
}

static bool mentions(const char *path, const char *calls) {
    static char text[1 << 16];
    FILE *file = fopen(path, "r");
    CHECK(file != NULL);
    text[fread(text, 1, sizeof text - 1, file)] = 0;
    fclose(file);
    return strstr(text, calls) != NULL;
}

int main(void) {
    sigring_sampler sampler = {{0}}, second;
    pthread_t thread;
    CHECK(*sigring_last_error() == 0);
    GIVES(NULL, sigring_sampler_start(NULL, 997));
    GIVES(CLOSED, sigring_sampler_stop(&sampler, "none.folded"));
    GIVES(INVALID, sigring_sampler_start(&sampler, 0));
    CHECK(strstr(sigring_last_error(), "0 Hz") != NULL);

    pthread_barrier_init(&started, NULL, 2);
    CHECK(pthread_create(&thread, NULL, old_thread, NULL) == 0);
    OK(sigring_sampler_start(&sampler, SIGRING_DEFAULT_HZ));
    GIVES(BUSY, sigring_sampler_start(&second, 99));
    GIVES(BUSY, sigring_sampler_start(&sampler, 99));
    second = sampler;
    GIVES(CLOSED, sigring_sampler_stop(&second, NULL));
    pthread_barrier_wait(&started);
    pthread_join(thread, NULL);
    OK(sigring_sampler_save_interval(&sampler, "first.folded"));
    CHECK(mentions("first.folded", "old_thread;burn"));

    CHECK(pthread_create(&thread, NULL, new_thread, NULL) == 0);
    pthread_join(thread, NULL);
    if (fork() == 0) _exit(sigring_sampler_stop(&sampler, "child.folded") != SIGRING_ERROR_CLOSED);
    int status;
    CHECK(wait(&status) > 0 && status == 0 && access("child.folded", F_OK) != 0);

    /* A wrong path costs no profile. */
    GIVES(INVALID, sigring_sampler_stop(&sampler, "second.txt"));
    GIVES(INVALID, sigring_sampler_stop(&sampler, "second.json.gz"));
    GIVES(SYSTEM, sigring_sampler_stop(&sampler, "no/such/folder.svg"));
    CHECK(strstr(sigring_last_error(), "no/such/folder.svg: No such file") != NULL);
    OK(sigring_sampler_stop(&sampler, "second.folded"));
    CHECK(mentions("second.folded", "new_thread;burn") && !mentions("second.folded", "old_thread"));
    GIVES(CLOSED, sigring_sampler_stop(&sampler, "second.folded"));

    OK(sigring_sampler_start_wall(&sampler, SIGRING_DEFAULT_HZ));
    CHECK(nanosleep(&(struct timespec){0, 200000000}, NULL) == 0);
    OK(sigring_sampler_stop(&sampler, "wall.folded"));
    CHECK(mentions("wall.folded", "nanosleep;[blocked]"));

    OK(sigring_sampler_start(&sampler, 99));
    OK(sigring_sampler_stop(&sampler, NULL));
    puts("passed");
}
