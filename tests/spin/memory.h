// Atomics with store buffers, for a model that has defined THREADS and LOCATIONS. Its threads are its
// first THREADS processes, and each location starts at zero.
//
// A write waits in its thread's buffer, and reaches memory at any later time, in any order. Until then
// only that thread sees it, and whoever acquires from a later Release of that thread. A read-modify-write
// is buffered too, but no other write to its location can overtake it. A SeqCst operation first drains
// the SeqCst writes that its thread sees, and a SeqCst fence drains them all.
//
// Rust's memory model allows every execution of this one, so a failure here is real. It also allows
// more: here a buffer holds one write for each location, and a failed compare-and-swap is never stale.

#define Relaxed 0
#define Acquire 1
#define Release 2
#define AcqRel 3
#define SeqCst 7

// A buffered write is numbered by its thread and location, and a set of them is a mask.
#define WRITES (THREADS * LOCATIONS)
#define ME (_pid - 1)
#define OWN(location) (ME * LOCATIONS + (location))
#define ALL_AT(location) (((1 << WRITES) - 1) / ((1 << LOCATIONS) - 1) << (location))

// Spin cannot pass a conditional expression to an inline.
#define ONLY_IF(condition, mask) (((condition) != 0) * (mask))

#if WRITES > 15
#error "a set of writes has to fit a short"
#endif

short memory[LOCATIONS];
short released[LOCATIONS]; // What a thread comes to see by acquiring the value in memory.
short value[WRITES];
short releases[WRITES];    // The same, for a buffered value.
short buffered;
short updates;             // Read-modify-writes: at most one for each location.
short sequential;          // SeqCst writes.
short visible[THREADS];    // At most one for each location.
short unfenced[THREADS];   // What the thread's next fence acquires.

hidden short to_drain, to_acquire, chosen, oldest, newest, each, carried;

inline lowest(writes, write) {
    write = 0;
    do
    :: (writes) >> write & 1 -> break
    :: else -> write++
    od
}

inline drain(writes) {
    to_drain = (writes) & buffered;
    do
    :: to_drain == 0 -> break
    :: else ->
        lowest(to_drain, oldest);
        chosen = updates & ALL_AT(oldest % LOCATIONS);
        if
        :: chosen -> lowest(chosen, oldest)
        :: else
        fi;
        memory[oldest % LOCATIONS] = value[oldest];
        released[oldest % LOCATIONS] = releases[oldest];
        value[oldest] = 0;
        releases[oldest] = 0;
        buffered = buffered & ~(1 << oldest);
        to_drain = to_drain & buffered;
        updates = updates & buffered;
        sequential = sequential & buffered;
        for (each : 0 .. WRITES - 1) {
            releases[each] = releases[each] & buffered;
            released[each % LOCATIONS] = released[each % LOCATIONS] & buffered;
            visible[each / LOCATIONS] = visible[each / LOCATIONS] & buffered;
            unfenced[each / LOCATIONS] = unfenced[each / LOCATIONS] & buffered
        }
    od;
    skip
}

inline acquire(writes) {
    to_acquire = writes;
    do
    :: (to_acquire & buffered & ~visible[ME]) == 0 -> break
    :: else ->
        lowest(to_acquire & buffered & ~visible[ME], newest);
        drain(visible[ME] & ALL_AT(newest % LOCATIONS));
        visible[ME] = (visible[ME] | 1 << newest) & buffered
    od;
    skip
}

// Leaves in `carried` what the value releases.
inline read(location, ordering, result) {
    chosen = visible[ME] & ALL_AT(location);
    if
    :: chosen -> lowest(chosen, newest); result = value[newest]; carried = releases[newest]
    :: else -> result = memory[location]; carried = released[location]
    fi;
    unfenced[ME] = unfenced[ME] | carried;
    acquire(ONLY_IF(ordering & Acquire, carried))
}

inline write(location, ordering, new) {
    value[OWN(location)] = new;
    releases[OWN(location)] = (carried | ONLY_IF(ordering & Release, visible[ME])) & buffered;
    buffered = buffered | 1 << OWN(location);
    visible[ME] = visible[ME] | 1 << OWN(location);
    sequential = sequential | (ordering == SeqCst) << OWN(location)
}

#define ORDERED_BEFORE(ordering) ONLY_IF(ordering == SeqCst, visible[ME] & sequential)

inline load(location, ordering, result) {
    d_step { drain(ORDERED_BEFORE(ordering)); read(location, ordering, result) }
}

inline store(location, ordering, new) {
    d_step {
        drain(ORDERED_BEFORE(ordering) | visible[ME] & ALL_AT(location));
        carried = 0;
        write(location, ordering, new)
    }
}

// Reads `old`, and writes `new` if `condition` holds. Both may be expressions of `old`. If it does
// not hold, the read is relaxed.
inline update_if(location, ordering, old, condition, new) {
    d_step {
        drain(ORDERED_BEFORE(ordering) | (visible[ME] | updates) & ALL_AT(location));
        old = memory[location];
        read(location, ONLY_IF(condition, ordering), old);
        if
        :: condition -> write(location, ordering, new); updates = updates | 1 << OWN(location)
        :: else
        fi
    }
}

#define update(location, ordering, old, new) update_if(location, ordering, old, true, new)

inline fence_seq_cst() {
    d_step { acquire(unfenced[ME]); drain(visible[ME]) }
}

active proctype write_back() {
    byte next;
end:
    do
    :: atomic {
        buffered ->
        do
        :: buffered >> next & 1 -> break
        :: buffered >> next > 1 -> next++
        od;
        skip;
        d_step { drain(1 << next); next = 0 }
    }
    od
}
