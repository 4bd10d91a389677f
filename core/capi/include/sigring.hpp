// sigring for C++17: types that own their memory, and release it.
// SPDX-License-Identifier: MIT OR Apache-2.0
//
// Structures  A constructor allocates, and takes the structure's page faults. A structure can be
//             moved, also while its ends exist, and must outlive them. `get()` is its object of
//             sigring.h, which says more about each call and has the rarer ones.
// Ends        A producer, consumer, lane, publisher, pin or snapshot holds its claim until it is
//             destroyed. It allocates nothing and cannot be moved. One thread uses it at a time.
// Handlers    A signal handler may call each member that is `noexcept`, other than a structure's
//             destructor and assignment, if it may run the function that it passes.
// Errors      The other members throw `sigring::error`, or abort where exceptions are off. A push or
//             an add returns false if it is refused, and that is counted in `dropped()`. An exception
//             that leaves a function which you passed ends the program.
#ifndef SIGRING_HPP
#define SIGRING_HPP

#include <sigring.h>

#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <initializer_list>
#include <memory>
#include <new>
#include <optional>
#include <stdexcept>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace sigring {

class error : public std::runtime_error {
  public:
    error(sigring_status cause, const char *text) : std::runtime_error(text), status_(cause) {}
    sigring_status status() const noexcept { return status_; }

  private:
    sigring_status status_;
};

namespace detail {

[[noreturn]] inline void fail(sigring_status status, const char *text) {
#ifdef __cpp_exceptions
    throw error(status, text);
#else
    std::fprintf(stderr, "sigring: %s (status %d)\n", text, static_cast<int>(status));
    std::abort();
#endif
}

}  // namespace detail

// Throws unless a call of sigring.h has succeeded.
inline void check(sigring_status status) {
    if (status != SIGRING_OK) detail::fail(status, sigring_status_text(status));
}

// The bytes that a record takes in a ring or a flight recorder: the amount for a wake-up.
constexpr size_t record_size(size_t len) noexcept { return SIGRING_RECORD_SIZE(len); }

namespace detail {

// An object of the C interface where it is declared. Releasing one that is closed does nothing.
template <class Object, auto release = nullptr> class in_place {
  public:
    in_place() noexcept = default;
    in_place(const in_place &) = delete;
    in_place &operator=(const in_place &) = delete;
    ~in_place() {
        if constexpr (!std::is_null_pointer_v<decltype(release)>) release(&object_);
    }
    Object *get() const noexcept { return &object_; }

  private:
    mutable Object object_{};
};

// An object and its memory, on the heap, since an open object has to stay where it is.
template <class Object, auto release = nullptr> class structure {
  public:
    // Null after a move, which makes every call fail.
    Object *get() const noexcept { return parts_ ? parts_->object.get() : nullptr; }

  protected:
    template <class Layout, class Init, class... Sizes>
    structure(Layout layout_of, Init init, Sizes... sizes) : parts_(std::make_unique<parts>()) {
        sigring_layout layout;
        check(layout_of(sizes..., &layout));
        parts_->memory.reset(::operator new(layout.size, std::align_val_t{SIGRING_MAX_ALIGN}));
        check(init(get(), parts_->memory.get(), layout.size, sizes...));
        check(sigring_prefault(parts_->memory.get(), layout.size));
    }

  private:
    struct deallocate {
        void operator()(void *memory) const noexcept {
            ::operator delete(memory, std::align_val_t{SIGRING_MAX_ALIGN});
        }
    };
    struct parts {
        std::unique_ptr<void, deallocate> memory;
        in_place<Object, release> object;
    };
    std::unique_ptr<parts> parts_;
};

// The one output of a function that fails only on an object that is closed or busy.
template <class Answer, class Object>
Answer ask(sigring_status (*function)(const Object *, Answer *), const Object *object) noexcept {
    Answer answer{};
    function(object, &answer);
    return answer;
}

// What `read(array, capacity, &len)` lists, which may grow between the calls.
template <class Item, class Read> std::vector<Item> list(Read read, void (*done)(sigring_status) = check) {
    std::vector<Item> items;
    for (size_t len = 0;; items.resize(len + len / 8)) {
        const sigring_status status = read(items.data(), items.size(), &len);
        if (status == SIGRING_ERROR_TOO_SMALL) continue;
        done(status);
        items.resize(len);
        return items;
    }
}

// A callback that takes a pointer to a `Function` as its context, and one more argument.
template <class Function, class Item> void visit(void *function, const Item *item) noexcept {
    (*static_cast<Function *>(function))(*item);
}

// An item that `pop(void *)` has copied out, if it says so.
template <class T, class Pop> std::optional<T> popped(Pop pop) noexcept {
    alignas(T) unsigned char bytes[sizeof(T)];
    if (!pop(bytes)) return std::nullopt;
    return *std::launder(reinterpret_cast<T *>(bytes));
}

}  // namespace detail

