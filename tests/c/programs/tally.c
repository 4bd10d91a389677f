/* The tally. */
#include "check.h"

static bool is(sigring_entry entry, uint32_t index, uint64_t address, uint64_t count) {
    return entry.index == index && entry.address == address && entry.count == count;
}

static void counts_come_back_sorted(void) {
    sigring_tally tally, shard, other;
    INIT(tally, &tally, 64);
    INIT(tally, &other, 16);
    GIVES(INVALID, sigring_tally_shard(&tally, 0, 0, &shard));
    OK(sigring_tally_shard(&tally, 1, 2, &shard));
    OK(sigring_tally_add(&tally, 1, UINT64_MAX, 5));
    OK(sigring_tally_add(&shard, 1, UINT64_MAX, 2));
    OK(sigring_tally_add_slice(&tally, 1, (uint64_t[]){0x20, 0, 0x20}, 3));
    OK(sigring_tally_add(&other, 2, 0x10, 9));
    OK(sigring_tally_merge(&tally, &other));
    GIVES(INVALID, sigring_tally_merge(&tally, &shard));

    sigring_entry entries[8];
    size_t len;
    OK(sigring_tally_read(&tally, 1, entries, 8, &len));
    CHECK(len == 3 && is(entries[0], 1, 0, 1) && is(entries[1], 1, 0x20, 2));
    CHECK(is(entries[2], 1, UINT64_MAX, 7));
    OK(sigring_tally_read(&tally, 3, NULL, 0, &len));
    CHECK(len == 0);
    GIVES(TOO_SMALL, sigring_tally_read_all(&tally, NULL, 0, &len));
    CHECK(len >= 4 && len <= 8);
    OK(sigring_tally_read_all(&shard, entries, len, &len));
    CHECK(len == 4 && is(entries[1], 2, 0x10, 9));
}

static void a_full_tally_counts_the_weight_that_it_refuses(void) {
    sigring_tally tally;
    INIT(tally, &tally, 4);
    for (uint64_t address = 0; address < 4; address++) OK(sigring_tally_add(&tally, 0, address, 1));
    GIVES(FULL, sigring_tally_add(&tally, 0, 4, 10));
    GIVES(FULL, sigring_tally_add_slice(&tally, 0, (uint64_t[]){5, 0}, 2));
    ANSWERS(sigring_tally_dropped, &tally, uint64_t, 11);
    sigring_entry entries[4];
    size_t len;
    OK(sigring_tally_read_all(&tally, entries, 4, &len));
    CHECK(len == 4 && is(entries[0], 0, 0, 2));
}

int main(void) {
    counts_come_back_sorted();
    a_full_tally_counts_the_weight_that_it_refuses();
    puts("passed");
}
