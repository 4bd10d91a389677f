// From counter requests to values read back from a store.
//
// It requests events, splits them into passes, and registers each pass under a handle. A signal stands
// in for the GPU's interrupt at the end of a dispatch: its handler looks the pass up, reads the simulated
// registers and pushes a record into the drain's ring. The drain's thread stores the records, which are
// then read back by handle and position, and checked.
#include <atomic>
#include <csignal>
#include <iostream>
#include <map>
#include <sigring_std.hpp>

namespace {

constexpr uint64_t DISPATCHES = 500;
constexpr size_t MAX_EVENTS = 16;

// One pass: what to program into the registers, and the store's ids for the results.
struct Request {
    std::vector<sigring_slot> slots;
    std::vector<uint32_t> counters;
    uint32_t kernel;
};

sigring::registry<Request> requests(8);
std::optional<sigring::drain> drain;
// What the GPU has just finished. `raise` runs the handler on the thread that set these.
std::atomic<uint64_t> finished_handle, finished_dispatch;

double simulated_register(sigring_event event, uint64_t dispatch) {
    return static_cast<double>(dispatch * 1000 + event.block * 50 + event.id + event.flags);
}

void on_dispatch_finished(int) {
    const uint64_t handle = finished_handle, id = finished_dispatch;
    const sigring::registry<Request>::pin request(requests, handle);
    if (!request) return;
    sigring_value values[MAX_EVENTS];
    size_t len = 0;
    for (const auto &[event, result] : request->slots) {
        if (result != SIGRING_INTERNAL) values[len++] = {request->counters[result], simulated_register(event, id)};
    }
    // The ring counts what it refuses.
    drain->push(sigring::dispatch(id, request->kernel).set(SIGRING_DETAIL_HANDLE, handle), values, len);
}

void finish_dispatch(uint64_t handle, uint64_t id) {
    finished_handle = handle;
    finished_dispatch = id;
    std::raise(SIGUSR1);
}

void expect(bool holds, const char *otherwise) {
    if (!holds) throw std::runtime_error(otherwise);
}

}  // namespace

// With a path it keeps the store, for `sigring counters summary`.
int main(int argc, char **argv) try {
    // The accumulator brings its base along, and five TCC events are one too many for a pass.
    sigring::event_set events(MAX_EVENTS);
    events.insert({{SIGRING_BLOCK_SQ, 0, 4, 0}, {SIGRING_BLOCK_SQ, 0, 5, 1}});
    for (uint32_t id : {17, 19, 3, 21, 22}) events.insert({{SIGRING_BLOCK_TCC, 0, id, 0}});

    auto store = argc > 1 ? sigring::store::create(argv[1]) : sigring::store::temporary();
    const uint32_t kernel = store.kernel("vector_add");
    std::vector<uint32_t> counters;
    std::map<uint32_t, sigring_event> event_of;
    for (const auto &[event, result] : events.slots()) {
        if (result == SIGRING_INTERNAL) continue;
        counters.push_back(store.counter("block" + std::to_string(event.block) + "_event" +
                                         std::to_string(event.id) + "_" + std::to_string(event.flags)));
        event_of[counters.back()] = event;
    }
    std::vector<uint64_t> handles;
    for (auto &pass : events.passes("gfx942")) handles.push_back(requests.insert({pass, counters, kernel}));

    // Room for the whole run, so that the check does not depend on how threads are scheduled.
    std::map<uint64_t, std::vector<uint64_t>> positions;
    drain.emplace(store, 2, 1 << 18, [&](const sigring::record &record) {
        positions[*record.dispatch.get(SIGRING_DETAIL_HANDLE)].push_back(record.position);
    });
    std::signal(SIGUSR1, on_dispatch_finished);
    for (uint64_t handle : handles) {
        for (uint64_t id = 0; id < DISPATCHES; id++) finish_dispatch(handle, id);
        // From here the handle is stale, and a late interrupt records nothing.
        requests.remove(handle);
        finish_dispatch(handle, DISPATCHES);
    }
    const auto [stored, dropped] = drain->finish();
    requests.collect();
    expect(stored == 2 * DISPATCHES && dropped == 0, "records are missing");

    size_t values = 0;
    for (uint64_t handle : handles) {
        std::cout << "handle " << handle << ": " << positions[handle].size() << " records\n";
        for (uint64_t position : positions[handle]) {
            const sigring::record record = store.read(position);
            for (const auto &[counter, value] : record.values)
                expect(value == simulated_register(event_of.at(counter), record.dispatch.id), "a wrong value");
            values += record.values.size();
        }
    }
    std::cout << values << " values of " << events.size() << " events read back as recorded\n";
} catch (const std::exception &error) {
    std::cerr << "gpu_counters: " << error.what() << '\n';
    return 1;
}
