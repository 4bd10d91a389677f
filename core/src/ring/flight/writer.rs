//! Claiming a lane and writing a record over its oldest.

use core::fmt;

use super::{
    FlightRecorderView, PushError,
    layout::{CELL, COUNT_SHIFT, ERA, LaneState, Trailer, whole_count},
    view::LaneView,
};
use crate::{
    ring::lanes::OwnerEpoch,
    sync::{Ordering, fence},
};

impl<'a> FlightRecorderView<'a> {
    /// Copies a record into the first free lane, over that lane's oldest records. It takes 8 bytes
    /// more than its length, rounded up to 8.
    ///
    /// **Handler-safe.** It tries each lane at most once.
    ///
    /// # Errors
    ///
    /// The [`PushError`] says why the record was refused, which is counted as dropped.
    #[inline]
    pub fn push(&self, record: &[u8]) -> Result<(), PushError> {
        if !self.may_write() {
            return Err(self.refuse(PushError::WrongGeometry));
        }
        if record.len() > self.max_record_len() {
            return Err(self.refuse(PushError::TooLong));
        }
        let (lane, epoch) = self.claim().ok_or_else(|| self.refuse(PushError::Busy))?;
        self.write(lane, record);
        epoch.release(&lane.state.holder);
        Ok(())
    }

    /// Claims a lane to keep, or `None` if all are held or the geometry is wrong. Its records stay
    /// in order, cost no compare-and-swap, and are overwritten by no other writer meanwhile.
    ///
    /// **Handler-safe.** It tries each lane at most once.
    pub fn lane(&self) -> Option<Lane<'a>> {
        let (lane, epoch) = self.may_write().then(|| self.claim())??;
        Some(Lane { recorder: *self, lane, epoch })
    }

    /// Each writer asks before it touches a lane, so whoever sees a record sees the stamp.
    #[inline]
    fn may_write(&self) -> bool {
        self.is_stamped() || self.header.stamp(self.geometry())
    }

    #[inline]
    fn claim(&self) -> Option<(LaneView<'a>, OwnerEpoch<'a>)> {
        let mut free = self.lane_views().filter(|lane| lane.state.holder.get().is_none());
        free.find_map(|lane| Some((lane, self.owner.claim(&lane.state.holder)?)))
    }

    #[cold]
    fn refuse(self, error: PushError) -> PushError {
        error.counted_in(&self.header.dropped)
    }

    /// The caller holds `lane`, and `record` is at most `max_record_len` long.
    #[inline(always)]
    fn write(&self, lane: LaneView<'_>, record: &[u8]) {
        let state = lane.state;
        let head = state.head.load(Ordering::Relaxed);
        let trailer_at = head.wrapping_add(record.len().div_ceil(CELL) as u32);
        let end = trailer_at.wrapping_add(1);
        // An abandoned push may have got further than this one will.
        let frontier = state.frontier.load(Ordering::Relaxed);
        if end.wrapping_sub(frontier).cast_signed() > 0 {
            if trailer_at ^ frontier.wrapping_sub(1) >= ERA {
                begin_era(state);
            }
            // Release: pairs with the load in `LaneView::copy`, which then sees the era and head.
            state.frontier.store(end, Ordering::Release);
        }
        // Pairs with the fence in `LaneView::copy`: whoever sees a new cell sees the frontier.
        fence(Ordering::Release);

        // The trailer is right even where the last push was abandoned just before its count.
        let earlier = lane.trailer_before(head).count;
        state.count.store(earlier, Ordering::Relaxed);
        let trailer = Trailer { len: record.len() as u32, count: earlier.wrapping_add(1) };
        lane.store(head, record);
        lane.cell(trailer_at).store(trailer.to_bytes());
        // Release, twice: each pairs with its load in `LaneView::copy`.
        state.head.store(end, Ordering::Release);
        state.count.store(trailer.count, Ordering::Release);
    }
}

/// A lane's first push begins one too.
#[cold]
fn begin_era(state: &LaneState) {
    let high = state.count_high.load(Ordering::Relaxed);
    let count = whole_count(high, state.count.load(Ordering::Relaxed));
    // Release: pairs with the load in `LaneView::copy`, which then sees no lower count.
    state.count_high.store((count >> COUNT_SHIFT) as u32, Ordering::Release);
    state.eras.store(state.eras.load(Ordering::Relaxed).wrapping_add(1), Ordering::Relaxed);
}

/// A lane that one writer keeps until it drops this, which is **handler-safe**.
pub struct Lane<'a> {
    recorder: FlightRecorderView<'a>,
    lane: LaneView<'a>,
    epoch: OwnerEpoch<'a>,
}

impl Lane<'_> {
    /// Copies a record into the lane, over its oldest.
    ///
    /// **Handler-safe.**
    ///
    /// # Errors
    ///
    /// The [`PushError`] says why the record was refused, which is counted as dropped.
    #[inline]
    pub fn push(&mut self, record: &[u8]) -> Result<(), PushError> {
        if record.len() > self.recorder.max_record_len() {
            Err(self.recorder.refuse(PushError::TooLong))
        } else if !self.epoch.is_current() {
            Err(self.recorder.refuse(PushError::Disowned))
        } else {
            self.recorder.write(self.lane, record);
            Ok(())
        }
    }
}

impl fmt::Debug for Lane<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lane").field("owner", &self.epoch.id).finish_non_exhaustive()
    }
}

impl Drop for Lane<'_> {
    fn drop(&mut self) {
        self.epoch.release(&self.lane.state.holder);
    }
}
