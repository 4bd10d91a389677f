/* The event set and its passes. */
#include "check.h"

#define SQ(id, flags) ((sigring_event){SIGRING_BLOCK_SQ, 0, id, flags})

static bool is(sigring_slot slot, uint32_t id, uint32_t flags, uint32_t result) {
    return slot.event.id == id && slot.event.flags == flags && slot.result == result;
}

static void accumulators_get_internal_events(void) {
    sigring_event_set set;
    sigring_slot slots[5];
    size_t len;
    uint32_t result;
    INIT(event_set, &set, 5);
    sigring_event events[] = {SQ(7, 0), SQ(5, 2), SQ(5, 1), SQ(7, 0)};
    OK(sigring_event_set_insert(&set, events, 4));
    GIVES(FULL, sigring_event_set_insert(&set, &SQ(9, 0), 1));
    ANSWERS(sigring_event_set_len, &set, size_t, 3);
    GIVES(TOO_SMALL, sigring_event_set_read(&set, slots, 4, &len));
    OK(sigring_event_set_read(&set, slots, len, &len));
    CHECK(len == 5 && is(slots[0], 5, 0, SIGRING_INTERNAL) && is(slots[1], 5, 1, 0));
    CHECK(is(slots[2], 5, 0, SIGRING_INTERNAL) && is(slots[3], 5, 2, 1) && is(slots[4], 7, 0, 2));

    GIVES(NOT_FOUND, sigring_event_set_find(&set, &SQ(5, 0), &result));
    OK(sigring_event_set_remove(&set, &SQ(5, 1)));
    GIVES(NOT_FOUND, sigring_event_set_remove(&set, &SQ(5, 1)));
    OK(sigring_event_set_find(&set, &SQ(7, 0), &result));
    CHECK(result == 1);
    OK(sigring_event_set_clear(&set));
    ANSWERS(sigring_event_set_len, &set, size_t, 0);
}

static void passes_fit_the_limits(void) {
    const sigring_block_limit *limits;
    size_t limits_len, count, len;
    GIVES(UNKNOWN_TARGET, sigring_block_limits("gfx1", &limits, &limits_len));
    OK(sigring_block_limits("GFX90A:xnack-", &limits, &limits_len));
    CHECK(limits_len == 10);

    sigring_event_set set;
    sigring_slot slots[8];
    INIT(event_set, &set, 16);
    for (uint32_t id = 0; id < 5; id++) OK(sigring_event_set_insert(&set, &SQ(id, 1), 1));
    OK(sigring_event_set_passes(&set, limits, limits_len, &count, NULL));
    CHECK(count == 2);
    OK(sigring_event_set_read_pass(&set, limits, limits_len, 0, slots, 8, &len));
    CHECK(len == 8 && is(slots[7], 3, 1, 3));
    OK(sigring_event_set_read_pass(&set, limits, limits_len, 1, slots, 8, &len));
    CHECK(len == 2 && is(slots[0], 4, 0, SIGRING_INTERNAL) && is(slots[1], 4, 1, 4));
    GIVES(NOT_FOUND, sigring_event_set_read_pass(&set, limits, limits_len, 2, slots, 8, &len));

    sigring_event refused = {0};
    sigring_block_limit plain = {SIGRING_BLOCK_SQ, 8, false}, narrow = {SIGRING_BLOCK_SQ, 1, true};
    GIVES(ILLEGAL_FLAGS, sigring_event_set_passes(&set, &plain, 1, &count, &refused));
    CHECK(refused.block == SIGRING_BLOCK_SQ && refused.flags == 1);
    GIVES(TOO_FEW_REGISTERS, sigring_event_set_passes(&set, &narrow, 1, &count, NULL));
    GIVES(UNKNOWN_BLOCK, sigring_event_set_passes(&set, NULL, 0, &count, NULL));
}

int main(void) {
    accumulators_get_internal_events();
    passes_fit_the_limits();
    puts("passed");
}
