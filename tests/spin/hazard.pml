// A registry's object is not dropped under a hazard pointer. It stands for `HazardSlots::protect`,
// `protects` and `clear`, `Slot::hold` and `remove`, and `RegistryView::collect`, in core/src/handle.
//
// Ordering PROTECT: core/src/handle/hazard.rs: hazard.compare_exchange(FREE, number + 1, Ordering::SeqCst,
// Ordering LOOK_UP: core/src/handle/slot.rs: Some(hazard) => (self.word.load(Ordering::SeqCst)
//
// Passes:
//
// With either one weaker, the hazard pointer can still be in the store buffer when the word is read.
// Fails: PROTECT=AcqRel
// Fails: LOOK_UP=Acquire

#define THREADS 3
#define LOCATIONS 3
#include "memory.h"

#define HAZARD 0
#define IS_REMOVED 1 // The inverse of `LIVE`, in the slot's word.
#define REMOVED_SET 2

bool is_dropped;

active proctype pin() {
    short old, is_removed;
    update_if(HAZARD, PROTECT, old, old == 0, 1);
    load(IS_REMOVED, LOOK_UP, is_removed);
    assert(is_removed || !is_dropped);
    store(HAZARD, Release, 0)
}

// Its own pin is left out, which could only put the collect off.
active proctype remove() {
    short old;
    update(IS_REMOVED, Relaxed, old, 1);
    update_if(REMOVED_SET, Release, old, old == 0, 1)
}

active proctype collect() {
    short is_taken, is_protected;
    update(REMOVED_SET, Acquire, is_taken, 0);
    fence_seq_cst();
    load(HAZARD, Acquire, is_protected);
    is_dropped = is_taken && !is_protected
}