// Items from any thread or handler to one consumer, each thread's in the order pushed.
template <class T> class mpsc_ring : public detail::structure<sigring_mpsc_ring> {
    static_assert(std::is_trivially_copyable_v<T>, "a ring copies its items as bytes");

  public:
    // For `lanes` writers at once, nested handlers included, and at least that many items in each.
    mpsc_ring(size_t lanes, size_t lane_capacity)
        : structure(sigring_mpsc_ring_layout, sigring_mpsc_ring_init, sizeof(T), lanes, lane_capacity) {}

    bool push(const T &item) noexcept {
        return sigring_mpsc_ring_push(get(), std::addressof(item)) == SIGRING_OK;
    }
    uint64_t dropped() const noexcept { return detail::ask(sigring_mpsc_ring_dropped, get()); }

    // Keeps a lane, which makes its pushes faster. Producers that exist at once each have their own order.
    class producer : public detail::in_place<sigring_mpsc_producer, sigring_mpsc_producer_release> {
      public:
        explicit producer(mpsc_ring &ring) { check(sigring_mpsc_ring_producer(ring.get(), get())); }
        bool push(const T &item) noexcept {
            return sigring_mpsc_producer_push(get(), std::addressof(item)) == SIGRING_OK;
        }
    };

    class consumer : public detail::in_place<sigring_mpsc_consumer, sigring_mpsc_consumer_release> {
      public:
        explicit consumer(mpsc_ring &ring) { check(sigring_mpsc_ring_consumer(ring.get(), get())); }
        std::optional<T> pop() noexcept {
            return detail::popped<T>([&](void *item) { return pop(static_cast<T *>(item), 1) == 1; });
        }
        size_t pop(T *items, size_t capacity) noexcept {
            size_t len = 0;
            sigring_mpsc_consumer_pop(get(), items, capacity, &len);
            return len;
        }
        size_t size() const noexcept { return detail::ask(sigring_mpsc_consumer_len, get()); }
    };
};

// Items from one producer at a time to one consumer.
template <class T> class spsc_ring : public detail::structure<sigring_spsc_ring> {
    static_assert(std::is_trivially_copyable_v<T>, "a ring copies its items as bytes");

  public:
    // For at least `capacity` items.
    explicit spsc_ring(size_t capacity)
        : structure(sigring_spsc_ring_layout, sigring_spsc_ring_init, bytes_for(capacity)) {}

    // Claims the producer's end for one push.
    bool push(const T &item) noexcept {
        return sigring_spsc_ring_push(get(), std::addressof(item), sizeof(T), nullptr) == SIGRING_OK;
    }
    uint64_t dropped() const noexcept { return detail::ask(sigring_spsc_ring_dropped, get()) / sizeof(T); }

    class producer : public detail::in_place<sigring_spsc_producer, sigring_spsc_producer_release> {
      public:
        explicit producer(spsc_ring &ring) { check(sigring_spsc_ring_producer(ring.get(), get())); }
        bool push(const T &item) noexcept { return push(std::addressof(item), 1); }
        // All of them, or none.
        bool push(const T *items, size_t len) noexcept {
            return sigring_spsc_producer_push(get(), items, len * sizeof(T), nullptr) == SIGRING_OK;
        }
    };

    class consumer : public detail::in_place<sigring_spsc_consumer, sigring_spsc_consumer_release> {
      public:
        explicit consumer(spsc_ring &ring) { check(sigring_spsc_ring_consumer(ring.get(), get())); }
        std::optional<T> pop() noexcept {
            return detail::popped<T>([&](void *item) { return pop(static_cast<T *>(item), 1) == 1; });
        }
        size_t pop(T *items, size_t capacity) noexcept {
            size_t bytes = 0;
            sigring_spsc_consumer_pop(get(), items, capacity * sizeof(T), &bytes);
            return bytes / sizeof(T);
        }
    };

  private:
    // A power of two, or 0, which the library refuses.
    static size_t bytes_for(size_t capacity) noexcept {
        size_t bytes = capacity != 0;
        while (bytes != 0 && bytes / sizeof(T) < capacity) bytes *= 2;
        return bytes;
    }
};

