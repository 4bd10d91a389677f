/* The flight recorder. */
#include "check.h"

static void append(void *text, const sigring_flight_record *record) {
    sprintf(strchr(text, 0), "%zu.%d:%.*s ", record->lane, (int)record->number, (int)record->len,
            (const char *)record->bytes);
}

static bool holds(sigring_flight *flight, const char *expected, uint64_t older) {
    char text[256] = "", buffer[32];
    uint64_t overwritten;
    OK(sigring_flight_snapshot(flight, buffer, sizeof buffer, append, text, &overwritten));
    return !strcmp(text, expected) && overwritten == older;
}

static bool is_seven(void *context, uint32_t owner) { return !context && owner == 7; }

int main(void) {
    sigring_layout layout;
    sigring_flight flight, after_a_reset;
    sigring_flight_lane lane, second;
    bool was_used;
    OK(sigring_flight_layout(2, 32, &layout));
    void *memory = dirty(layout);
    OK(sigring_flight_attach(&flight, memory, layout.size, 2, 32));
    CHECK(holds(&flight, "", 0));
    OK(sigring_flight_recover(&flight, &was_used));
    CHECK(!was_used);

    OK(sigring_flight_set_owner(&flight, 7));
    OK(sigring_flight_keep_lane(&flight, &lane));
    for (const char *letter = "abc"; *letter; letter++) OK(sigring_flight_lane_push(&lane, letter, 1));
    OK(sigring_flight_push(&flight, "8 bytes!", 8));
    ANSWERS(sigring_flight_max_record_len, &flight, size_t, 8);
    GIVES(TOO_LONG, sigring_flight_push(&flight, "nine long", 9));
    CHECK(holds(&flight, "0.1:b 0.2:c 1.0:8 bytes! ", 1));

    size_t count;
    OK(sigring_flight_set_owner(&flight, 8));
    GIVES(DISOWNED, sigring_flight_lane_push(&lane, "x", 1));
    OK(sigring_flight_keep_lane(&flight, &second));
    GIVES(BUSY, sigring_flight_push(&flight, "x", 1));
    OK(sigring_flight_reclaim(&flight, is_seven, NULL, &count));
    CHECK(count == 1);
    OK(sigring_flight_keep_lane(&flight, &lane));

    GIVES(BAD_CAPACITY, sigring_flight_attach(&after_a_reset, memory, layout.size, 1, 32));
    OK(sigring_flight_attach(&after_a_reset, memory, layout.size, 2, 32));
    OK(sigring_flight_recover(&after_a_reset, &was_used));
    OK(sigring_flight_push(&after_a_reset, "d", 1));
    CHECK(was_used && holds(&after_a_reset, "0.2:c 0.3:d 1.0:8 bytes! ", 2));
    ANSWERS(sigring_flight_dropped, &after_a_reset, uint64_t, 3);
    puts("passed");
}
