// The types of sigring_std.hpp.
#include <sigring_std.hpp>
#include <thread>

#include "check.h"

using namespace std::chrono_literals;

static void a_consumer_sleeps_until_a_batch_waits() {
    sigring::mpsc_ring<int> ring(2, 16);
    sigring::mpsc_ring<int>::consumer consumer(ring);
    sigring::wakeup wakeup;
    auto waiting = [&] { return consumer.size(); };
    CHECK(!wakeup.sleep(1, waiting, 1ms) && !wakeup.sleep(1, waiting, -1ms));
    std::thread writer([&] {
        for (int item = 0; item < 10; item++) {
            std::this_thread::sleep_for(1ms);
            ring.push(item);
            wakeup.notify();
        }
    });
    while (consumer.size() < 10) CHECK(wakeup.sleep(10, waiting));
    writer.join();
    wakeup.notify_now();
    CHECK(wakeup.sleep(100, waiting));
}

static void destroying_an_object_closes_it() {
    uint64_t position;
    {
        auto first = sigring::store::create("run.counters");
        auto store = std::move(first);
        const auto launch = sigring::dispatch(1, store.kernel("add")).set(SIGRING_DETAIL_END, 9);
        const sigring_value value{store.counter("SQ_WAVES"), 2.5};
        position = store.append(launch, {value});
        CHECK(sigring::drain(store, 1, 1024).push(launch, &value, 1));
        sigring::sampler discarded;
    }
    sigring::sampler another;
    const auto store = sigring::store::open("run.counters");
    const sigring::record record = store.read(position);
    CHECK(record.dispatch.get(SIGRING_DETAIL_END) == 9u && !record.dispatch.get(SIGRING_DETAIL_START));
    CHECK(store.counter_name(record.values.at(0).counter) == "SQ_WAVES");
    double sum = 0;
    store.scan([&](const sigring::record &each) { sum += each.values.at(0).value; });
    CHECK(sum == 5);
}

static void an_exception_has_the_file_and_the_cause() {
    try {
        sigring::store::open("missing.counters");
        CHECK(false);
    } catch (const sigring::error &error) {
        CHECK(error.status() == SIGRING_ERROR_SYSTEM);
        CHECK(std::string(error.what()).find("missing.counters: No such file") == 0);
    }
}

static void a_backtrace_has_names() {
    uint64_t frames[2];
    sigring_walked walked;
    sigring::check(sigring_backtrace_init());
    sigring::check(sigring_backtrace(nullptr, frames, 2, &walked));
    const auto symbols = sigring::symbolizer().stack(frames, walked.len);
    CHECK(symbols.at(0).name.find("a_backtrace_has_names") == 0);
    CHECK(symbols.at(1).name == "main" && symbols.at(1).frame == 1);
}

int main() {
    a_backtrace_has_names();
    a_consumer_sleeps_until_a_batch_waits();
    destroying_an_object_closes_it();
    an_exception_has_the_file_and_the_cause();
    puts("passed");
}