// Records of any length, from any thread or handler to one consumer. Order holds within a lane.
class record_ring : public detail::structure<sigring_ring> {
  public:
    record_ring(size_t lanes, size_t lane_bytes)
        : structure(sigring_ring_layout, sigring_ring_init, lanes, lane_bytes) {}

    bool push(const void *record, size_t len) noexcept {
        return sigring_ring_push(get(), record, len) == SIGRING_OK;
    }
    uint64_t dropped() const noexcept { return detail::ask(sigring_ring_dropped, get()); }

    class lane : public detail::in_place<sigring_lane, sigring_lane_release> {
      public:
        explicit lane(record_ring &ring) { check(sigring_ring_lane(ring.get(), get())); }
        bool push(const void *record, size_t len) noexcept {
            return sigring_lane_push(get(), record, len) == SIGRING_OK;
        }
    };

    class consumer : public detail::in_place<sigring_consumer, sigring_consumer_release> {
      public:
        explicit consumer(record_ring &ring) { check(sigring_ring_consumer(ring.get(), nullptr, 0, get())); }
        // Calls `visit(std::string_view)` with each record, and returns their number.
        template <class Visit> size_t drain(Visit visit) noexcept {
            auto call = [](void *function, const void *record, size_t len) noexcept {
                (*static_cast<Visit *>(function))(std::string_view(static_cast<const char *>(record), len));
            };
            size_t count = 0;
            sigring_consumer_drain(get(), call, &visit, &count);
            return count;
        }
        size_t unread_bytes() const noexcept { return detail::ask(sigring_consumer_unread_bytes, get()); }
    };
};

// Keeps the newest records.
class flight_recorder : public detail::structure<sigring_flight> {
  public:
    flight_recorder(size_t lanes, size_t lane_bytes)
        : structure(sigring_flight_layout, sigring_flight_init, lanes, lane_bytes) {}

    bool push(const void *record, size_t len) noexcept {
        return sigring_flight_push(get(), record, len) == SIGRING_OK;
    }
    // Calls `visit(const sigring_flight_record &)` with each record. It returns how many older ones
    // were overwritten, or nothing if the buffer is shorter than a lane.
    template <class Visit>
    std::optional<uint64_t> snapshot(void *buffer, size_t size, Visit visit) const noexcept {
        uint64_t overwritten;
        auto call = detail::visit<Visit, sigring_flight_record>;
        if (sigring_flight_snapshot(get(), buffer, size, call, &visit, &overwritten)) return std::nullopt;
        return overwritten;
    }
    uint64_t dropped() const noexcept { return detail::ask(sigring_flight_dropped, get()); }
};

// Gives each number once. It needs no memory, and cannot be moved.
class handle_counter : public detail::in_place<sigring_handle_counter> {
  public:
    handle_counter() { check(sigring_handle_counter_init(get())); }
    // 0 once they have run out.
    uint64_t next() noexcept {
        uint64_t handle = 0;
        sigring_handle_counter_next(get(), &handle);
        return handle;
    }
};

