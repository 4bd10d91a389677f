// A free or removed slot of a registry is not hidden, even if its parent node's stamp wraps. Two callers
// prune an empty leaf while a third puts a slot there. It stands for `SlotSet::mark`, `prune`,
// `stamp_over_empty` and `cut_off`, whose stamp has 65,536 values.
//
// Ordering CUT: core/src/handle/set.rs: node.compare_exchange(parent, cleared, Ordering::Acquire,
//
// Passes: STAMPS=2
//
// After a wrap only the last look at the leaf finds the slot, and that needs the ordering.
// Fails: STAMPS=2 CUT=Relaxed
//
// The slot is hidden until that look, so a caller that is abandoned there strands it. That takes a wrap.
// Fails: STAMPS=2 MAY_ABANDON
// Passes: STAMPS=4 MAY_ABANDON

#define THREADS 3
#define LOCATIONS 2
#include "memory.h"

#define LEAF 0
#define PARENT 1

// In the parent. The leaf's bit is inverted, so that it starts out set in vain.
#define IS_CUT 1
#define ODD 2

inline mark_parent() {
    update(PARENT, Release, old, old & ~IS_CUT | ODD)
}

active proctype put() {
    short old;
    update(LEAF, Release, old, 1);
    mark_parent()
}

active [2] proctype prune() {
    short leaf, seen, even, old;
    load(LEAF, Relaxed, leaf);
    if :: leaf -> goto done :: else fi;

    load(PARENT, Relaxed, seen);
    even = (seen + (seen & ODD)) % (STAMPS * ODD);
    update_if(PARENT, Acquire, old, old == seen, even);
    if :: old != seen -> goto done :: else fi;
    load(LEAF, Relaxed, leaf);
    if :: leaf -> goto done :: else fi;

    update_if(PARENT, CUT, old, old == even, even | IS_CUT);
    if
    :: old != even -> goto done
#ifdef MAY_ABANDON
    :: old == even -> goto done
#endif
    :: old == even
    fi;
    load(LEAF, Relaxed, leaf);
    if :: leaf -> mark_parent() :: else fi;
done:
    skip
}

active proctype in_the_end() {
    timeout;
    assert(memory[LEAF] && !(memory[PARENT] & IS_CUT))
}
