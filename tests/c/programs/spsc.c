/* The SPSC ring: copies, chunks, and ends whose threads have ended. */
#include <pthread.h>

#include "check.h"

static void only_a_partial_push_is_cut_at_the_room(void) {
    sigring_spsc_ring ring;
    sigring_spsc_producer producer, second;
    sigring_spsc_consumer consumer;
    char buffer[16];
    size_t len;
    INIT(spsc_ring, &ring, 8);
    OK(sigring_spsc_ring_push(&ring, "abcde", 5, NULL));
    GIVES(FULL, sigring_spsc_ring_push(&ring, "fghij", 5, &len));
    CHECK(len == 0);
    OK(sigring_spsc_ring_producer(&ring, &producer));
    GIVES(FULL, sigring_spsc_producer_push(&producer, "fghij", 5, &len));
    CHECK(len == 0);
    GIVES(FULL, sigring_spsc_producer_push_slice(&producer, "fghij", 5, &len));
    CHECK(len == 3);
    GIVES(BUSY, sigring_spsc_ring_producer(&ring, &second));
    OK(sigring_spsc_ring_consumer(&ring, &consumer));
    OK(sigring_spsc_consumer_pop(&consumer, buffer, 6, &len));
    CHECK(len == 6 && memcmp(buffer, "abcdef", 6) == 0);
    GIVES(BUSY, sigring_spsc_ring_push(&ring, "k", 1, &len));
    CHECK(len == 0);
    OK(sigring_spsc_producer_push(&producer, "lm", 2, NULL));
    ANSWERS(sigring_spsc_ring_len, &ring, size_t, 4);
    OK(sigring_spsc_consumer_pop(&consumer, buffer, sizeof buffer, &len));
    CHECK(len == 4 && memcmp(buffer, "ghlm", 4) == 0);
    ANSWERS(sigring_spsc_ring_dropped, &ring, uint64_t, 13);
}

static void items_of_any_size_stay_whole(void) {
    sigring_spsc_ring ring;
    sigring_spsc_consumer consumer;
    uint64_t item[3];
    size_t len;
    INIT(spsc_ring, &ring, 64);
    OK(sigring_spsc_ring_consumer(&ring, &consumer));
    for (uint64_t first = 0; first < 30; first += 3) {
        for (uint64_t n = first; n < first + 3; n++) {
            sigring_status status = sigring_spsc_ring_push(&ring, (uint64_t[]){n, n, n}, 24, NULL);
            CHECK(status == (n < first + 2 ? SIGRING_OK : SIGRING_ERROR_FULL));
        }
        for (uint64_t n = first; n < first + 2; n++) {
            OK(sigring_spsc_consumer_pop(&consumer, item, sizeof item, &len));
            CHECK(len == sizeof item && item[0] == n && item[2] == n);
        }
        ANSWERS(sigring_spsc_ring_len, &ring, size_t, 0);
    }
    ANSWERS(sigring_spsc_ring_dropped, &ring, uint64_t, 240);
}

static void chunks_go_round_the_end_in_place(void) {
    sigring_spsc_ring ring;
    sigring_spsc_producer producer;
    sigring_spsc_consumer consumer;
    sigring_spsc_chunk room, bytes;
    char buffer[8];
    size_t len;
    INIT(spsc_ring, &ring, 8);
    OK(sigring_spsc_ring_producer(&ring, &producer));
    OK(sigring_spsc_ring_consumer(&ring, &consumer));
    OK(sigring_spsc_producer_push(&producer, "012345", 6, NULL));
    OK(sigring_spsc_consumer_pop(&consumer, buffer, 6, &len));

    OK(sigring_spsc_producer_write_chunk(&producer, 100, &room));
    CHECK(room.first_len == 2 && room.second_len == 6 && (uintptr_t)room.second % 32 == 0);
    memcpy(room.first, "ab", 2);
    memcpy(room.second, "cde", 3);
    GIVES(BUSY, sigring_spsc_producer_push(&producer, "xy", 2, NULL));
    GIVES(BUSY, sigring_spsc_producer_write_chunk(&producer, 1, &room));
    GIVES(TOO_LONG, sigring_spsc_producer_commit(&producer, 9));
    OK(sigring_spsc_producer_commit(&producer, 5));
    GIVES(TOO_LONG, sigring_spsc_producer_commit(&producer, 1));

    OK(sigring_spsc_consumer_read_chunk(&consumer, 4, &bytes));
    CHECK(bytes.first == room.first && bytes.first_len == 2 && bytes.second_len == 2);
    GIVES(BUSY, sigring_spsc_consumer_pop(&consumer, buffer, 1, &len));
    GIVES(TOO_LONG, sigring_spsc_consumer_commit(&consumer, 5));
    OK(sigring_spsc_consumer_commit(&consumer, 1));
    OK(sigring_spsc_consumer_pop(&consumer, buffer, 8, &len));
    CHECK(len == 4 && memcmp(buffer, "bcde", 4) == 0);
    ANSWERS(sigring_spsc_ring_dropped, &ring, uint64_t, 2);
}

static void *end_holding_both_chunks(void *ring) {
    sigring_spsc_producer producer;
    sigring_spsc_consumer consumer;
    sigring_spsc_chunk chunk;
    OK(sigring_spsc_ring_producer(ring, &producer));
    OK(sigring_spsc_ring_consumer(ring, &consumer));
    OK(sigring_spsc_producer_push(&producer, "ab", 2, NULL));
    OK(sigring_spsc_consumer_read_chunk(&consumer, 2, &chunk));
    OK(sigring_spsc_producer_write_chunk(&producer, 2, &chunk));
    memcpy(chunk.first, "??", 2);
    return NULL;
}

static void a_dead_threads_ends_are_taken_over(void) {
    sigring_spsc_ring ring;
    sigring_spsc_producer producer;
    sigring_spsc_consumer consumer;
    pthread_t thread;
    char buffer[8];
    size_t len;
    INIT(spsc_ring, &ring, 8);
    CHECK(pthread_create(&thread, NULL, end_holding_both_chunks, &ring) == 0);
    CHECK(pthread_join(thread, NULL) == 0);
    GIVES(BUSY, sigring_spsc_ring_producer(&ring, &producer));
    GIVES(BUSY, sigring_spsc_ring_consumer(&ring, &consumer));
    OK(sigring_spsc_ring_take_over_producer(&ring, &producer));
    OK(sigring_spsc_ring_take_over_consumer(&ring, &consumer));
    OK(sigring_spsc_producer_push(&producer, "c", 1, NULL));
    OK(sigring_spsc_consumer_pop(&consumer, buffer, 8, &len));
    CHECK(len == 3 && memcmp(buffer, "abc", 3) == 0);
    OK(sigring_spsc_producer_release(&producer));
    OK(sigring_spsc_ring_producer(&ring, &producer));
}

int main(void) {
    items_of_any_size_stay_whole();
    only_a_partial_push_is_cut_at_the_room();
    chunks_go_round_the_end_in_place();
    a_dead_threads_ends_are_taken_over();
    puts("passed");
}