// Objects under handles, which one thread may remove while another uses them.
template <class T> class registry : public detail::structure<sigring_registry, sigring_registry_release> {
  public:
    explicit registry(size_t capacity) : structure(sigring_registry_layout, sigring_registry_init, capacity) {}

    uint64_t insert(T value) { return emplace(std::move(value)); }
    template <class... Arguments> uint64_t emplace(Arguments &&...arguments) {
        auto value = std::make_unique<T>(std::forward<Arguments>(arguments)...);
        auto destroy = [](void *object) noexcept { delete static_cast<T *>(object); };
        uint64_t handle;
        check(sigring_registry_insert(get(), value.get(), destroy, &handle));
        value.release();
        return handle;
    }
    // Hides the object from later pins. It keeps its slot until it is collected.
    bool remove(uint64_t handle) noexcept { return sigring_registry_remove(get(), handle) == SIGRING_OK; }
    // Destroys the removed objects that have no pins, and returns their number.
    size_t collect() {
        size_t count;
        check(sigring_registry_collect(get(), &count));
        return count;
    }
    size_t size() const noexcept { return detail::ask(sigring_registry_len, get()); }
    uint64_t dropped() const noexcept { return detail::ask(sigring_registry_dropped, get()); }

    // Keeps an object alive. It is false if the handle has none.
    class pin : detail::in_place<sigring_pin, sigring_pin_release> {
      public:
        pin(const registry &objects, uint64_t handle) noexcept {
            sigring_registry_pin(objects.get(), handle, get(), &value_);
        }
        explicit operator bool() const noexcept { return value_ != nullptr; }
        T *operator->() const noexcept { return static_cast<T *>(value_); }
        T &operator*() const noexcept { return *operator->(); }

      private:
        void *value_ = nullptr;
    };
};

// Counts by index and address. The capacity is a power of two: allow twice as many slots as keys.
class tally : public detail::structure<sigring_tally> {
  public:
    explicit tally(size_t capacity) : structure(sigring_tally_layout, sigring_tally_init, capacity) {}

    bool add(uint32_t index, uint64_t address, uint64_t weight = 1) noexcept {
        return sigring_tally_add(get(), index, address, weight) == SIGRING_OK;
    }
    // Every key, sorted by address and then by index.
    std::vector<sigring_entry> read_all() const {
        return detail::list<sigring_entry>([&](auto... to) { return sigring_tally_read_all(get(), to...); });
    }
    uint64_t dropped() const noexcept { return detail::ask(sigring_tally_dropped, get()); }
};

// Counts by whole stack. The capacity is in words of 8 bytes, and a power of two.
class stack_table : public detail::structure<sigring_stack_table> {
  public:
    explicit stack_table(size_t capacity)
        : structure(sigring_stack_table_layout, sigring_stack_table_init, capacity) {}

    std::optional<sigring_stack_added> add(const uint64_t *frames, size_t len, uint64_t weight = 1) noexcept {
        sigring_stack_added added;
        if (sigring_stack_table_add(get(), frames, len, weight, &added)) return std::nullopt;
        return added;
    }
    // Every stack. The frames stay in the table.
    std::vector<sigring_stack_entry> read() const {
        auto read_to = [&](auto... to) { return sigring_stack_table_read(get(), to...); };
        return detail::list<sigring_stack_entry>(read_to);
    }
    uint64_t dropped() const noexcept { return detail::ask(sigring_stack_table_dropped, get()); }
};

// A tally that has to hold only one interval's keys.
class tally_intervals : public detail::structure<sigring_tally_intervals> {
  public:
    explicit tally_intervals(size_t capacity)
        : structure(sigring_tally_intervals_layout, sigring_tally_intervals_init, capacity) {}

    bool add(uint32_t index, uint64_t address, uint64_t weight = 1) noexcept {
        return sigring_tally_intervals_add(get(), index, address, weight) == SIGRING_OK;
    }
    // Ends the interval, and calls `visit(const sigring_entry &)`. False while another take is under way.
    template <class Visit> bool take(Visit visit) noexcept {
        return sigring_tally_intervals_take(get(), detail::visit<Visit, sigring_entry>, &visit) == SIGRING_OK;
    }
    uint64_t dropped() const noexcept { return detail::ask(sigring_tally_intervals_dropped, get()); }
};

