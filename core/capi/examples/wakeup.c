/* A process sleeps on a shared ring until its child's signal handler has pushed a batch. */
#define _GNU_SOURCE
#include <errno.h>
#include <linux/futex.h>
#include <signal.h>
#include <sigring.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LANES = 2, LANE_BYTES = 4096, BATCH = 10 };
/* What a record of an int takes in its lane, which is what `unread_bytes` counts. */
enum { RECORD_BYTES = SIGRING_RECORD_SIZE(sizeof(int)) };
static sigring_ring ring;
static sigring_wakeup *wakeup;

static void check(sigring_status status) {
    if (status == SIGRING_OK) return;
    fprintf(stderr, "%s\n", sigring_status_text(status));
    exit(1);
}

static void futex_wake(void *context, const uint32_t *word) {
    (void)context;
    int saved = errno;
    syscall(SYS_futex, word, FUTEX_WAKE, 1);
    errno = saved;
}

static void futex_wait(void *context, const uint32_t *word, uint32_t value) {
    (void)context;
    syscall(SYS_futex, word, FUTEX_WAIT, value, NULL); /* Or a time-out. */
}

static size_t unread_bytes(void *consumer) {
    size_t bytes;
    check(sigring_consumer_unread_bytes(consumer, &bytes));
    return bytes;
}

static void on_signal(int number) {
    if (sigring_ring_push(&ring, &number, sizeof number) == SIGRING_OK)
        sigring_wakeup_notify(wakeup, RECORD_BYTES, futex_wake, NULL);
}

static void add(void *sum, const void *record, size_t len) {
    if (len == sizeof(int)) *(int *)sum += *(const int *)record;
}

int main(void) {
    sigring_layout layout;
    check(sigring_ring_layout(LANES, LANE_BYTES, &layout));
    char *memory = mmap(NULL, layout.size + sizeof *wakeup, PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) return perror("mmap"), 1;
    check(sigring_ring_attach(&ring, memory, layout.size, LANES, LANE_BYTES));
    wakeup = (sigring_wakeup *)(memory + layout.size);

    pid_t child = fork();
    if (child < 0) return perror("fork"), 1;
    if (child == 0) {
        check(sigring_ring_set_owner(&ring, getpid()));
        sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_signal}, NULL);
        for (int tick = 0; tick < BATCH; tick++) usleep(1000), raise(SIGALRM);
        _exit(0);
    }

    sigring_consumer consumer;
    check(sigring_ring_consumer(&ring, NULL, 0, &consumer));
    const size_t batch = BATCH * RECORD_BYTES;
    while (unread_bytes(&consumer) < batch)
        check(sigring_wakeup_sleep(wakeup, batch, unread_bytes, futex_wait, &consumer, NULL));
    int sum = 0;
    size_t records;
    check(sigring_consumer_drain(&consumer, add, &sum, &records));
    printf("woke to %zu records of signal %d\n", records, sum / BATCH);
    wait(NULL);
}
