//! Claiming a lane and finding room in it.

use core::fmt;

use super::{
    PushError, RecordRingView, Reservation, layout::footprint, reservation::LaneClaim,
    view::LaneView,
};
use crate::{ring::lanes::max_record_len, sync::Ordering};

/// A ring of up to this many lanes is searched from its first, which is as quick as any hint.
const FEW_LANES: usize = 4;

impl<'a> RecordRingView<'a> {
    /// Copies a record into the first free lane that has room. In a ring of more than four lanes,
    /// the search starts past those that have filled up since it was drained, and goes round.
    ///
    /// **Handler-safe.** It makes one pass over the lanes, and claims none that it sees is full.
    ///
    /// # Errors
    ///
    /// The [`PushError`] says why the record was refused, which is counted as dropped.
    #[inline]
    pub fn push(&self, record: &[u8]) -> Result<(), PushError> {
        match self.reserve_at_once(record.len()) {
            Some(reservation) => reservation.commit_copy(record),
            None => self.search(record.len())?.commit_copy(record),
        }
    }

    /// Reserves `len` bytes in the lane that [`push`](Self::push) would take, and holds that lane
    /// until the reservation ends.
    ///
    /// **Handler-safe.** It makes one pass over the lanes, and claims none that it sees is full.
    ///
    /// # Errors
    ///
    /// The [`PushError`] says why the record was refused, which is counted as dropped.
    #[inline]
    pub fn reserve(&self, len: usize) -> Result<Reservation<'a>, PushError> {
        self.reserve_at_once(len).map_or_else(|| self.search(len), Ok)
    }

    /// Claims a lane to keep, or `None` if all are held. Its records stay in order, and cost no
    /// compare-and-swap.
    ///
    /// **Handler-safe.** It tries each lane once.
    pub fn lane(&self) -> Option<Lane<'a>> {
        let mut free = self.lane_views().filter(|lane| lane.is_free());
        free.find_map(|lane| self.claim(lane)).map(Lane)
    }

    /// Like [`lane`](Self::lane), and tries the free lane with the most room first. Of equal ones that
    /// is the last, since pushes start at the first.
    pub(in crate::ring) fn emptiest_lane(&self) -> Option<Lane<'a>> {
        let lanes = (0..self.lanes.len()).rev().filter_map(|index| self.lane_view(index));
        let emptiest = lanes.filter(LaneView::is_free).min_by_key(|LaneView { state, .. }| {
            state
                .writer
                .head
                .load(Ordering::Relaxed)
                .wrapping_sub(state.tail.load(Ordering::Relaxed))
        });
        emptiest.and_then(|lane| self.claim(lane)).map(Lane).or_else(|| self.lane())
    }

    #[inline]
    pub(in crate::ring) fn has_in_first_lane(&self, record: &Reservation<'_>) -> bool {
        core::ptr::eq(record.claim.lane.state, self.lanes.as_ptr())
    }

    #[inline]
    fn first_lane(&self) -> usize {
        let has_hint = self.lanes.len() > FEW_LANES;
        if has_hint { self.header.first_lane.load(Ordering::Relaxed) as usize } else { 0 }
    }

    /// The usual case: the first lane to try is free, and far from full.
    #[inline(always)]
    pub(in crate::ring) fn reserve_at_once(&self, len: usize) -> Option<Reservation<'a>> {
        let lane = self.lane_view(self.first_lane())?;
        let is_easy =
            len <= self.max_record_len() && lane.is_free() && lane.has_ample_room(len as u32);
        is_easy.then(|| self.reserve_in(lane, len as u32).ok())?
    }

    /// Takes the view by value, so that the usual case can keep it in registers.
    #[inline(never)]
    pub(in crate::ring) fn search(self, len: usize) -> Result<Reservation<'a>, PushError> {
        if len > self.max_record_len() {
            return Err(PushError::TooLong.counted_in(&self.header.dropped));
        }
        let (lanes, mut error) = (self.lanes.len(), PushError::Busy);
        let first = self.first_lane().min(lanes);
        for index in (first..lanes).chain(0..first) {
            let Some(lane) = self.lane_view(index).filter(LaneView::is_free) else { continue };
            if lane.is_surely_full(len as u32) {
                error = PushError::Full;
                continue;
            }
            match self.reserve_in(lane, len as u32) {
                Ok(reservation) => {
                    // Not past lanes that were only busy, or writers would fight over the hint.
                    if lanes > FEW_LANES && error == PushError::Full {
                        self.header.first_lane.store(index as u32, Ordering::Relaxed);
                    }
                    return Ok(reservation);
                }
                Err(PushError::Full) => error = PushError::Full,
                Err(_) => {}
            }
        }
        Err(error.counted_in(&self.header.dropped))
    }

    #[inline(always)]
    fn reserve_in(&self, lane: LaneView<'a>, len: u32) -> Result<Reservation<'a>, PushError> {
        let claim = self.claim(lane).ok_or(PushError::Busy)?;
        claim.reserve(len, true).ok_or_else(|| {
            claim.release();
            PushError::Full
        })
    }

    #[inline]
    fn claim(&self, lane: LaneView<'a>) -> Option<LaneClaim<'a>> {
        let epoch = self.owner.claim(&lane.state.writer.holder)?;
        Some(LaneClaim { lane, header: self.header, epoch })
    }
}

impl LaneView<'_> {
    #[inline]
    fn is_free(&self) -> bool {
        self.state.writer.holder.get().is_none()
    }

    /// For a record of `len` at `head`: the bytes that it skips to stay in one piece, and the most
    /// that may be unread. `len` is at most `max_record_len`, so both leave room for it.
    #[inline]
    pub(super) fn placement(&self, head: u32, len: u32) -> (u32, u32) {
        let size = footprint(len);
        let before_end = self.len.wrapping_sub(self.offset(head));
        let skipped = if size > before_end { before_end } else { 0 };
        (skipped, self.len.wrapping_sub(skipped).wrapping_sub(size))
    }

    /// Room for the record twice, and so for what it may skip, as far as the writers know.
    #[inline]
    fn has_ample_room(&self, len: u32) -> bool {
        let writer = &self.state.writer;
        let head = writer.head.load(Ordering::Relaxed);
        let used = head.wrapping_sub(writer.cached_tail.load(Ordering::Relaxed));
        used <= self.len.wrapping_sub(footprint(len).wrapping_mul(2))
    }

    /// Asked without a claim, so a cursor may move on meanwhile. A tail that has passed the head
    /// that was read gives no answer.
    #[inline]
    fn is_surely_full(&self, len: u32) -> bool {
        let head = self.state.writer.head.load(Ordering::Relaxed);
        let (_, max_used) = self.placement(head, len);
        head.wrapping_sub(self.state.writer.cached_tail.load(Ordering::Relaxed)) > max_used && {
            let used = head.wrapping_sub(self.state.tail.load(Ordering::Relaxed));
            used > max_used && used <= self.len
        }
    }
}