// A stack table that has to hold only one interval's stacks.
class stack_intervals : public detail::structure<sigring_stack_intervals> {
  public:
    explicit stack_intervals(size_t capacity)
        : structure(sigring_stack_intervals_layout, sigring_stack_intervals_init, capacity) {}

    bool add(const uint64_t *frames, size_t len, uint64_t weight = 1) noexcept {
        return sigring_stack_intervals_add(get(), frames, len, weight) == SIGRING_OK;
    }
    // Ends the interval, and calls `visit(const sigring_stack_entry &)`. False while another take is under way.
    template <class Visit> bool take(Visit visit) noexcept {
        auto call = detail::visit<Visit, sigring_stack_entry>;
        return sigring_stack_intervals_take(get(), call, &visit) == SIGRING_OK;
    }
    uint64_t dropped() const noexcept { return detail::ask(sigring_stack_intervals_dropped, get()); }
};

// Address ranges, which one publisher edits while any thread or handler looks addresses up.
class range_table : public detail::structure<sigring_range_table> {
  public:
    explicit range_table(size_t capacity)
        : structure(sigring_range_table_layout, sigring_range_table_init, capacity) {}

    // Edits a draft, which readers see once it is published.
    class publisher : public detail::in_place<sigring_publisher, sigring_publisher_release> {
      public:
        explicit publisher(range_table &table) { check(sigring_range_table_publisher(table.get(), get())); }
        void insert(const sigring_range &range) { check(sigring_publisher_insert(get(), &range, nullptr)); }
        bool remove(uint64_t address) noexcept {
            return sigring_publisher_remove(get(), address, nullptr) == SIGRING_OK;
        }
        void publish() { check(sigring_publisher_publish(get())); }
    };

    // The latest publication, which stays as it is.
    class snapshot : public detail::in_place<sigring_snapshot, sigring_snapshot_release> {
      public:
        explicit snapshot(const range_table &table) noexcept { sigring_range_table_pin(table.get(), get()); }
        std::optional<sigring_range> find(uint64_t address) const noexcept {
            sigring_range range;
            if (sigring_snapshot_find(get(), address, &range)) return std::nullopt;
            return range;
        }
    };

    std::optional<sigring_range> find(uint64_t address) const noexcept { return snapshot(*this).find(address); }
};

// GPU counter requests in register order. An accumulator may take two of the slots.
class event_set : public detail::structure<sigring_event_set> {
  public:
    explicit event_set(size_t capacity) : structure(sigring_event_set_layout, sigring_event_set_init, capacity) {}

    // All of them, or none.
    void insert(const sigring_event *events, size_t len) { check(sigring_event_set_insert(get(), events, len)); }
    void insert(std::initializer_list<sigring_event> events) { insert(events.begin(), events.size()); }
    // How many events were requested.
    size_t size() const noexcept { return detail::ask(sigring_event_set_len, get()); }
    // Every slot, the internal ones included.
    std::vector<sigring_slot> slots() const {
        return detail::list<sigring_slot>([&](auto... to) { return sigring_event_set_read(get(), to...); });
    }
    // The slots of each of the fewest passes that a GPU such as "gfx942" needs.
    std::vector<std::vector<sigring_slot>> passes(const char *target) const {
        const sigring_block_limit *limits;
        size_t len, count;
        check(sigring_block_limits(target, &limits, &len));
        check(sigring_event_set_passes(get(), limits, len, &count, nullptr));
        std::vector<std::vector<sigring_slot>> all;
        while (all.size() < count) {
            auto read_to = [&](auto... to) {
                return sigring_event_set_read_pass(get(), limits, len, all.size(), to...);
            };
            all.push_back(detail::list<sigring_slot>(read_to));
        }
        return all;
    }
};

}  // namespace sigring

#endif
