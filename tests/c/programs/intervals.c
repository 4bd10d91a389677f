/* Intervals of tallies and of stack tables. */
#include "check.h"

static sigring_tally_intervals keys;
static sigring_stack_intervals stacks;
static uint64_t interval;

static void visit_key(void *total, const sigring_entry *entry) {
    CHECK(entry->index == 7 && entry->address == interval);
    *(uint64_t *)total += entry->count;
    GIVES(BUSY, sigring_tally_intervals_take(&keys, visit_key, total));
}

static void visit_stack(void *total, const sigring_stack_entry *entry) {
    CHECK(entry->len == 12 && entry->frames[0] == interval && entry->frames[11] == ~interval);
    *(uint64_t *)total += entry->count;
    GIVES(BUSY, sigring_stack_intervals_take(&stacks, visit_stack, total));
}

/* Each table has room for one key, and each interval has another. */
int main(void) {
    INIT(tally_intervals, &keys, 1);
    INIT(stack_intervals, &stacks, 16);
    for (interval = 1; interval <= 100; interval++) {
        uint64_t frames[12] = {interval, [11] = ~interval}, of_keys = 0, of_stacks = 0;
        for (uint64_t weight = 1; weight <= 2; weight++) {
            OK(sigring_tally_intervals_add(&keys, 7, interval, weight * interval));
            OK(sigring_stack_intervals_add(&stacks, frames, 12, weight * interval));
        }
        GIVES(FULL, sigring_tally_intervals_add(&keys, 7, 0, 2));
        GIVES(FULL, sigring_stack_intervals_add(&stacks, frames, 1, 3));
        OK(sigring_tally_intervals_take(&keys, visit_key, &of_keys));
        OK(sigring_stack_intervals_take(&stacks, visit_stack, &of_stacks));
        CHECK(of_keys == 3 * interval && of_stacks == 3 * interval);
    }
    ANSWERS(sigring_tally_intervals_dropped, &keys, uint64_t, 200);
    ANSWERS(sigring_stack_intervals_dropped, &stacks, uint64_t, 300);
    puts("passed");
}
