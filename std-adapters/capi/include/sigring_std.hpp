// sigring_std for C++17. The rules at the top of sigring.hpp hold here too, and the text of an
// exception names the file and the cause.
// SPDX-License-Identifier: MIT OR Apache-2.0
#ifndef SIGRING_STD_HPP
#define SIGRING_STD_HPP

#include <sigring_std.h>

#include <chrono>
#include <functional>
#include <sigring.hpp>
#include <string>

namespace sigring {

namespace detail {

inline void check_std(sigring_status status) {
    if (status != SIGRING_OK) fail(status, sigring_last_error());
}

// An object on the heap, since an open one has to stay where it is.
template <class Object, auto release> class boxed {
  public:
    // Null after a move, which makes every call fail.
    Object *get() const noexcept { return object_ ? object_->get() : nullptr; }

  private:
    std::unique_ptr<in_place<Object, release>> object_ = std::make_unique<in_place<Object, release>>();
};

inline void discard_profile(sigring_sampler *sampler) { sigring_sampler_stop(sampler, nullptr); }
inline void finish_drain(sigring_drain *drain) { sigring_drain_finish(drain, nullptr, nullptr); }

}  // namespace detail

// A function that a frame of `sigring_backtrace` is in. Without debug data the file is empty.
struct symbol {
    std::string name, file;
    uint32_t line;
    size_t frame;
};

// Names frames, and keeps each file that it has read.
class symbolizer : public detail::boxed<sigring_symbolizer, sigring_symbolizer_close> {
  public:
    symbolizer() { detail::check_std(sigring_symbolizer_open(get())); }
    // The functions of a backtrace of this process, innermost first, with the inlined ones.
    std::vector<symbol> stack(const uint64_t *frames, size_t len) {
        std::vector<symbol> symbols;
        detail::check_std(sigring_symbolize_stack(get(), frames, len, append, &symbols));
        return symbols;
    }
    // Those at a location, which may have come from another process.
    std::vector<symbol> location(const sigring_location &place) {
        std::vector<symbol> symbols;
        detail::check_std(sigring_symbolize_location(get(), &place, append, &symbols));
        return symbols;
    }

  private:
    static void append(void *symbols, const sigring_symbol *found) noexcept {
        static_cast<std::vector<symbol> *>(symbols)->push_back(
            {found->name, found->file ? found->file : "", found->line, found->frame});
    }
};

// Samples every thread of this process. Destroying it without `stop` discards the profile.
class sampler : public detail::boxed<sigring_sampler, detail::discard_profile> {
  public:
    explicit sampler(uint32_t hz = SIGRING_DEFAULT_HZ) { detail::check_std(sigring_sampler_start(get(), hz)); }
    // `sampler(sampler::wall{})` also samples where threads wait.
    struct wall {};
    explicit sampler(wall, uint32_t hz = SIGRING_DEFAULT_HZ) {
        detail::check_std(sigring_sampler_start_wall(get(), hz));
    }
    // The ending picks the format: .svg, .pb.gz or .folded.
    void stop(const std::string &path) { detail::check_std(sigring_sampler_stop(get(), path.c_str())); }
    void save_interval(const std::string &path) {
        detail::check_std(sigring_sampler_save_interval(get(), path.c_str()));
    }
};

// Keys and values for the samples of a scope.
class labels : public detail::boxed<sigring_labels, sigring_labels_release> {
  public:
    explicit labels(std::initializer_list<sigring_label> pairs) {
        detail::check_std(sigring_labels_init(get(), pairs.begin(), pairs.size()));
    }
    // Those of the scopes that the calling thread is in, for another thread to enter.
    static labels current() {
        labels found;
        detail::check_std(sigring_labels_current(found.get()));
        return found;
    }

    // Labels the calling thread's samples for as long as it exists. It may outlive the labels.
    class scope {
      public:
        explicit scope(const labels &entered) { detail::check_std(sigring_labels_enter(entered.get(), &outer_)); }
        scope(const scope &) = delete;
        scope &operator=(const scope &) = delete;
        ~scope() { sigring_labels_leave(outer_); }

      private:
        size_t outer_;
    };

  private:
    labels() {}
};

// Where writers meet one sleeping consumer. It needs no memory, and cannot be moved.
class wakeup : public detail::in_place<sigring_wakeup> {
  public:
    void notify(size_t amount = 1) noexcept { sigring_futex_notify(get(), amount); }
    void notify_now() noexcept { sigring_futex_notify_now(get()); }
    // Sleeps until `amount` waits, of which `waiting()` says how much is there already. It returns false
    // after a time-out, and has none by default.
    template <class Waiting>
    bool sleep(size_t amount, Waiting waiting, std::chrono::nanoseconds timeout = std::chrono::nanoseconds::max()) {
        auto call = [](void *function) noexcept -> size_t { return (*static_cast<Waiting *>(function))(); };
        const int64_t nanoseconds = timeout.count() < 0 ? 0 : timeout.count();
        bool is_over;
        detail::check_std(sigring_futex_sleep(get(), amount, nanoseconds, call, &waiting, &is_over));
        return is_over;
    }
};

// One launch of a kernel. A detail is a SIGRING_DETAIL_ constant.
struct dispatch : sigring_dispatch {
    dispatch(uint64_t launch, uint32_t kernel_id) noexcept : sigring_dispatch{launch, kernel_id, 0, {}} {}
    dispatch(const sigring_dispatch &other) noexcept : sigring_dispatch(other) {}

