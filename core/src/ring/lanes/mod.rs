//! What the record ring and the flight recorder share: a pool of lanes, each with one writer.

mod holder;
mod line;
mod owner;

use core::{alloc::Layout, fmt};

pub use owner::Owner;
pub(super) use {
    holder::Holder,
    line::Line,
    owner::{ANONYMOUS, OwnerEpoch},
};

use crate::{MemoryError, sync::Losses};

/// Records are padded to this many bytes, and each takes as many again for its length.
pub(super) const UNIT: u32 = 8;

/// The bytes that a record of `len` takes in its lane: 8 more, rounded up to 8. That is what a record
/// ring's `unread_bytes` counts, and so the amount to tell a [wake-up](super::wakeup) of.
///
/// **Handler-safe.**
#[inline]
pub const fn record_size(len: usize) -> usize {
    len.saturating_add(2 * UNIT as usize - 1) & !(UNIT as usize - 1)
}

/// The longest record in a lane of `lane_bytes`.
#[inline]
pub(super) fn max_record_len(lane_bytes: u32) -> usize {
    (lane_bytes / 2).wrapping_sub(UNIT) as usize
}

/// How many lanes there are, and how long each is.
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

    /// The layout of a header, each lane's state and each lane's data, and the last two's offsets.
    pub(super) fn parts<Header, State>(self) -> Result<(Layout, usize, usize), MemoryError> {
        let parts = || {
            let states = Layout::array::<State>(self.lanes).ok()?;
            let data = self.lanes.checked_mul(self.lane_bytes)?;
            let data = Layout::from_size_align(data, UNIT as usize).ok()?;
            let (layout, states) = Layout::new::<Line<Header>>().extend(states).ok()?;
            let (layout, data) = layout.extend(data).ok()?;
            Some((layout.pad_to_align(), states, data))
        };
        self.is_valid().then(parts).flatten().ok_or(MemoryError::BadCapacity)
    }
}

/// Why a record was refused. Each refusal is counted in `dropped`, except while a flight recorder
/// holds garbage.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PushError {
    /// The record is longer than `max_record_len`.
    TooLong,
    /// No lane that this writer could use had room. A flight recorder never says this.
    Full,
    /// Other writers held every lane.
    Busy,
    /// The lane was claimed before [`Owner::set`], so it is somebody else's.
    Disowned,
    /// The memory holds a flight recorder of another geometry, or garbage that `recover` has yet to
    /// clear. A record ring never says this.
    WrongGeometry,
}

impl PushError {
    #[cold]
    pub(super) fn counted_in(self, dropped: &Losses) -> Self {
        dropped.add(1);
        self
    }
}

impl fmt::Display for PushError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::TooLong => "the record is longer than this ring takes",
            Self::Full => "the ring is full",
            Self::Busy => "other writers hold every lane",
            Self::Disowned => "the lane belongs to another owner",
            Self::WrongGeometry => "the memory holds no recorder of this geometry",
        })
    }
}

impl core::error::Error for PushError {}
