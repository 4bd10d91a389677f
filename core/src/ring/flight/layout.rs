//! The recorder's bytes: a header, each lane's state, then each lane's cells. All-zero is empty.
//!
//! A record is its bytes, in whole cells, and then a [`Trailer`]. So a reader walks back from the
//! newest, and a writer never has to find out which records it overwrites. Other processes and
//! later boots read these bytes, as `docs/shared-memory.md` lays them out.

use crate::{
    ring::lanes::{Geometry, Holder, UNIT},
    sync::{AtomicU32, AtomicUsize, Losses, Ordering, const_fn},
};

pub(super) const CELL: usize = UNIT as usize;
const WORD: usize = size_of::<usize>();
/// Starts the stamp, and changes with the layout.
const MAGIC: u32 = u32::from_le_bytes(*b"sgF1");
/// [`LaneState::eras`] grows each time that the frontier enters another stretch of this many cells.
pub(super) const ERA: u32 = 1 << 29;
/// [`LaneState::count_high`] is a count without this many low bits.
pub(super) const COUNT_SHIFT: u32 = 28;

#[repr(C)]
pub(super) struct Header {
    /// Zero until `init`, `recover` or the first push, and then what tells a recorder from garbage.
    stamp: [AtomicU32; 3],
    pub(super) dropped: Losses,
}

impl Header {
    const_fn! {
        pub(super) fn new() -> Self {
            let stamp = [AtomicU32::new(0), AtomicU32::new(0), AtomicU32::new(0)];
            Self { stamp, dropped: Losses::new() }
        }
    }

    /// The geometry that a writer has left here.
    #[inline]
    pub(super) fn stamped(&self) -> Option<Geometry> {
        let [magic, lanes, lane_bytes] = self.stamp.each_ref().map(|it| it.load(Ordering::Relaxed));
        let geometry = Geometry { lanes: lanes as usize, lane_bytes: lane_bytes as usize };
        (magic == MAGIC && geometry.is_valid()).then_some(geometry)
    }

    /// Whether the stamp is now of `geometry`. Garbage and another geometry's stamp stay as they
    /// are, and of two that race, the loser stops at the first word in which they differ.
    #[cold]
    pub(super) fn stamp(&self, geometry: Geometry) -> bool {
        let stamp = [MAGIC, geometry.lanes as u32, geometry.lane_bytes as u32];
        let words = || self.stamp.iter().zip(stamp);
        let may_hold = |word: u32, value| word == 0 || word == value;
        let set = |(word, value): (&AtomicU32, u32)| {
            let swap = word.compare_exchange(0, value, Ordering::Relaxed, Ordering::Relaxed);
            swap.is_ok() || swap == Err(value)
        };
        words().all(|(word, value)| may_hold(word.load(Ordering::Relaxed), value))
            && words().all(set)
    }

    /// Whether the stamp is of `geometry`, which is valid.
    #[inline]
    pub(super) fn has_stamp(&self, geometry: Geometry) -> bool {
        let stamp = [MAGIC, geometry.lanes as u32, geometry.lane_bytes as u32];
        self.stamp.iter().zip(stamp).all(|(word, value)| word.load(Ordering::Relaxed) == value)
    }

    pub(super) fn clear(&self) {
        self.dropped.start_at(0);
        self.stamp.iter().for_each(|word| word.store(0, Ordering::Relaxed));
    }
}

/// Only the holder changes this. Positions count cells, and run freely through all of `u32`.
#[repr(C)]
pub(super) struct LaneState {
    pub(super) holder: Holder,
    /// The end of the last finished record.
    pub(super) head: AtomicU32,
    /// The furthest end of any record that was begun, at most half a lane past `head`. What lies
    /// more than a lane behind it is overwritten.
    pub(super) frontier: AtomicU32,
    /// Tells a reader that was stopped for long that the positions may have come round.
    pub(super) eras: AtomicU32,
    /// The newest trailer's count, or one less while its push is unfinished.
    pub(super) count: AtomicU32,
    /// The high bits of the whole count, as they were when this era began.
    pub(super) count_high: AtomicU32,
}

impl LaneState {
    const_fn! {
        pub(super) fn new() -> Self {
            Self {
                holder: Holder::new(),
                head: AtomicU32::new(0),
                frontier: AtomicU32::new(0),
                eras: AtomicU32::new(0),
                count: AtomicU32::new(0),
                count_high: AtomicU32::new(0),
            }
        }
    }
}

/// The whole count that ends in `count`, given an earlier [`LaneState::count_high`].
#[inline]
pub(super) fn whole_count(count_high: u32, count: u32) -> u64 {
    let earlier = u64::from(count_high) << COUNT_SHIFT;
    earlier + u64::from(count.wrapping_sub(earlier as u32))
}

/// Eight bytes that a reader may load while a writer stores them.
#[repr(C, align(8))]
pub(super) struct Cell([AtomicUsize; CELL / WORD]);

impl Cell {
    #[cfg(loom)]
    pub(super) fn new() -> Self {
        Self(core::array::from_fn(|_| AtomicUsize::new(0)))
    }

    #[inline(always)]
    pub(super) fn load(&self) -> [u8; CELL] {
        let mut bytes = [0; CELL];
        for (bytes, word) in bytes.as_chunks_mut().0.iter_mut().zip(&self.0) {
            *bytes = word.load(Ordering::Relaxed).to_ne_bytes();
        }
        bytes
    }

    #[inline(always)]
    pub(super) fn store(&self, bytes: [u8; CELL]) {
        for (bytes, word) in bytes.as_chunks().0.iter().zip(&self.0) {
            word.store(usize::from_ne_bytes(*bytes), Ordering::Relaxed);
        }
    }
}

/// A record's last cell.
#[derive(Clone, Copy)]
pub(super) struct Trailer {
    pub(super) len: u32,
    /// The low bits of how many records the lane has had, with this one.
    pub(super) count: u32,
}

impl Trailer {
    #[inline]
    pub(super) fn from_bytes(bytes: [u8; CELL]) -> Self {
        let both = u64::from_le_bytes(bytes);
        Self { len: both as u32, count: (both >> 32) as u32 }
    }

    #[inline]
    pub(super) fn to_bytes(self) -> [u8; CELL] {
        (u64::from(self.count) << 32 | u64::from(self.len)).to_le_bytes()
    }
}

#[cfg(not(loom))]
const _: () = {
    use core::mem::offset_of;

    assert!(size_of::<Cell>() == 8 && size_of::<LaneState>() == 24);
    assert!(offset_of!(Header, dropped) == 12usize.next_multiple_of(WORD));
    assert!(offset_of!(LaneState, head) == 4 && offset_of!(LaneState, frontier) == 8);
    assert!(offset_of!(LaneState, eras) == 12 && offset_of!(LaneState, count) == 16);
};