    dispatch &set(unsigned detail, uint64_t value) noexcept {
        known |= 1u << detail;
        details[detail] = value;
        return *this;
    }
    std::optional<uint64_t> get(unsigned detail) const noexcept {
        if (!(known >> detail & 1)) return std::nullopt;
        return details[detail];
    }
};

// A stored dispatch, and what its counters read.
struct record {
    uint64_t position;
    sigring::dispatch dispatch;
    std::vector<sigring_value> values;
};

namespace detail {

template <class Visit>
void visit_record(void *function, uint64_t position, const sigring_dispatch *launch, const sigring_value *values,
                  size_t len) noexcept {
    (*static_cast<Visit *>(function))(record{position, *launch, {values, values + len}});
}

}  // namespace detail

// A crash-safe file of counter records. Destroying it flushes it, and cannot report a failure.
class store : public detail::boxed<sigring_store, sigring_store_close> {
  public:
    static store temporary() { return store(sigring_store_temporary); }
    static store create(const std::string &path) { return store(sigring_store_create, path.c_str()); }
    static store open(const std::string &path) { return store(sigring_store_open, path.c_str()); }
    static store open_read_only(const std::string &path) {
        return store(sigring_store_open_read_only, path.c_str());
    }

    // A name's id. A new name is added.
    uint32_t counter(const std::string &name) { return id_of(sigring_store_counter, name); }
    uint32_t kernel(const std::string &name) { return id_of(sigring_store_kernel, name); }
    std::string counter_name(uint32_t id) const { return name_of(sigring_store_counter_name, id); }
    std::string kernel_name(uint32_t id) const { return name_of(sigring_store_kernel_name, id); }

    // Returns the record's position.
    uint64_t append(const sigring_dispatch &launch, const std::vector<sigring_value> &values) {
        uint64_t position;
        detail::check_std(sigring_store_append(get(), &launch, values.data(), values.size(), &position));
        return position;
    }
    record read(uint64_t position) const {
        sigring_dispatch launch;
        auto read_to = [&](auto... to) { return sigring_store_read(get(), position, &launch, to...); };
        auto values = detail::list<sigring_value>(read_to, detail::check_std);
        return {position, launch, std::move(values)};
    }
    // Calls `visit(const record &)` with each record. It goes on past damage, and then throws.
    template <class Visit> void scan(Visit visit) const {
        detail::check_std(sigring_store_scan(get(), detail::visit_record<Visit>, &visit));
    }
    void flush() { detail::check_std(sigring_store_flush(get())); }
    void sync() { detail::check_std(sigring_store_sync(get())); }

  private:
    template <class Open, class... Path> explicit store(Open how, Path... path) {
        detail::check_std(how(get(), path...));
    }
    uint32_t id_of(decltype(sigring_store_counter) *find, const std::string &name) {
        uint32_t id;
        detail::check_std(find(get(), name.c_str(), &id));
        return id;
    }
    std::string name_of(decltype(sigring_store_counter_name) *find, uint32_t id) const {
        auto name = detail::list<char>([&](auto... to) { return find(get(), id, to...); }, detail::check_std);
        return {name.data(), name.size() - 1};
    }
};

// A ring that handlers push records to, and a thread that stores them. Destroying it is `finish` without
// the result. It cannot be moved.
class drain {
  public:
    using callback = std::function<void(const record &)>;
    struct totals {
        uint64_t stored, dropped;
    };

    // The drain's thread calls `on_stored` with each record that it has appended.
    drain(store &target, size_t lanes, size_t lane_bytes, callback on_stored = nullptr)
        : on_stored_(std::move(on_stored)) {
        const sigring_record_fn call = on_stored_ ? detail::visit_record<callback> : nullptr;
        detail::check_std(sigring_drain_start(get(), target.get(), lanes, lane_bytes, call, &on_stored_));
    }
    bool push(const sigring_dispatch &launch, const sigring_value *values, size_t len) noexcept {
        return sigring_drain_push(get(), &launch, values, len) == SIGRING_OK;
    }
    totals finish() {
        totals counted;
        detail::check_std(sigring_drain_finish(get(), &counted.stored, &counted.dropped));
        return counted;
    }
    sigring_drain *get() const noexcept { return object_.get(); }

  private:
    // First, so that it outlives the thread.
    callback on_stored_;
    detail::in_place<sigring_drain, detail::finish_drain> object_;
};

}  // namespace sigring

#endif
