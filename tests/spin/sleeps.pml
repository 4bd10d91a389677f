// A late `Wake::sent` silences no later sleep, unless the count of sleeps has wrapped meanwhile. It
// stands for `Wakeup::notify_now` and `prepare_sleep`, `Wake::sent` and the drop of a `Sleep`, in
// core/src/ring/wakeup/mod.rs. The count has 4 values here, and 2^30 there.
//
// Passes: SLEEPS=4
// Fails: SLEEPS=5

#define COUNTS 4
#define SLEEPING 1
#define DUE 2
#define ONE_SLEEP 4

// Just before the wrap.
byte word = (COUNTS - 2) * ONE_SLEEP;
bool is_blocked;

active [2] proctype notify_now() {
    byte seen;
    word = word | DUE;
    seen = word;
    if
    :: (seen & (SLEEPING | DUE)) == (SLEEPING | DUE) ->
        is_blocked = false;
        word = (word == seen -> seen & ~SLEEPING : word)
    :: else
    fi
}

active proctype consumer() {
    byte sleep, value;
    bool is_over;
    for (sleep : 1 .. SLEEPS) {
        value = (word / ONE_SLEEP + 1) % COUNTS * ONE_SLEEP | SLEEPING;
        atomic { is_over = (word & DUE) != 0; word = value }
        is_blocked = !is_over && word == value;
        // Each sleep but the last may time out.
end:    atomic { !is_blocked || sleep < SLEEPS -> is_blocked = false }
        is_over = is_over || word != value;
        word = word & ~(is_over -> SLEEPING | DUE : SLEEPING)
    }
}

active proctype in_the_end() {
    timeout;
    assert(!(is_blocked && word & DUE))
}
