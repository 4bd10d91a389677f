//! Reading records, and taking back the lanes of dead writers.

use core::{fmt, marker::PhantomData, num::NonZeroU32, ptr::NonNull, slice};

use super::{
    RecordRingView,
    layout::{LaneState, PREFIX, WRAP, footprint},
    view::LaneView,
};
use crate::{ClaimError, ring::lanes::max_record_len, sync::Ordering};

impl<'a> RecordRingView<'a> {
    /// Claims the reading end, which fails while another [`Consumer`] exists. One that is never
    /// dropped holds it until it is [taken over](Self::take_over_consumer): writers fill the ring meanwhile,
    /// and count their drops.
    ///
    /// **Handler-safe.**
    ///
    /// # Errors
    ///
    /// [`ClaimError`] while the ring has another consumer.
    pub fn consumer(&self) -> Result<Consumer<'a>, ClaimError> {
        // SAFETY: it claims no proof.
        unsafe { self.take_over_consumer(|_| false) }
    }

    /// Like [`consumer`](Self::consumer), and also takes the end from a holder that `is_gone`. That
    /// gets the id which the holder's [`Owner`](super::Owner) had when it claimed the end.
    ///
    /// No record is lost. The one that the dead consumer was visiting is delivered again.
    ///
    /// **Handler-safe**, if `is_gone` is.
    ///
    /// # Errors
    ///
    /// [`ClaimError`] while the ring has a consumer that is not gone.
    ///
    /// # Safety
    ///
    /// `is_gone` returns true only on proof that the consumer with that id will not run again, such
    /// as the death or exec of its process and of any child that goes on with it. A time-out is no
    /// proof. Several may try at once, and one wins, if none of them has the dead one's id.
    pub unsafe fn take_over_consumer(
        &self,
        is_gone: impl FnOnce(NonZeroU32) -> bool,
    ) -> Result<Consumer<'a>, ClaimError> {
        let end = &self.header.consumer;
        let holder = end.get();
        let holder_id = holder.and_then(|negated| NonZeroU32::new(negated.get().wrapping_neg()));
        let is_ours =
            holder_id.is_none_or(is_gone) && end.take(holder, self.owner.id().wrapping_neg());
        is_ours.then(|| Consumer { ring: *self, cursors: &mut [], damaged: 0 }).ok_or(ClaimError)
    }
}

/// The reading end of a record ring. It never waits for a writer.
pub struct Consumer<'a> {
    pub(super) ring: RecordRingView<'a>,
    /// Private copies of the lanes' tails. Empty where the writers are trusted.
    cursors: &'a mut [u32],
    damaged: u64,
}

impl<'a> Consumer<'a> {
    /// Keeps the read positions in `cursors`, one per lane, where no other process can move them.
    /// Lanes past the end of `cursors` stay as they are.
    ///
    /// **Handler-safe.**
    #[must_use]
    pub fn with_private_cursors(mut self, cursors: &'a mut [u32]) -> Self {
        for (index, (cursor, lane)) in cursors.iter_mut().zip(self.ring.lanes).enumerate() {
            let known = self.cursors.get(index).copied();
            *cursor = known.unwrap_or_else(|| lane.tail.load(Ordering::Relaxed));
        }
        self.cursors = cursors;
        self
    }

    /// Visits each committed record, lane by lane and oldest first, and returns their number. It
    /// reads at most one ring's worth, however fast the writers are. If `visit` panics, its record
    /// is delivered again.
    ///
    /// **Handler-safe**, if `visit` is.
    #[inline]
    pub fn drain(&mut self, mut visit: impl FnMut(Record<'_>)) -> usize {
        let mut records = 0usize;
        for (index, lane) in self.ring.lane_views().enumerate() {
            let head = lane.committed();
            let shared_tail = lane.state.tail.load(Ordering::Relaxed);
            let mut tail = self.cursors.get(index).copied().unwrap_or(shared_tail);
            if tail != shared_tail {
                self.damaged = self.damaged.saturating_add(1);
                self.advance(index, &lane, tail);
            }
            while tail != head {
                if let Some((record, next)) = record_at(&lane, tail, head) {
                    visit(record);
                    records = records.wrapping_add(1);
                    tail = next;
                } else {
                    self.damaged = self.damaged.saturating_add(1);
                    tail = head;
                }
                self.advance(index, &lane, tail);
            }
        }
        self.send_writers_back();
        records
    }

    /// Starts the search for room at the first lane again, which keeps a lone writer's records in
    /// the order of the lanes. Not while the lane that it is in has unread ones.
    #[inline]
    pub(in crate::ring) fn send_writers_back(&self) {
        let hint = &self.ring.header.first_lane;
        let index = hint.load(Ordering::Relaxed) as usize;
        let is_empty = |lane: &LaneState| {
            lane.writer.head.load(Ordering::Relaxed) == lane.tail.load(Ordering::Relaxed)
        };
        if index != 0 && self.ring.lanes.get(index).is_none_or(is_empty) {
            hint.store(0, Ordering::Relaxed);
        }
    }

    #[inline]
    fn advance(&mut self, index: usize, lane: &LaneView<'_>, tail: u32) {
        if let Some(cursor) = self.cursors.get_mut(index) {
            *cursor = tail;
        }
        lane.free_up_to(tail);
    }

    /// The bytes that committed records take up: [`record_size`](super::record_size) each, and what
    /// they skip at a lane's end. Only writers make it grow.
    ///
    /// **Handler-safe.** It looks at each lane.
    pub fn unread_bytes(&self) -> usize {
        self.ring.lane_views().enumerate().fold(0, |sum: usize, (index, lane)| {
            let tail = self.cursors.get(index).copied();
            let tail = tail.unwrap_or_else(|| lane.state.tail.load(Ordering::Relaxed));
            let unread = lane.state.writer.head.load(Ordering::Relaxed).wrapping_sub(tail);
            sum.wrapping_add(unread.min(lane.len) as usize)
        })
    }

    /// How often a lane held something that no writer would write. Its unread records were skipped.
    ///
    /// **Handler-safe.**
    pub fn damaged(&self) -> u64 {
        self.damaged
    }

    /// Frees each lane whose owner `is_gone`, and returns their number. What the owner had
    /// committed stays readable.
    ///
    /// **Handler-safe**, if `is_gone` is.
    ///
    /// # Safety
    ///
    /// `is_gone` returns true only on proof that no writer with that id will run again, such as the
    /// death or exec of its process. A time-out is no proof.
    pub unsafe fn reclaim(&mut self, mut is_gone: impl FnMut(NonZeroU32) -> bool) -> usize {
        self.ring.lanes.iter().filter(|lane| lane.writer.holder.reclaim(&mut is_gone)).count()
    }
}

impl fmt::Debug for Consumer<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Consumer").field(&self.ring).finish()
    }
}

