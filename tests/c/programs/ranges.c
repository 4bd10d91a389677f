/* The range table, its publisher and its snapshots. */
#include "check.h"

#define RANGE(...) (&(sigring_range){__VA_ARGS__})

static void edits_say_what_is_in_their_way(void) {
    sigring_range_table table;
    sigring_publisher publisher, second;
    sigring_range refused, other;
    INIT(range_table, &table, 3);
    OK(sigring_range_table_publisher(&table, &publisher));
    GIVES(BUSY, sigring_range_table_publisher(&table, &second));
    OK(sigring_publisher_insert(&publisher, RANGE(100, 10, 1), NULL));
    GIVES(OVERLAP, sigring_publisher_insert(&publisher, RANGE(109, 5, 2), &other));
    CHECK(other.start == 100 && other.size == 10 && other.id == 1);
    GIVES(BAD_RANGE, sigring_publisher_insert(&publisher, RANGE(5, 0, 2), NULL));
    GIVES(BAD_RANGE, sigring_publisher_insert(&publisher, RANGE(UINT64_MAX, 2, 2), NULL));
    sigring_range clashing[] = {{15, 10, 8}, {10, 10, 7}};
    GIVES(OVERLAP, sigring_publisher_build(&publisher, clashing, 2, &refused, &other));
    CHECK(refused.id == 8 && other.id == 7);
    OK(sigring_publisher_insert(&publisher, RANGE(110, 10, 2), NULL));
    OK(sigring_publisher_insert(&publisher, RANGE(200, 10, 3), NULL));
    GIVES(FULL, sigring_publisher_insert(&publisher, RANGE(300, 10, 4), NULL));

    OK(sigring_publisher_release(&publisher));
    OK(sigring_range_table_publisher(&table, &second));
    GIVES(NOT_FOUND, sigring_publisher_remove(&second, 210, NULL));
    OK(sigring_publisher_remove(&second, 209, &other));
    size_t count;
    OK(sigring_publisher_remove_overlapping(&second, 109, 2, &count));
    CHECK(other.id == 3 && count == 2);
}

static void snapshots_keep_their_publication(void) {
    enum { RANGES = 50 };
    sigring_range_table table;
    sigring_publisher publisher;
    sigring_range ranges[RANGES], found;
    uint64_t addresses[RANGES];
    for (uint64_t i = 0; i < RANGES; i++) {
        ranges[RANGES - 1 - i] = (sigring_range){100 * i, 10, i};
        addresses[i] = 100 * i + 9 + i % 2;
    }
    INIT(range_table, &table, RANGES);
    OK(sigring_range_table_publisher(&table, &publisher));
    OK(sigring_publisher_build(&publisher, ranges, RANGES, NULL, NULL));
    sigring_snapshot empty, full, later[2];
    OK(sigring_range_table_pin(&table, &empty));
    OK(sigring_publisher_publish(&publisher));
    OK(sigring_range_table_pin(&table, &full));
    GIVES(NOT_FOUND, sigring_snapshot_find(&empty, 305, &found));
    OK(sigring_snapshot_find(&full, 305, &found));
    CHECK(found.start == 300 && found.size == 10 && found.id == 3);

    OK(sigring_snapshot_find_batch(&full, addresses, RANGES, ranges));
    for (uint64_t i = 0; i < RANGES; i++) CHECK(i % 2 ? ranges[i].size == 0 : ranges[i].id == i);
    size_t len;
    ranges[2].id = 99;
    GIVES(TOO_SMALL, sigring_snapshot_read(&full, ranges, 2, &len));
    CHECK(len == RANGES && ranges[1].id == 1 && ranges[2].id == 99);
    OK(sigring_snapshot_read(&full, ranges, RANGES, &len));
    for (uint64_t i = 0; i < RANGES; i++) CHECK(ranges[i].start == 100 * i);

    sigring_cursor cursor = {0};
    OK(sigring_snapshot_find_with(&full, &cursor, 701, &found));
    CHECK(found.id == 7);
    OK(sigring_publisher_remove(&publisher, 701, NULL));
    for (int i = 0; i < 2; i++) {
        OK(sigring_publisher_publish(&publisher));
        OK(sigring_range_table_pin(&table, &later[i]));
        GIVES(NOT_FOUND, sigring_snapshot_find_with(&later[i], &cursor, 701, &found));
    }
    GIVES(BUSY, sigring_publisher_publish(&publisher));
    OK(sigring_snapshot_release(&empty));
    OK(sigring_publisher_publish(&publisher));
    OK(sigring_snapshot_find(&full, 701, &found));
}

static void a_take_over_undoes_what_was_not_published(void) {
    sigring_range_table table;
    sigring_publisher lost, publisher;
    sigring_range removed;
    INIT(range_table, &table, 3);
    OK(sigring_range_table_publisher(&table, &lost));
    OK(sigring_publisher_insert(&lost, RANGE(100, 10, 1), NULL));
    OK(sigring_publisher_publish(&lost));
    OK(sigring_publisher_insert(&lost, RANGE(50, 10, 2), NULL));
    OK(sigring_range_table_take_over_publisher(&table, &publisher));
    GIVES(NOT_FOUND, sigring_publisher_remove(&publisher, 50, NULL));
    OK(sigring_publisher_remove(&publisher, 109, &removed));
    CHECK(removed.start == 100 && removed.size == 10 && removed.id == 1);
}

static void recovery_frees_what_was_never_released(void) {
    sigring_range_table table;
    sigring_publisher lost, publisher;
    sigring_snapshot pinned[3];
    bool had_publisher = false;
    INIT(range_table, &table, 1);
    OK(sigring_range_table_publisher(&table, &lost));
    for (int i = 0; i < 3; i++) {
        OK(sigring_range_table_pin(&table, &pinned[i]));
        OK(sigring_publisher_publish(&lost));
    }
    GIVES(BUSY, sigring_publisher_publish(&lost));
    OK(sigring_range_table_recover(&table, &had_publisher));
    CHECK(had_publisher);
    OK(sigring_range_table_publisher(&table, &publisher));
    OK(sigring_publisher_publish(&publisher));
}

int main(void) {
    recovery_frees_what_was_never_released();
    a_take_over_undoes_what_was_not_published();
    edits_say_what_is_in_their_way();
    snapshots_keep_their_publication();
    puts("passed");
}
