/* The record ring, its lanes and its consumer. */
#define _GNU_SOURCE
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

static void append(void *text, const void *record, size_t len) {
    CHECK((uintptr_t)record % 8 == 0);
    strcat(strncat(text, record, len), ",");
}

static bool drains(sigring_consumer *consumer, const char *expected) {
    char text[256] = "";
    size_t count, commas = 0;
    OK(sigring_consumer_drain(consumer, append, text, &count));
    for (char *letter = text; *letter; letter++) commas += *letter == ',';
    return count == commas && !strcmp(text, expected);
}

static void records_arrive_or_are_counted(void) {
    sigring_ring ring;
    sigring_consumer consumer, second;
    INIT(ring, &ring, 1, 64);
    OK(sigring_ring_consumer(&ring, NULL, 0, &consumer));
    GIVES(BUSY, sigring_ring_consumer(&ring, NULL, 0, &second));
    ANSWERS(sigring_ring_max_record_len, &ring, size_t, 24);

    OK(sigring_ring_push(&ring, "one", 3));
    OK(sigring_ring_push(&ring, NULL, 0));
    OK(sigring_ring_push(&ring, "exactly twenty-four long", 24));
    GIVES(TOO_LONG, sigring_ring_push(&ring, "one more than twenty-four", 25));
    GIVES(FULL, sigring_ring_push(&ring, "x", 1));
    GIVES(INVALID, sigring_ring_push(&ring, "x", SIZE_MAX));
    CHECK(drains(&consumer, "one,,exactly twenty-four long,"));
    ANSWERS(sigring_ring_dropped, &ring, uint64_t, 2);

    sigring_reservation reservation;
    void *record;
    OK(sigring_ring_reserve(&ring, 8, &reservation, &record));
    memcpy(record, "in place", 8);
    GIVES(BUSY, sigring_ring_push(&ring, "x", 1));
    GIVES(TOO_LONG, sigring_reservation_commit(&reservation, 9));
    CHECK(drains(&consumer, ""));
    OK(sigring_reservation_commit(&reservation, 2));
    GIVES(CLOSED, sigring_reservation_commit(&reservation, 2));
    OK(sigring_ring_reserve(&ring, 8, &reservation, &record));
    OK(sigring_reservation_release(&reservation));
    ANSWERS(sigring_ring_dropped, &ring, uint64_t, 4);

    OK(sigring_consumer_release(&consumer));
    OK(sigring_ring_consumer(&ring, NULL, 0, &second));
    CHECK(drains(&second, "in,"));
}

static void a_kept_lane_has_one_writer(void) {
    sigring_ring ring;
    sigring_consumer consumer;
    sigring_lane lane, second;
    sigring_reservation reservation;
    void *record;
    INIT(ring, &ring, 1, 64);
    OK(sigring_ring_consumer(&ring, NULL, 0, &consumer));
    OK(sigring_ring_lane(&ring, &lane));
    GIVES(BUSY, sigring_ring_lane(&ring, &second));
    OK(sigring_lane_push(&lane, "a", 1));
    OK(sigring_lane_reserve(&lane, 1, &reservation, &record));
    GIVES(BUSY, sigring_lane_push(&lane, "x", 1));
    GIVES(BUSY, sigring_lane_release(&lane));
    *(char *)record = 'b';
    OK(sigring_reservation_commit(&reservation, 1));
    GIVES(TOO_LONG, sigring_lane_reserve(&lane, 25, &reservation, &record));
    OK(sigring_lane_release(&lane));
    GIVES(CLOSED, sigring_lane_push(&lane, "x", 1));

    OK(sigring_ring_lane(&ring, &second));
    OK(sigring_lane_push(&second, "c", 1));
    GIVES(INVALID, sigring_ring_set_owner(&ring, 0));
    OK(sigring_ring_set_owner(&ring, 7));
    GIVES(DISOWNED, sigring_lane_push(&second, "x", 1));
    CHECK(drains(&consumer, "a,b,c,"));
    ANSWERS(sigring_ring_dropped, &ring, uint64_t, 3);
}

