// A range table's snapshot is not rewritten under a hazard pointer, and its reader sees it whole, even
// if it was replaced and published again since the reader chose it. It stands for `pin_by_hazard` and
// `publish` in core/src/range/table.rs, with two snapshots.
//
// Ordering PROTECT: core/src/handle/hazard.rs: hazard.compare_exchange(FREE, number + 1, Ordering::SeqCst,
// Ordering CONFIRM: core/src/range/table.rs: self.latest.load(Ordering::SeqCst)
//
// Passes:
//
// With either one weaker, the hazard pointer can still be in the store buffer when the number is read.
// Fails: PROTECT=AcqRel
// Fails: CONFIRM=Acquire

#define THREADS 2
#define LOCATIONS 4
#include "memory.h"

#define HAZARD 0
#define LATEST 1
#define TREE 2 // One for each snapshot.

// What each tree was last given, whether or not the reader can see that yet.
byte publications[2];

active proctype pin() {
    short number, old, again, publication;
    load(LATEST, Relaxed, number);
    update_if(HAZARD, PROTECT, old, old == 0, number + 1);
    load(LATEST, CONFIRM, again);
    if
    :: again == number -> load(TREE + number, Relaxed, publication); assert(publication == publications[number])
    :: else
    fi;
    store(HAZARD, Release, 0)
}

active proctype publish() {
    short publication, latest, protected;
    for (publication : 1 .. 4) {
        fence_seq_cst();
        load(HAZARD, Acquire, protected);
        if
        :: protected != 2 - latest ->
            publications[1 - latest] = publication;
            store(TREE + 1 - latest, Relaxed, publication);
            update(LATEST, Release, latest, 1 - latest);
            latest = 1 - latest
        :: else
        fi
    }
}
