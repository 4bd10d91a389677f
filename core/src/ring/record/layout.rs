//! The ring's bytes: a header, each lane's state, then each lane's data. All-zero is empty.

use core::alloc::Layout;

use crossbeam_utils::CachePadded;

use crate::{
    MemoryError,
    sync::{AtomicU32, Claim, Losses, const_fn},
};

/// A record starts with its length as a `u32`, padded so that its bytes are 8-aligned.
pub(super) const PREFIX: u32 = 8;
/// In place of a length: the record did not fit here, and starts at the lane's beginning.
pub(super) const WRAP: u32 = u32::MAX;
/// In `WriterState::owner`: nobody.
pub(super) const FREE: u32 = 0;

/// The bytes that a record of `len` takes in its lane.
#[inline]
pub(super) const fn footprint(len: u32) -> u32 {
    len.wrapping_add(2 * PREFIX - 1) & !(PREFIX - 1)
}

/// How many lanes a ring has, and how long each is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Geometry {
    /// How many writers can be active at once, nested handlers included: 1 to 65,536.
    pub lanes: usize,
    /// A power of two from 32 to 2<sup>30</sup>.
    pub lane_bytes: usize,
}

impl Geometry {
    pub(super) const fn is_valid(self) -> bool {
        matches!(self.lanes, 1..=0x1_0000)
            && matches!(self.lane_bytes as u64, 32..=0x4000_0000)
            && self.lane_bytes.is_power_of_two()
    }

    /// The whole ring's layout, and the offsets of the lanes' states and data.
    pub(super) fn parts(self) -> Result<(Layout, usize, usize), MemoryError> {
        let parts = || {
            let states = Layout::array::<LaneState>(self.lanes).ok()?;
            let data = self.lanes.checked_mul(self.lane_bytes)?;
            let data = Layout::from_size_align(data, PREFIX as usize).ok()?;
            let (layout, states) = Layout::new::<CachePadded<Header>>().extend(states).ok()?;
            let (layout, data) = layout.extend(data).ok()?;
            Some((layout.pad_to_align(), states, data))
        };
        self.is_valid().then(parts).flatten().ok_or(MemoryError::BadCapacity)
    }
}

#[repr(C)]
pub(super) struct Header {
    pub(super) dropped: Losses,
    pub(super) consumer: Claim,
}

/// Positions count bytes, run freely through all of `u32`, and are multiples of 8.
#[repr(C)]
pub(super) struct LaneState {
    pub(super) writer: CachePadded<WriterState>,
    /// Where the consumer reads next. It trails `head` by at most a lane's length.
    pub(super) tail: CachePadded<AtomicU32>,
}

#[repr(C)]
pub(super) struct WriterState {
    /// [`FREE`], or the id of the writer that alone may change this struct and the free bytes.
    pub(super) owner: AtomicU32,
    /// The end of the last committed record.
    pub(super) head: AtomicU32,
    /// A past `tail`, which understates the room. It keeps writers off the consumer's cache line.
    pub(super) cached_tail: AtomicU32,
}

impl Header {
    const_fn! {
        pub(super) fn new() -> Self {
            Self { dropped: Losses::new(), consumer: Claim::new() }
        }
    }
}

impl LaneState {
    const_fn! {
        pub(super) fn new() -> Self {
            let writer = WriterState {
                owner: AtomicU32::new(FREE),
                head: AtomicU32::new(0),
                cached_tail: AtomicU32::new(0),
            };
            Self { writer: CachePadded::new(writer), tail: CachePadded::new(AtomicU32::new(0)) }
        }
    }
}

#[cfg(not(loom))]
static_assertions::assert_eq_size!(LaneState, [CachePadded<WriterState>; 2]);