static bool is_child(void *child, uint32_t owner) { return owner == (uint32_t)*(pid_t *)child; }

static void a_killed_process_costs_nothing_that_it_committed(void) {
    sigring_layout layout;
    OK(sigring_ring_layout(1, 64, &layout));
    void *memory = mmap(NULL, layout.size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANON, -1, 0);
    CHECK(memory != MAP_FAILED);
    sigring_ring ring;
    OK(sigring_ring_attach(&ring, memory, layout.size, 1, 64));
    GIVES(BAD_CAPACITY, sigring_ring_attach(&ring, memory, layout.size, 1, 32));
    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        sigring_reservation reservation;
        void *record;
        OK(sigring_ring_set_owner(&ring, getpid()));
        OK(sigring_ring_push(&ring, "child", 5));
        OK(sigring_ring_reserve(&ring, 8, &reservation, &record));
        raise(SIGKILL);
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child && WIFSIGNALED(status));

    sigring_consumer consumer;
    uint32_t cursors[1];
    size_t count;
    OK(sigring_ring_consumer(&ring, cursors, 1, &consumer));
    GIVES(BUSY, sigring_ring_push(&ring, "x", 1));
    OK(sigring_consumer_reclaim(&consumer, is_child, &child, &count));
    CHECK(count == 1);
    OK(sigring_ring_push(&ring, "parent", 6));
    CHECK(drains(&consumer, "child,parent,"));
    ANSWERS(sigring_consumer_damaged, &consumer, uint64_t, 0);

    memset(memory, 0x5a, layout.size);
    CHECK(drains(&consumer, ""));
    uint64_t damaged;
    OK(sigring_consumer_damaged(&consumer, &damaged));
    CHECK(damaged > 0);
}

static void a_child_spoils_nothing_that_it_inherits_and_can_be_succeeded(void) {
    sigring_layout layout;
    OK(sigring_ring_layout(2, 64, &layout));
    void *memory = mmap(NULL, layout.size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANON, -1, 0);
    CHECK(memory != MAP_FAILED);
    sigring_ring ring;
    sigring_consumer consumer;
    sigring_reservation reservation;
    void *record;
    OK(sigring_ring_attach(&ring, memory, layout.size, 2, 64));
    OK(sigring_ring_reserve(&ring, 6, &reservation, &record));
    memcpy(record, "parent", 6);
    pid_t child = fork(), nobody = 0;
    CHECK(child >= 0);
    if (child == 0) {
        OK(sigring_ring_set_owner(&ring, getpid()));
        OK(sigring_reservation_release(&reservation));
        OK(sigring_ring_consumer(&ring, NULL, 0, &consumer));
        raise(SIGKILL);
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child && WIFSIGNALED(status));
    OK(sigring_reservation_commit(&reservation, 6));
    ANSWERS(sigring_ring_dropped, &ring, uint64_t, 0);

    GIVES(BUSY, sigring_ring_consumer(&ring, NULL, 0, &consumer));
    GIVES(BUSY, sigring_ring_take_over_consumer(&ring, NULL, 0, is_child, &nobody, &consumer));
    OK(sigring_ring_take_over_consumer(&ring, NULL, 0, is_child, &child, &consumer));
    CHECK(drains(&consumer, "parent,"));

    OK(sigring_ring_reserve(&ring, 6, &reservation, &record));
    OK(sigring_ring_set_owner(&ring, 7));
    OK(sigring_reservation_commit(&reservation, 6));
    ANSWERS(sigring_ring_dropped, &ring, uint64_t, 1);
}

int main(void) {
    a_child_spoils_nothing_that_it_inherits_and_can_be_succeeded();
    records_arrive_or_are_counted();
    a_kept_lane_has_one_writer();
    a_killed_process_costs_nothing_that_it_committed();
    puts("passed");
}
