/* A timer's handler makes samples in place in an SPSC ring, as an audio callback would, and the
 * main thread adds them up in place. */
#define _POSIX_C_SOURCE 200809L
#include <signal.h>
#include <sigring.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>
#include <unistd.h>

enum { CAPACITY = 4096, PERIOD = 48, SAMPLES = 100 * PERIOD };
static sigring_spsc_ring ring;
static sigring_spsc_producer producer;

static void check(sigring_status status) {
    if (status == SIGRING_OK) return;
    fprintf(stderr, "%s\n", sigring_status_text(status));
    exit(1);
}

static void make(int32_t *samples, size_t bytes) {
    static int32_t next;
    for (size_t i = 0; i < bytes / sizeof *samples; i++) samples[i] = next++;
}

static void on_timer(int number) {
    (void)number;
    sigring_spsc_chunk room;
    if (sigring_spsc_producer_write_chunk(&producer, PERIOD * sizeof(int32_t), &room)) return;
    make(room.first, room.first_len);
    make(room.second, room.second_len);
    sigring_spsc_producer_commit(&producer, room.first_len + room.second_len);
}

static long long sum(const int32_t *samples, size_t bytes) {
    long long total = 0;
    for (size_t i = 0; i < bytes / sizeof *samples; i++) total += samples[i];
    return total;
}

int main(void) {
    sigring_layout layout;
    sigring_spsc_consumer consumer;
    check(sigring_spsc_ring_layout(CAPACITY, &layout));
    void *memory = aligned_alloc(layout.align, layout.size);
    check(sigring_spsc_ring_init(&ring, memory, layout.size, CAPACITY));
    check(sigring_spsc_ring_producer(&ring, &producer));
    check(sigring_spsc_ring_consumer(&ring, &consumer));

    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_timer, .sa_flags = SA_RESTART}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);

    long long total = 0;
    for (size_t left = SAMPLES * sizeof(int32_t); left > 0; pause()) {
        sigring_spsc_chunk chunk;
        check(sigring_spsc_consumer_read_chunk(&consumer, left, &chunk));
        total += sum(chunk.first, chunk.first_len) + sum(chunk.second, chunk.second_len);
        check(sigring_spsc_consumer_commit(&consumer, chunk.first_len + chunk.second_len));
        left -= chunk.first_len + chunk.second_len;
    }
    printf("%d samples add up to %lld\n", SAMPLES, total);
}
