// A sleep ends once its amount waits, and not before half of it does: a writer that races with the
// start of a sleep may be counted twice. Two writers push 1 each. It stands for `Wakeup::notify`,
// `notify_now`, `prepare_sleep` and `completes`.
//
// Ordering NOTIFY: core/src/ring/wakeup/mod.rs: let word = self.word.load(Ordering::Acquire);
// Ordering PREPARE: core/src/ring/wakeup/mod.rs: self.word.swap(value, Ordering::Release)
//
// Passes: AMOUNT=2
// Passes: AMOUNT=5
//
// With either one weaker, a writer can see the sleeper while the amount is still in the store buffer.
// It then subtracts from what the last sleep left, and ends this one for nothing.
// Fails: AMOUNT=5 NOTIFY=Relaxed
// Fails: AMOUNT=5 PREPARE=Relaxed
//
// No wake-up is lost even then, because the fences show the consumer that writer's push.
// Passes: AMOUNT=2 NOTIFY=Relaxed PREPARE=Relaxed

#define THREADS 3
#define LOCATIONS 4
#include "memory.h"

#define WORD 0
#define MISSING 1
#define PUSHED 2 // One for each writer.

#define SLEEPING 1
#define DUE 2

bool is_asleep, is_woken;

active [2] proctype push_and_notify() {
    short word, missing;
    store(PUSHED + ME, Relaxed, 1);
    fence_seq_cst();
    load(WORD, NOTIFY, word);
    if
    :: word == SLEEPING ->
        update(MISSING, Relaxed, missing, missing - 1);
        if
        :: missing <= 1 -> update(WORD, Release, word, word | DUE); load(WORD, Relaxed, word)
        :: else
        fi
    :: else
    fi;
    is_woken = is_woken || word == (SLEEPING | DUE)
}

active proctype prepare_sleep() {
    short word, first, second, missing;
    store(MISSING, Relaxed, AMOUNT);
    update(WORD, PREPARE, word, SLEEPING);
    fence_seq_cst();
    load(PUSHED, Relaxed, first);
    load(PUSHED + 1, Relaxed, second);
    update(MISSING, Relaxed, missing, missing - first - second);
    is_asleep = !(word & DUE) && missing > first + second
}

active proctype in_the_end() {
    timeout;
    assert(AMOUNT > 2 || !is_asleep || is_woken);
    assert(AMOUNT <= 4 || is_asleep && !is_woken)
}
