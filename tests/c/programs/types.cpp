// The types of sigring.hpp. It runs under AddressSanitizer, which sees what they fail to release.
#include <sigring.hpp>
#include <string>
#include <thread>

#include "check.h"

template <class Call> static bool throws(sigring_status expected, Call call) {
    try {
        call();
    } catch (const sigring::error &error) {
        return error.status() == expected && std::string(error.what()) == sigring_status_text(expected);
    }
    return false;
}

// Of a size that is no power of two, and with no default constructor.
struct Item {
    Item(int by, int nth) : writer(by), number(nth), sum(by + nth) {}
    int writer, number, sum;
};

static void each_threads_items_arrive_in_order() {
    using Ring = sigring::mpsc_ring<Item>;
    enum { WRITERS = 3, ITEMS = 3000 };
    Ring ring(WRITERS + 1, 8);
    Ring::consumer consumer(ring);
    CHECK(throws(SIGRING_ERROR_BUSY, [&] { Ring::consumer second(ring); }));
    std::vector<std::thread> threads;
    for (int writer = 0; writer < WRITERS; writer++) {
        threads.emplace_back([&ring, writer] {
            std::optional<Ring::producer> kept;
            if (writer == 0) kept.emplace(ring);
            for (int number = 0; number < ITEMS; number++) {
                while (!(kept ? kept->push({writer, number}) : ring.push({writer, number})))
                    std::this_thread::yield();
            }
        });
    }
    int next[WRITERS] = {};
    for (int left = WRITERS * ITEMS; left > 0; std::this_thread::yield()) {
        for (; auto item = consumer.pop(); left--)
            CHECK(item->number == next[item->writer]++ && item->sum == item->writer + item->number);
    }
    for (auto &thread : threads) thread.join();
    CHECK(consumer.size() == 0);
}

static void a_structure_moves_while_its_ends_exist() {
    using Ring = sigring::spsc_ring<Item>;
    std::optional<Ring> first(3);
    Ring second(1);
    Ring::consumer consumer(*first);
    second = std::move(*first);
    CHECK(!first->push({0, 0}));
    first.reset();
    int pushed = 0;
    while (second.push({0, pushed})) pushed++;
    CHECK(pushed == 5 && second.dropped() == 1);
    for (int number = 0; number < pushed; number++) CHECK(consumer.pop()->sum == number);
    CHECK(Ring::producer(second).push({1, 2}) && consumer.pop()->sum == 3 && !consumer.pop());
    for (size_t capacity : {size_t(0), SIZE_MAX})
        CHECK(throws(SIGRING_ERROR_BAD_CAPACITY, [&] { Ring ring(capacity); }));
}

static void records_are_drained_and_the_newest_kept() {
    sigring::record_ring ring(2, 64);
    sigring::record_ring::consumer consumer(ring);
    CHECK(sigring::record_ring::lane(ring).push("nine long", 9) && ring.push("b", 1));
    CHECK(consumer.unread_bytes() == sigring::record_size(9) + sigring::record_size(1));
    std::string text;
    CHECK(consumer.drain([&](std::string_view record) { text += record; }) == 2 && text == "nine longb");

    sigring::flight_recorder flight(1, 32);
    char buffer[32];
    for (const char *letter : {"x", "y", "z"}) CHECK(flight.push(letter, 1));
    auto append = [&](const sigring_flight_record &record) { text += *static_cast<const char *>(record.bytes); };
    CHECK(!flight.snapshot(buffer, 31, append));
    CHECK(flight.snapshot(buffer, 32, append) == 1u && text == "nine longbyz");
}

static void a_registry_destroys_each_object_once() {
    using Registry = sigring::registry<std::shared_ptr<int>>;
    const auto object = std::make_shared<int>(7);
    {
        Registry registry(2);
        const uint64_t first = registry.insert(object);
        registry.insert(object);
        CHECK(throws(SIGRING_ERROR_FULL, [&] { registry.insert(object); }));
        {
            Registry::pin pin(registry, first);
            CHECK(registry.remove(first) && registry.collect() == 0 && **pin == 7);
            CHECK(!Registry::pin(registry, first));
        }
        CHECK(registry.collect() == 1 && registry.size() == 1 && object.use_count() == 2);
    }
    CHECK(object.use_count() == 1);
    sigring::handle_counter counter;
    CHECK(counter.next() == 1 && counter.next() == 2);
}

static void tables_count_and_find() {
    const uint64_t frames[] = {1, 2, 3};
    sigring::tally tally(64);
    for (uint64_t address = 0; address < 20; address++) CHECK(tally.add(0, address, address + 1));
    CHECK(tally.read_all().size() == 20 && tally.read_all().back().count == 20);
    sigring::stack_table stacks(64);
    CHECK(stacks.add(frames, 3)->is_new && stacks.add(frames, 3, 4)->count == 5);
    CHECK(stacks.read().at(0).frames[2] == 3);

    uint64_t total = 0;
    auto count = [&](const auto &entry) { total += entry.count; };
    sigring::tally_intervals keys(8);
    sigring::stack_intervals paths(64);
    CHECK(keys.add(0, 1, 10) && paths.add(frames, 3, 100) && keys.take(count) && paths.take(count));
    CHECK(keys.take(count) && total == 110);

    sigring::range_table ranges(4);
    sigring::range_table::publisher publisher(ranges);
    publisher.insert({100, 10, 7});
    CHECK(throws(SIGRING_ERROR_OVERLAP, [&] { publisher.insert({105, 10, 8}); }) && !ranges.find(105));
    publisher.publish();
    sigring::range_table::snapshot before(ranges);
    CHECK(publisher.remove(100));
    publisher.publish();
    CHECK(before.find(105)->id == 7 && !ranges.find(105));
}

int main() {
    each_threads_items_arrive_in_order();
    a_structure_moves_while_its_ends_exist();
    records_are_drained_and_the_newest_kept();
    a_registry_destroys_each_object_once();
    tables_count_and_find();
    printf("%s %d\n", SIGRING_VERSION_STRING, SIGRING_VERSION);
}
