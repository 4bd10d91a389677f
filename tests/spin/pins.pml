// A buffer is never reused under a pin, however often its counts wrap and however many pins are
// forgotten. It stands for `pin`, `give_up_if_overpinned`, `unpin`, `is_unpinned` and `turn_to` in
// core/src/sync/rotation.rs, as a 32-bit target has them. The counts have 16 values here, and 2^30 there.
// Only one buffer's are kept, since the buffers do not share any.
//
// Passes:
//
// Unless the buffer is given up in time, forgotten pins bring the counts together.
// Fails: NEVER_GIVES_UP

#define COUNTS 16
#define DISTANCE(pins, unpins) ((pins + COUNTS - unpins) % COUNTS)
#define ARE_TOO_MANY(pins, unpins) (DISTANCE(pins, unpins) / (COUNTS / 4) == 1)

byte pins, unpins;
bool is_current = true, is_stuck;
byte held; // The true number, which the code does not have.

active [2] proctype reader() {
    byte seen, returned;
end:
    do
    // A buffer that is stuck is never reused, so there is no more to explore.
    :: atomic { is_current && !is_stuck -> seen = pins; pins = (pins + 1) % COUNTS; held++ }
#ifndef NEVER_GIVES_UP
        if
        :: atomic { ARE_TOO_MANY(seen, unpins) -> returned = unpins; seen = 0 }
            if
            :: atomic { is_current && ARE_TOO_MANY(pins, returned) -> seen = pins; returned = 0 }
                atomic { is_stuck = is_stuck || ARE_TOO_MANY(seen, unpins); seen = 0 }
            :: atomic { else -> returned = 0 }
            fi
        :: atomic { else -> seen = 0 }
        fi;
#endif
        if
        :: atomic { unpins = (unpins + 1) % COUNTS; held-- }
        :: skip // Forgotten.
        fi
    od
}

active proctype turner() {
end:
    do
    :: is_current = false;
end_pinned:
        atomic { unpins == pins && !is_stuck -> assert(held == 0) }
        is_current = true
    od
}
