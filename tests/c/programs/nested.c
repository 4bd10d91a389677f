/* A signal handler uses the objects that the code it interrupts is using. */
#define _GNU_SOURCE
#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <time.h>

#include "check.h"

enum { SIGNALS = 5000 };

static sigring_ring ring;
static sigring_lane lane;
static sigring_consumer consumer;
static sigring_tally tally;
static sigring_range_table table;
static sigring_registry registry;
static uint64_t handle;
static atomic_ulong rounds, signals, accepted, delivered;
static atomic_int lane_status, drain_status;

static void receive(void *context, const void *record, size_t len) {
    const uint64_t *words = record;
    CHECK(len == 16 && words[0] == ~words[1]);
    delivered++;
    if (context) raise(SIGALRM);
}

/* Offers two records, and adds 1 to the tally. */
static void use_everything(void) {
    uint64_t round = rounds++, record[2] = {round, ~round};
    accepted += sigring_ring_push(&ring, record, sizeof record) == SIGRING_OK;
    sigring_status status = sigring_lane_push(&lane, record, sizeof record);
    accepted += status == SIGRING_OK;
    lane_status = status;
    drain_status = sigring_consumer_drain(&consumer, receive, NULL, NULL);
    OK(sigring_tally_add(&tally, 0, round % 8, 1));

    sigring_snapshot snapshot;
    sigring_range range;
    OK(sigring_range_table_pin(&table, &snapshot));
    OK(sigring_snapshot_find(&snapshot, 105, &range));
    OK(sigring_snapshot_release(&snapshot));
    sigring_pin pin;
    void *value;
    OK(sigring_registry_pin(&registry, handle, &pin, &value));
    OK(sigring_pin_release(&pin));
    CHECK(range.id == 7 && value == &ring);
}

static void on_signal(int signal) {
    (void)signal;
    int before = errno;
    use_everything();
    CHECK(errno == before);
    signals++;
}

static void a_handler_finds_busy_what_it_interrupts(void) {
    sigring_reservation reservation;
    void *record;
    OK(sigring_lane_reserve(&lane, 16, &reservation, &record));
    raise(SIGALRM);
    GIVES(BUSY, lane_status);
    OK(drain_status);
    CHECK(delivered == 1);
    memcpy(record, (uint64_t[]){0, UINT64_MAX}, 16);
    OK(sigring_reservation_commit(&reservation, 16));
    accepted++;

    /* With a context, each visit raises the signal. */
    OK(sigring_consumer_drain(&consumer, receive, &ring, NULL));
    OK(lane_status);
    GIVES(BUSY, drain_status);
    ANSWERS(sigring_ring_dropped, &ring, uint64_t, 1);
}

static void a_storm_loses_nothing_uncounted(sigring_publisher *publisher) {
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGALRM};
    timer_t timer;
    CHECK(!timer_create(CLOCK_MONOTONIC, &event, &timer));
    /* One shot at a time, so that a slow machine still gets to run between handlers. */
    while (signals < SIGNALS) {
        unsigned long seen = signals;
        CHECK(!timer_settime(timer, 0, &(struct itimerspec){.it_value = {0, 30000}}, NULL));
        while (signals == seen) {
            use_everything();
            OK(sigring_publisher_publish(publisher));
        }
    }
    OK(sigring_consumer_drain(&consumer, receive, NULL, NULL));
    CHECK(delivered == accepted);
    /* The reservation above is the one record that no round offered. */
    ANSWERS(sigring_ring_dropped, &ring, uint64_t, 2 * rounds + 1 - delivered);

    sigring_entry entries[64];
    size_t len;
    uint64_t counted = 0;
    OK(sigring_tally_read_all(&tally, entries, 64, &len));
    for (size_t i = 0; i < len; i++) counted += entries[i].count;
    CHECK(len == 8 && counted == rounds);
}

int main(void) {
    sigring_publisher publisher;
    INIT(ring, &ring, 3, 256);
    INIT(tally, &tally, 64);
    INIT(range_table, &table, 1);
    INIT(registry, &registry, 1);
    OK(sigring_ring_lane(&ring, &lane));
    OK(sigring_ring_consumer(&ring, NULL, 0, &consumer));
    OK(sigring_range_table_publisher(&table, &publisher));
    OK(sigring_publisher_insert(&publisher, &(sigring_range){100, 10, 7}, NULL));
    OK(sigring_publisher_publish(&publisher));
    OK(sigring_registry_insert(&registry, &ring, NULL, &handle));
    CHECK(!sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_signal}, NULL));

    a_handler_finds_busy_what_it_interrupts();
    a_storm_loses_nothing_uncounted(&publisher);
    puts("passed");
}