/// A lane that one writer keeps until it drops this. It has one reservation at a time:
///
/// ```compile_fail,E0499
/// let ring = sigring_core::ring::record::RecordRing::<1, 64>::new();
/// let mut lane = ring.lane().unwrap();
/// let both = (lane.reserve(8), lane.reserve(8));
/// ```
pub struct Lane<'a>(LaneClaim<'a>);

impl Lane<'_> {
    /// Copies a record into the lane.
    ///
    /// **Handler-safe.**
    ///
    /// # Errors
    ///
    /// The [`PushError`] says why the record was refused, which is counted as dropped.
    #[inline]
    pub fn push(&mut self, record: &[u8]) -> Result<(), PushError> {
        self.reserve(record.len())?.commit_copy(record)
    }

    /// Reserves `len` bytes in the lane.
    ///
    /// **Handler-safe.**
    ///
    /// # Errors
    ///
    /// The [`PushError`] says why the record was refused, which is counted as dropped.
    #[inline]
    pub fn reserve(&mut self, len: usize) -> Result<Reservation<'_>, PushError> {
        let error = if len > max_record_len(self.0.lane.len) {
            PushError::TooLong
        } else if !self.0.epoch.is_current() {
            PushError::Disowned
        } else if let Some(reservation) = self.0.reserve(len as u32, false) {
            return Ok(reservation);
        } else {
            PushError::Full
        };
        Err(error.counted_in(&self.0.header.dropped))
    }
}

impl fmt::Debug for Lane<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lane").field("owner", &self.0.epoch.id).finish_non_exhaustive()
    }
}

impl Drop for Lane<'_> {
    fn drop(&mut self) {
        self.0.release();
    }
}
