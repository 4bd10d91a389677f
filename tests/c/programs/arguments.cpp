// Null, misaligned, undersized and closed arguments. It prints each function that it has probed.
#include <link.h>
#include <ucontext.h>

#include "probe.hpp"

// Opens an object, once its memory has been refused in each way.
#define PROBE_INIT(family, init, object, ...)                                                \
    do {                                                                                     \
        sigring_layout layout;                                                               \
        PROBE(sigring_##family##_layout, __VA_ARGS__, &layout);                              \
        auto [size, align] = layout;                                                         \
        char *memory = static_cast<char *>(dirty({size + align, align}));                    \
        memset(memory, 0, size);                                                             \
        GIVES(TOO_SMALL, init(object, memory, size - 1, __VA_ARGS__));                       \
        GIVES(TOO_SMALL, init(object, memory, 0, __VA_ARGS__));                              \
        GIVES(MISALIGNED, init(object, memory + align / 2, size, __VA_ARGS__));              \
        GIVES(INVALID, init(object, memory, SIZE_MAX, __VA_ARGS__));                         \
        auto inside = reinterpret_cast<decltype(object)>(memory);                            \
        GIVES(INVALID, init(inside, memory, size, __VA_ARGS__));                             \
        PROBE(init, object, memory, size, __VA_ARGS__);                                      \
    } while (0)

static size_t len;
static uint64_t number;
static void *pointer;
static const Optional<void *> context{nullptr};

static void capacities() {
    sigring_layout layout;
    for (size_t bad : {size_t(0), SIZE_MAX / 2 + 1, SIZE_MAX}) {
        GIVES(BAD_CAPACITY, sigring_ring_layout(bad, 64, &layout));
        GIVES(BAD_CAPACITY, sigring_ring_layout(1, bad, &layout));
        for (auto ask : {sigring_registry_layout, sigring_tally_layout, sigring_range_table_layout,
                         sigring_event_set_layout, sigring_tracker_layout})
            GIVES(BAD_CAPACITY, ask(bad, &layout));
        for (auto ask : {sigring_stack_table_layout, sigring_tally_intervals_layout,
                         sigring_stack_intervals_layout})
            GIVES(BAD_CAPACITY, ask(bad, &layout));
    }
}

static void ring() {
    sigring_ring ring;
    sigring_lane lane;
    sigring_reservation reservation;
    PROBE_INIT(ring, sigring_ring_attach, &ring, 2, 64);
    PROBE_INIT(ring, sigring_ring_init, &ring, 2, 64);
    PROBE(sigring_ring_set_owner, Open{&ring}, 1);
    PROBE(sigring_ring_push, Open{&ring}, "a", 1);
    PROBE(sigring_ring_reserve, Open{&ring}, 1, &reservation, &pointer);
    PROBE(sigring_reservation_commit, Open{&reservation}, 1);
    PROBE(sigring_ring_lane, Open{&ring}, &lane);
    PROBE(sigring_lane_push, Open{&lane}, "a", 1);
    PROBE(sigring_lane_reserve, Open{&lane}, 1, &reservation, &pointer);
    PROBE(sigring_reservation_release, Open{&reservation});
    PROBE(sigring_lane_release, Open{&lane});
    PROBE(sigring_ring_max_record_len, Open{&ring}, &len);
    PROBE(sigring_ring_dropped, Open{&ring}, &number);
    CHECK(number == 1);

    sigring_consumer consumer;
    uint32_t cursors[2];
    auto visit = [](void *, const void *, size_t) noexcept {};
    auto is_gone = [](void *, uint32_t) noexcept { return false; };
    GIVES(TOO_SMALL, sigring_ring_consumer(&ring, cursors, 1, &consumer));
    PROBE(sigring_ring_consumer, Open{&ring}, cursors, 2, &consumer);
    PROBE(sigring_consumer_drain, Open{&consumer}, visit, context, Optional{&len});
    CHECK(len == 3);
    PROBE(sigring_consumer_reclaim, Open{&consumer}, is_gone, context, Optional{&len});
    PROBE(sigring_consumer_damaged, Open{&consumer}, &number);
    PROBE(sigring_consumer_unread_bytes, Open{&consumer}, &len);
    PROBE(sigring_consumer_release, Open{&consumer});
    PROBE(sigring_ring_take_over_consumer, Open{&ring}, cursors, 2, is_gone, context, &consumer);
    GIVES(CLOSED, sigring_tally_add(reinterpret_cast<sigring_tally *>(&ring), 0, 0, 1));
}

static void spsc() {
    sigring_spsc_ring ring;
    sigring_spsc_producer producer;
    sigring_spsc_consumer consumer;
    sigring_spsc_chunk chunk;
    char buffer[4];
    PROBE_INIT(spsc_ring, sigring_spsc_ring_init, &ring, 4);
    PROBE(sigring_spsc_ring_push, Open{&ring}, "a", 1, Optional{&len});
    PROBE(sigring_spsc_ring_producer, Open{&ring}, &producer);
    PROBE(sigring_spsc_ring_take_over_producer, Open{&ring}, &producer);
    PROBE(sigring_spsc_producer_push, Open{&producer}, "a", 1, Optional{&len});
    PROBE(sigring_spsc_producer_push_slice, Open{&producer}, "a", 1, &len);
    PROBE(sigring_spsc_producer_write_chunk, Open{&producer}, 1, &chunk);
    PROBE(sigring_spsc_producer_commit, Open{&producer}, 1);
    PROBE(sigring_spsc_producer_release, Open{&producer});
    PROBE(sigring_spsc_ring_len, Open{&ring}, &len);
    CHECK(len == 4);
    PROBE(sigring_spsc_ring_consumer, Open{&ring}, &consumer);
    PROBE(sigring_spsc_ring_take_over_consumer, Open{&ring}, &consumer);
    PROBE(sigring_spsc_consumer_read_chunk, Open{&consumer}, 1, &chunk);
    PROBE(sigring_spsc_consumer_commit, Open{&consumer}, 1);
    PROBE(sigring_spsc_consumer_pop, Open{&consumer}, buffer, 4, &len);
    CHECK(len == 3);
    PROBE(sigring_spsc_consumer_release, Open{&consumer});
    PROBE(sigring_spsc_ring_dropped, Open{&ring}, &number);
}

static void mpsc() {
    sigring_mpsc_ring ring;
    sigring_mpsc_producer producer;
    sigring_mpsc_consumer consumer;
    char items[4];
    PROBE_INIT(mpsc_ring, sigring_mpsc_ring_init, &ring, 1, 2, 2);
    PROBE(sigring_mpsc_ring_push, Open{&ring}, "a");
    PROBE(sigring_mpsc_ring_producer, Open{&ring}, &producer);
    PROBE(sigring_mpsc_producer_push, Open{&producer}, "b");
    PROBE(sigring_mpsc_producer_release, Open{&producer});
    PROBE(sigring_mpsc_ring_consumer, Open{&ring}, &consumer);
    PROBE(sigring_mpsc_consumer_len, Open{&consumer}, &len);
    PROBE(sigring_mpsc_consumer_pop, Open{&consumer}, items, 4, &len);
    PROBE(sigring_prefault, items, sizeof items);
    CHECK(len == 2 && memcmp(items, "ab", 2) == 0);
    PROBE(sigring_mpsc_consumer_release, Open{&consumer});
    PROBE(sigring_mpsc_ring_dropped, Open{&ring}, &number);
}

static void wakeup() {
    sigring_wakeup wakeup = {};
    bool is_over;
    auto wake = [](void *, const uint32_t *) noexcept { CHECK(!"anybody sleeps"); };
    auto waiting = [](void *) noexcept { return size_t(0); };
    auto block = [](void *, const uint32_t *word, uint32_t value) noexcept { CHECK(*word == value); };
    PROBE(sigring_wakeup_notify, &wakeup, 1, wake, context);
    PROBE(sigring_wakeup_sleep, &wakeup, 1, waiting, block, context, Optional{&is_over});
    CHECK(!is_over);
    PROBE(sigring_wakeup_notify_now, &wakeup, wake, context);
    OK(sigring_wakeup_sleep(&wakeup, 1, waiting, block, nullptr, &is_over));
    CHECK(is_over);
}

static void flight() {
    sigring_flight flight;
    sigring_flight_lane lane;
    char buffer[64];
    bool was_used;
    auto visit = [](void *, const sigring_flight_record *) noexcept {};
    auto is_gone = [](void *, uint32_t) noexcept { return false; };
    PROBE_INIT(flight, sigring_flight_attach, &flight, 2, 64);
    PROBE_INIT(flight, sigring_flight_init, &flight, 2, 64);
    PROBE(sigring_flight_recover, Open{&flight}, Optional{&was_used});
    PROBE(sigring_flight_set_owner, Open{&flight}, 1);
    PROBE(sigring_flight_push, Open{&flight}, "a", 1);
    PROBE(sigring_flight_keep_lane, Open{&flight}, &lane);
    PROBE(sigring_flight_lane_push, Open{&lane}, "a", 1);
    PROBE(sigring_flight_lane_release, Open{&lane});
    GIVES(TOO_SMALL, sigring_flight_snapshot(&flight, buffer, 63, visit, nullptr, nullptr));
    PROBE(sigring_flight_snapshot, Open{&flight}, buffer, 64, visit, context, Optional{&number});
    PROBE(sigring_flight_reclaim, Open{&flight}, is_gone, context, Optional{&len});
    PROBE(sigring_flight_max_record_len, Open{&flight}, &len);
    PROBE(sigring_flight_dropped, Open{&flight}, &number);
}

static void handles() {
    sigring_handle_counter counter;
    PROBE(sigring_handle_counter_init, &counter);
    PROBE(sigring_handle_counter_next, Open{&counter}, &number);
    CHECK(number == 1);
    PROBE(sigring_handle_counter_dropped, Open{&counter}, &number);

    sigring_registry registry;
    sigring_pin pin;
    uint64_t handle;
    PROBE_INIT(registry, sigring_registry_init, &registry, 1);
    const Optional<void *> value{};
    const Optional<sigring_destroy_fn> destroy{};
    PROBE(sigring_registry_insert, Open{&registry}, value, destroy, &handle);
    PROBE(sigring_registry_pin, Open{&registry}, handle, &pin, &pointer);
    PROBE(sigring_pin_release, Open{&pin});
    PROBE(sigring_registry_remove, Open{&registry}, handle);
    PROBE(sigring_registry_collect, Open{&registry}, Optional{&len});
    CHECK(len == 1);
    PROBE(sigring_registry_len, Open{&registry}, &len);
    PROBE(sigring_registry_dropped, Open{&registry}, &number);
    PROBE(sigring_registry_release, Open{&registry});
}

static void tally() {
    sigring_tally tally, shard, other;
    sigring_entry entry;
    const uint64_t address = 5;
    PROBE_INIT(tally, sigring_tally_init, &tally, 8);
    INIT(tally, &other, 8);
    PROBE(sigring_tally_shard, Open{&tally}, 0, 2, &shard);
    PROBE(sigring_tally_add, Open{&tally}, 0, address, 1);
    PROBE(sigring_tally_add_slice, Open{&tally}, 0, &address, 1);
    PROBE(sigring_tally_merge, Open{&other}, Open{&tally});
    GIVES(TOO_SMALL, sigring_tally_read(&other, 0, &entry, 0, &len));
    GIVES(TOO_SMALL, sigring_tally_read_all(&other, &entry, 0, &len));
    PROBE(sigring_tally_read, Open{&other}, 0, &entry, 1, &len);
    PROBE(sigring_tally_read_all, Open{&other}, &entry, 1, &len);
    CHECK(entry.count == 2);
    PROBE(sigring_tally_dropped, Open{&tally}, &number);
}

static void stack_table() {
    sigring_stack_table table;
    sigring_stack_added added;
    sigring_stack_entry entry;
    const uint64_t frame = 5;
    PROBE_INIT(stack_table, sigring_stack_table_attach, &table, 16);
    PROBE_INIT(stack_table, sigring_stack_table_init, &table, 16);
    PROBE(sigring_stack_table_add, Open{&table}, &frame, 1, 1, Optional{&added});
    PROBE(sigring_stack_table_get, Open{&table}, added.id, &entry);
    PROBE(sigring_stack_table_read, Open{&table}, &entry, 1, &len);
    CHECK(entry.count == 1);
    PROBE(sigring_stack_table_dropped, Open{&table}, &number);
}

static void intervals() {
    sigring_tally_intervals keys;
    auto visit_key = [](void *, const sigring_entry *) noexcept {};
    PROBE_INIT(tally_intervals, sigring_tally_intervals_init, &keys, 1);
    PROBE(sigring_tally_intervals_add, Open{&keys}, 0, 5, 1);
    PROBE(sigring_tally_intervals_take, Open{&keys}, visit_key, context);
    PROBE(sigring_tally_intervals_dropped, Open{&keys}, &number);

    sigring_stack_intervals stacks;
    auto visit_stack = [](void *, const sigring_stack_entry *) noexcept {};
    const uint64_t frame = 5;
    PROBE_INIT(stack_intervals, sigring_stack_intervals_init, &stacks, 16);
    PROBE(sigring_stack_intervals_add, Open{&stacks}, &frame, 1, 1);
    PROBE(sigring_stack_intervals_take, Open{&stacks}, visit_stack, context);
    PROBE(sigring_stack_intervals_dropped, Open{&stacks}, &number);
}

static void ranges() {
    sigring_range_table table;
    sigring_publisher publisher;
    sigring_range first = {10, 5, 1}, second = {20, 5, 2}, range, other;
    PROBE_INIT(range_table, sigring_range_table_init, &table, 2);
    bool had_publisher;
    PROBE(sigring_range_table_recover, Open{&table}, Optional{&had_publisher});
    PROBE(sigring_range_table_publisher, Open{&table}, &publisher);
    PROBE(sigring_range_table_take_over_publisher, Open{&table}, &publisher);
    PROBE(sigring_publisher_build, Open{&publisher}, &first, 1, Optional{&range}, Optional{&other});
    PROBE(sigring_publisher_insert, Open{&publisher}, &second, Optional{&other});
    PROBE(sigring_publisher_remove, Open{&publisher}, 20, Optional{&range});
    PROBE(sigring_publisher_publish, Open{&publisher});
    PROBE(sigring_publisher_remove_overlapping, Open{&publisher}, 0, 99, Optional{&len});
    CHECK(len == 1);
    PROBE(sigring_publisher_release, Open{&publisher});

    sigring_snapshot snapshot;
    sigring_cursor cursor = {};
    PROBE(sigring_range_table_pin, Open{&table}, &snapshot);
    PROBE(sigring_snapshot_find, Open{&snapshot}, 10, &range);
    PROBE(sigring_snapshot_find_with, Open{&snapshot}, &cursor, 10, &range);
    PROBE(sigring_snapshot_find_batch, Open{&snapshot}, &first.start, 1, &range);
    GIVES(TOO_SMALL, sigring_snapshot_read(&snapshot, &range, 0, &len));
    PROBE(sigring_snapshot_read, Open{&snapshot}, &range, 1, &len);
    PROBE(sigring_snapshot_release, Open{&snapshot});
}

static void events() {
    sigring_event_set set;
    sigring_event event = {SIGRING_BLOCK_SQ, 0, 4, 0}, refused;
    sigring_slot slot;
    uint32_t result;
    const sigring_block_limit *limits;
    size_t limits_len;
    PROBE_INIT(event_set, sigring_event_set_init, &set, 2);
    PROBE(sigring_event_set_insert, Open{&set}, &event, 1);
    PROBE(sigring_event_set_len, Open{&set}, &len);
    PROBE(sigring_event_set_find, Open{&set}, &event, &result);
    GIVES(TOO_SMALL, sigring_event_set_read(&set, &slot, 0, &len));
    PROBE(sigring_event_set_read, Open{&set}, &slot, 1, &len);
    PROBE(sigring_block_limits, "gfx942", &limits, &limits_len);
    PROBE(sigring_event_set_passes, Open{&set}, limits, limits_len, &len, Optional{&refused});
    GIVES(TOO_SMALL, sigring_event_set_read_pass(&set, limits, limits_len, 0, &slot, 0, &len));
    PROBE(sigring_event_set_read_pass, Open{&set}, limits, limits_len, 0, &slot, 1, &len);
    PROBE(sigring_event_set_remove, Open{&set}, &event);
    PROBE(sigring_event_set_clear, Open{&set});
}

static void walks() {
    sigring_rule rule;
    PROBE(sigring_rule_frame_pointer_plus, 16, &rule);
    PROBE(sigring_rule_stack_pointer_plus, 16, &rule);
    PROBE(sigring_rule_with_frame_pointer_at, rule, -16, &rule);
    PROBE(sigring_rule_with_return_address_at, rule, -8, &rule);

    sigring_rule_cache cache;
    sigring_layout odd;
    GIVES(BAD_CAPACITY, sigring_rule_cache_layout(3, &odd));
    PROBE_INIT(rule_cache, sigring_rule_cache_attach, &cache, 4);
    PROBE_INIT(rule_cache, sigring_rule_cache_init, &cache, 4);
    PROBE(sigring_rule_cache_insert, Open{&cache}, 1, 2, rule);
    PROBE(sigring_rule_cache_get, Open{&cache}, 1, 2, &rule);
    PROBE(sigring_rule_cache_dropped, Open{&cache}, &number);

    ucontext_t own;
    sigring_registers registers;
    sigring_memory nothing = {}, everything = {0, UINT64_MAX, nullptr, nullptr};
    sigring_walked walked;
    sigring_range_table modules;
    auto code = [](void *, uint64_t, sigring_rule *) noexcept { return false; };
    getcontext(&own);
    INIT(range_table, &modules, 1);
    PROBE(sigring_registers_from_context, &own, &registers);
    PROBE(sigring_walk, SIGRING_ARCH_NATIVE, &registers, &nothing, code, context, &number, 1, &walked);
    PROBE(sigring_loaded_code_walk, Open{&modules}, Open{&cache}, &registers, &nothing, &number, 1,
          &walked);

    dl_phdr_info program;
    sigring_range found[16];
    dl_iterate_phdr([](auto first, size_t, void *to) { return *(dl_phdr_info *)to = *first, 1; },
                    &program);
    PROBE(sigring_loaded_code_ranges, program.dlpi_addr, program.dlpi_phdr, program.dlpi_phnum, found,
          16, &len);
    uint64_t header = 0;
    while (len--) header = found[len].id != SIGRING_LOADED_CODE_DATA ? found[len].id : header;
    auto visit = [](void *, uint64_t, uint64_t, sigring_rule) noexcept {};
    PROBE(sigring_eh_frame_rule, header, SIGRING_ARCH_NATIVE, &everything, registers.pc, &rule);
    PROBE(sigring_eh_frame_function, header, &everything, registers.pc, found);
    PROBE(sigring_eh_frame_visit_rows, 0, "a", 1, SIGRING_ARCH_NATIVE, visit, context, Optional{&len});
    PROBE(sigring_debug_frame_visit_rows, "a", 1, SIGRING_ARCH_NATIVE, visit, context, Optional{&len});
}

static void waits() {
    sigring_instruction instruction;
    sigring_span fault;
    sigring_tracker tracker;
    const char line[] = "ds_read_b32 v1, v0";
    auto retire = [](void *, const sigring_retired *) noexcept {};
    PROBE(sigring_instruction_decode, &instruction, "gfx942", line, strlen(line), Optional{&fault});
    PROBE_INIT(tracker, sigring_tracker_init, &tracker, 2);
    PROBE(sigring_tracker_step, Open{&tracker}, &instruction, 1, retire, context);
    PROBE(sigring_tracker_len, Open{&tracker}, &len);
    CHECK(len == 1);
    PROBE(sigring_tracker_dropped, Open{&tracker}, &number);
    PROBE(sigring_tracker_clear, Open{&tracker});
}

int main() {
    for (auto family : {capacities, ring, spsc, wakeup, flight, handles, tally, ranges,
                        events, walks, waits})
        family();
    for (auto family : {mpsc, stack_table, intervals}) family();
}
