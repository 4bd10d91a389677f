// A snapshot of a flight recorder keeps no overwritten cell, even if the positions wrap while it is
// stalled. It stands for `write` and `begin_era` in core/src/ring/flight/writer.rs, and `LaneView::copy`
// in snapshot.rs. A record is one cell, which holds its true position. There are 16 positions and 8
// eras of 4 cells here, and 2^32 positions and 2^32 eras of 2^29 cells there.
//
// Passes: PUSHES=28
//
// The frontier alone cannot tell that it has wrapped.
// Fails: PUSHES=28 IGNORES_ERAS
//
// Nor can the eras, once they wrap too.
// Fails: PUSHES=36

#define POSITIONS 16
#define ERAS 8
#define ERA 4
#define LANE 2
// Just before both wraps.
#define START 14

byte head = START, frontier = START, eras = ERAS - 1;
byte cells[LANE] = { 12, 13 };
byte true_head = START;

active proctype writer() {
    do
    :: true_head == START + PUSHES -> break
    :: else ->
        if
        :: (head ^ (frontier + POSITIONS - 1) % POSITIONS) >= ERA -> eras = (eras + 1) % ERAS
        :: else
        fi;
        frontier = (head + 1) % POSITIONS;
        cells[head % LANE] = true_head;
        atomic { head = frontier; true_head++ }
    od
}

active proctype snapshot() {
    byte first_era, copied_head, oldest, touched, cell, copy[LANE];
    first_era = eras;
    atomic { copied_head = head; oldest = true_head - LANE }
    for (cell : 0 .. LANE - 1) {
        copy[cell] = cells[(copied_head + cell) % LANE]
    }
    touched = (frontier + POSITIONS - copied_head) % POSITIONS;
    if
#ifndef IGNORES_ERAS
    :: (eras + ERAS - first_era) % ERAS > 1
#endif
    :: else ->
        for (cell : touched .. LANE - 1) {
            assert(copy[cell] == oldest + cell)
        }
    fi
}
