// Splits GPU counter requests into passes, and keeps each pass under a handle, as a tool does that
// hands them to a runtime's callbacks.
#include <sigring.h>

#include <cstdlib>
#include <iostream>
#include <memory>
#include <stdexcept>
#include <vector>

namespace {

using Pass = std::vector<sigring_slot>;
using Memory = std::unique_ptr<void, void (*)(void *)>;
using Held = std::unique_ptr<sigring_pin, decltype(&sigring_pin_release)>;

void check(sigring_status status) {
    if (status != SIGRING_OK) throw std::runtime_error(sigring_status_text(status));
}

Memory allocate(sigring_layout layout) {
    return {std::aligned_alloc(layout.align, layout.size), std::free};
}

std::vector<Pass> plan(const char *target, const std::vector<sigring_event> &requests) {
    const size_t capacity = 2 * requests.size();  // An accumulator may take two slots.
    sigring_layout layout;
    check(sigring_event_set_layout(capacity, &layout));
    Memory memory = allocate(layout);
    sigring_event_set set;
    check(sigring_event_set_init(&set, memory.get(), layout.size, capacity));
    check(sigring_event_set_insert(&set, requests.data(), requests.size()));

    const sigring_block_limit *limits;
    size_t limits_len, count;
    check(sigring_block_limits(target, &limits, &limits_len));
    check(sigring_event_set_passes(&set, limits, limits_len, &count, nullptr));
    std::vector<Pass> passes(count, Pass(capacity));
    for (size_t number = 0; number < count; number++) {
        Pass &pass = passes[number];
        size_t len;
        check(sigring_event_set_read_pass(&set, limits, limits_len, number, pass.data(), capacity,
                                          &len));
        pass.resize(len);
    }
    return passes;
}

// Passes under handles. It cannot move, because an open object stays where it is.
class Registry {
  public:
    explicit Registry(size_t capacity) {
        sigring_layout layout;
        check(sigring_registry_layout(capacity, &layout));
        memory = allocate(layout);
        check(sigring_registry_init(&registry, memory.get(), layout.size, capacity));
    }
    Registry(const Registry &) = delete;
    Registry &operator=(const Registry &) = delete;
    ~Registry() { sigring_registry_release(&registry); }

    uint64_t insert(Pass pass) {
        auto owned = std::make_unique<Pass>(std::move(pass));
        auto destroy = [](void *value) noexcept { delete static_cast<Pass *>(value); };
        uint64_t handle;
        check(sigring_registry_insert(&registry, owned.get(), destroy, &handle));
        owned.release();
        return handle;
    }

    // Another thread may remove the pass meanwhile: the pin keeps it alive.
    template <class Use> bool with(uint64_t handle, Use use) {
        sigring_pin pin;
        void *value;
        if (sigring_registry_pin(&registry, handle, &pin, &value) != SIGRING_OK) return false;
        Held held(&pin, sigring_pin_release);
        use(*static_cast<const Pass *>(value));
        return true;
    }

    void remove(uint64_t handle) {
        check(sigring_registry_remove(&registry, handle));
        check(sigring_registry_collect(&registry, nullptr));
    }

  private:
    Memory memory{nullptr, std::free};
    sigring_registry registry;
};

void print(const Pass &pass) {
    for (const auto &[event, result] : pass) {
        std::cout << "  block " << event.block << " event " << event.id << '/' << event.flags;
        if (result == SIGRING_INTERNAL) std::cout << " is internal\n";
        else std::cout << " gives result " << result << '\n';
    }
}

}  // namespace

int main() try {
    // TA has two registers, so its three events take two passes.
    const std::vector<sigring_event> requests = {
        {SIGRING_BLOCK_TA, 0, 3, 0}, {SIGRING_BLOCK_TA, 0, 1, 0}, {SIGRING_BLOCK_TA, 0, 2, 0},
        {SIGRING_BLOCK_SQ, 0, 5, 1}, {SIGRING_BLOCK_SQ, 0, 4, 0}, {SIGRING_BLOCK_TA, 0, 1, 0},
    };
    Registry registry(16);
    std::vector<uint64_t> handles;
    for (Pass &pass : plan("gfx942", requests)) handles.push_back(registry.insert(std::move(pass)));

    for (size_t number = 0; number < handles.size(); number++) {
        std::cout << "pass " << number << '\n';
        registry.with(handles[number], print);
    }
    registry.remove(handles.front());
    if (!registry.with(handles.front(), print)) std::cout << "pass 0 is gone\n";
} catch (const std::exception &error) {
    std::cerr << "passes: " << error.what() << '\n';
    return 1;
}
