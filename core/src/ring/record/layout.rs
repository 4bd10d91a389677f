//! The ring's bytes: a header, each lane's state, then each lane's data. All-zero is empty.
//!
//! Processes of different releases share these bytes, as `docs/shared-memory.md` lays them out.

use crate::{
    ring::lanes::{Holder, Line, UNIT},
    sync::{AtomicU32, Losses, SizeStamp, const_fn},
};

/// A record starts with its length as a `u32`, padded so that its bytes are 8-aligned.
pub(super) const PREFIX: u32 = UNIT;
/// In place of a length: the record did not fit here, and starts at the lane's beginning.
pub(super) const WRAP: u32 = u32::MAX;

/// The bytes that a record of `len` takes in its lane.
#[inline]
pub(super) const fn footprint(len: u32) -> u32 {
    len.wrapping_add(2 * PREFIX - 1) & !(PREFIX - 1)
}

#[repr(C)]
pub(super) struct Header {
    pub(super) dropped: Losses,
    /// The consumer's id, negated, which makes it 1 for one that was given no owner.
    pub(super) consumer: Holder,
    /// Where a search for room starts. Only a hint: the search goes round all the lanes.
    pub(super) first_lane: AtomicU32,
}

/// Positions count bytes, run freely through all of `u32`, and are multiples of 8.
#[repr(C)]
pub(super) struct LaneState {
    pub(super) writer: Line<WriterState>,
    /// Where the consumer reads next. It trails `head` by at most a lane's length.
    pub(super) tail: Line<AtomicU32>,
}

#[repr(C)]
pub(super) struct WriterState {
    /// The writer that alone may change this struct and the free bytes.
    pub(super) holder: Holder,
    /// The end of the last committed record.
    pub(super) head: AtomicU32,
    /// A past `tail`, which understates the room. It keeps writers off the consumer's cache line.
    pub(super) cached_tail: AtomicU32,
    /// The ring's geometry, in the first lane only. The header has no room for it on every target.
    pub(super) stamp: SizeStamp<22>,
}

impl Header {
    const_fn! {
        pub(super) fn new() -> Self {
            Self { dropped: Losses::new(), consumer: Holder::new(), first_lane: AtomicU32::new(0) }
        }
    }
}

impl LaneState {
    const_fn! {
        pub(super) fn new() -> Self {
            let writer = WriterState {
                holder: Holder::new(),
                head: AtomicU32::new(0),
                cached_tail: AtomicU32::new(0),
                stamp: SizeStamp::new(),
            };
            Self { writer: Line(writer), tail: Line(AtomicU32::new(0)) }
        }
    }
}

#[cfg(not(loom))]
const _: () = {
    use core::mem::offset_of;

    const LINE: usize = align_of::<Line<u8>>();

    const WORD: usize = size_of::<usize>();
    assert!(size_of::<Line<Header>>() == LINE && size_of::<LaneState>() == 2 * LINE);
    assert!(offset_of!(Header, dropped) == 0 && offset_of!(Header, consumer) == 2 * WORD);
    assert!(offset_of!(Header, first_lane) == 2 * WORD + 4);
    assert!(offset_of!(LaneState, writer) == 0 && offset_of!(LaneState, tail) == LINE);
    assert!(offset_of!(WriterState, holder) == 0 && offset_of!(WriterState, head) == 4);
    assert!(offset_of!(WriterState, cached_tail) == 8 && offset_of!(WriterState, stamp) == 12);
};