impl Drop for Consumer<'_> {
    fn drop(&mut self) {
        self.ring.header.consumer.give_back();
    }
}

impl LaneView<'_> {
    /// The end of the committed records.
    #[inline]
    pub(super) fn committed(&self) -> u32 {
        // Acquire: pairs with the Release in `Reservation::try_commit`.
        self.state.writer.head.load(Ordering::Acquire)
    }

    #[inline]
    pub(super) fn free_up_to(&self, tail: u32) {
        // Release: pairs with the Acquire in `LaneClaim::reserve`, which then overwrites the bytes.
        self.state.tail.store(tail, Ordering::Release);
    }
}

/// The record at `tail` and the position after it, or `None` if the lane makes no sense there.
#[inline]
fn record_at<'r>(lane: &LaneView<'r>, tail: u32, head: u32) -> Option<(Record<'r>, u32)> {
    // SAFETY: a prefix is aligned and inside the lane. Volatile, so that the value checked is the
    // value used even if another process rewrites it.
    let len_at =
        |position| unsafe { lane.readable(position, PREFIX).cast::<u32>().read_volatile() };
    let before_end = |position| lane.len.wrapping_sub(lane.offset(position));

    let mut position = tail;
    let mut len = len_at(position);
    if len == WRAP {
        position = position.wrapping_add(before_end(position));
        len = len_at(position);
    }
    let size = footprint(len);
    let next = position.wrapping_add(size);
    let unread = head.wrapping_sub(tail);
    let is_sane = len as usize <= max_record_len(lane.len)
        && size <= before_end(position)
        && next.wrapping_sub(tail) <= unread
        && unread <= lane.len;
    is_sane.then(|| {
        // SAFETY: the record's `size` bytes, prefix included, end inside the lane.
        let start = unsafe { lane.readable(position, size).add(PREFIX as usize) };
        (Record { start, len: len as usize, lane: PhantomData }, next)
    })
}

/// A committed record, still in the ring. Its bytes cannot outlive the visit:
///
/// ```compile_fail,E0521
/// let ring = sigring_core::ring::record::RecordRing::<1, 32>::new();
/// let mut kept = Vec::new();
/// ring.consumer().unwrap().drain(|record| kept.push(record.bytes()));
/// ```
pub struct Record<'r> {
    start: NonNull<u8>,
    len: usize,
    lane: PhantomData<&'r [u8]>,
}

impl fmt::Debug for Record<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Record").field("len", &self.len).finish_non_exhaustive()
    }
}

impl<'r> Record<'r> {
    /// The record in place, 8-aligned.
    ///
    /// **Handler-safe.**
    #[inline]
    pub fn bytes(&self) -> &'r [u8] {
        // SAFETY: `record_at` bounded them, and writers keep off until the tail moves past them.
        unsafe { slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }

    /// Copies as much of the record as fits into `buffer`, and returns its whole length. Use this,
    /// and then validate the copy, where another process could rewrite the record.
    ///
    /// **Handler-safe.**
    pub fn copy_to(&self, buffer: &mut [u8]) -> usize {
        let len = self.len.min(buffer.len());
        let (words, rest) = buffer.get_mut(..len).unwrap_or_default().as_chunks_mut::<8>();
        // SAFETY: the record is 8-aligned and padded to whole words, and the callers below stay
        // within it. Volatile, so that each word is read once and no reference to it is formed.
        let word = |index| unsafe { self.start.cast::<u64>().add(index).read_volatile() };
        for (index, target) in words.iter_mut().enumerate() {
            *target = word(index).to_ne_bytes();
        }
        if !rest.is_empty() {
            rest.iter_mut().zip(word(words.len()).to_ne_bytes()).for_each(|(to, from)| *to = from);
        }
        self.len
    }
}
