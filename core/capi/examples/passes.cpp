// Splits GPU counter requests into passes, and keeps each pass under a handle, as a tool does that
// hands them to a runtime's callbacks.
#include <iostream>
#include <sigring.hpp>

using Passes = sigring::registry<std::vector<sigring_slot>>;

static bool print(const Passes &passes, uint64_t handle) {
    // Another thread may remove the pass meanwhile: the pin keeps it alive.
    const Passes::pin pass(passes, handle);
    if (!pass) return false;
    for (const auto &[event, result] : *pass) {
        std::cout << "  block " << event.block << " event " << event.id << '/' << event.flags;
        if (result == SIGRING_INTERNAL) std::cout << " is internal\n";
        else std::cout << " gives result " << result << '\n';
    }
    return true;
}

int main() try {
    // TA has two registers, so its three events take two passes.
    sigring::event_set events(12);
    events.insert({
        {SIGRING_BLOCK_TA, 0, 3, 0}, {SIGRING_BLOCK_TA, 0, 1, 0}, {SIGRING_BLOCK_TA, 0, 2, 0},
        {SIGRING_BLOCK_SQ, 0, 5, 1}, {SIGRING_BLOCK_SQ, 0, 4, 0}, {SIGRING_BLOCK_TA, 0, 1, 0},
    });
    Passes passes(16);
    std::vector<uint64_t> handles;
    for (auto &pass : events.passes("gfx942")) handles.push_back(passes.insert(std::move(pass)));

    for (size_t number = 0; number < handles.size(); number++) {
        std::cout << "pass " << number << '\n';
        print(passes, handles[number]);
    }
    passes.remove(handles.front());
    passes.collect();
    if (!print(passes, handles.front())) std::cout << "pass 0 is gone\n";
} catch (const std::exception &error) {
    std::cerr << "passes: " << error.what() << '\n';
    return 1;
}
