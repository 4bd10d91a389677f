//! Reading one lane at a time, for the typed ring: its records have one length, and its memory is
//! not shared.

use core::ptr::NonNull;

use super::{
    Consumer,
    layout::{PREFIX, footprint},
    view::LaneView,
};
use crate::sync::Ordering;

/// The records that a lane had committed at one moment. Only the consumer has one, and it reads no
/// older one of the same lane afterwards.
#[derive(Clone, Copy)]
pub(in crate::ring) struct Unread<'a> {
    lane: LaneView<'a>,
    tail: u32,
    head: u32,
}

impl<'a> Consumer<'a> {
    #[inline]
    pub(in crate::ring) fn unread(&self, lane: usize) -> Option<Unread<'a>> {
        let lane = self.ring.lane_view(lane)?;
        Some(Unread { lane, head: lane.committed(), tail: lane.state.tail.load(Ordering::Relaxed) })
    }
}

impl Unread<'_> {
    /// How many records of `len` there are. What the lane's end wastes is less than one.
    #[inline]
    pub(in crate::ring) fn count(&self, len: u32) -> usize {
        self.head.wrapping_sub(self.tail).checked_div(footprint(len)).unwrap_or(0) as usize
    }

    /// Those of the records that lie before the lane's end, or else those from its start. Each then
    /// follows the last directly.
    #[inline(always)]
    pub(in crate::ring) fn adjacent(self, len: u32) -> Self {
        let Self { lane, tail, head } = self;
        let tail = tail.wrapping_add(if tail == head { 0 } else { lane.placement(tail, len).0 });
        let before_end = lane.len.wrapping_sub(lane.offset(tail));
        Self { lane, tail, head: tail.wrapping_add(head.wrapping_sub(tail).min(before_end)) }
    }

    /// The oldest of [`adjacent`](Self::adjacent) records, which is `len` long and 8-aligned, and the
    /// position after it.
    #[inline(always)]
    pub(in crate::ring) fn first(&self, len: u32) -> Option<(NonNull<u8>, u32)> {
        let size = footprint(len);
        (self.head.wrapping_sub(self.tail) >= size).then(|| {
            // SAFETY: its writer placed the record in the same way, in one piece inside the lane.
            let start = unsafe { self.lane.readable(self.tail, size).add(PREFIX as usize) };
            (start, self.tail.wrapping_add(size))
        })
    }

    /// Gives the bytes before `next`, a position from [`first`](Self::first), back to the writers.
    #[inline(always)]
    pub(in crate::ring) fn free_up_to(&mut self, next: u32) {
        self.tail = next;
        self.lane.free_up_to(next);
    }
}
