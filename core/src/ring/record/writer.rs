//! Claiming a lane and writing records into it.

use core::{
    fmt,
    mem::ManuallyDrop,
    ops::{Deref, DerefMut},
    ptr::NonNull,
    slice,
};

use super::{
    Owner, RecordRingView,
    layout::{FREE, Header, PREFIX, WRAP, footprint},
    view::{LaneView, max_record_len},
};
use crate::sync::Ordering;

/// Why a record was refused. Each refusal is counted in [`RecordRingView::dropped`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PushError {
    /// The record is longer than [`RecordRingView::max_record_len`].
    TooLong,
    /// No lane that this writer could use had room.
    Full,
    /// Other writers held every lane.
    Busy,
    /// The lane was claimed before [`Owner::set`], so it is somebody else's.
    Disowned,
}

impl fmt::Display for PushError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::TooLong => "the record is longer than this ring takes",
            Self::Full => "the ring is full",
            Self::Busy => "other writers hold every lane",
            Self::Disowned => "the lane belongs to another owner",
        })
    }
}

impl core::error::Error for PushError {}

impl<'a> RecordRingView<'a> {
    /// Copies a record into the first free lane that has room.
    ///
    /// **Handler-safe.** It tries each lane once.
    #[inline]
    pub fn push(&self, record: &[u8]) -> Result<(), PushError> {
        self.reserve(record.len())?.commit_copy(record)
    }

    /// Reserves `len` bytes in the first free lane that has room, and holds that lane until the
    /// reservation ends.
    ///
    /// **Handler-safe.** It tries each lane once.
    #[inline]
    pub fn reserve(&self, len: usize) -> Result<Reservation<'a>, PushError> {
        if len > self.max_record_len() {
            return Err(refuse(self.header, PushError::TooLong));
        }
        let mut error = PushError::Busy;
        for claim in self.claims() {
            if let Some(reservation) = claim.reserve(len as u32, true) {
                return Ok(reservation);
            }
            claim.release();
            error = PushError::Full;
        }
        Err(refuse(self.header, error))
    }

    /// Claims a lane to keep, or `None` if all are held. Its records stay in order, and cost no
    /// compare-and-swap.
    ///
    /// **Handler-safe.** It tries each lane once.
    pub fn lane(&self) -> Option<Lane<'a>> {
        self.claims().next().map(Lane)
    }

    /// Claims each free lane as the iterator reaches it.
    #[inline]
    fn claims(&self) -> impl Iterator<Item = LaneClaim<'a>> + use<'a> {
        let Self { header, owner, .. } = *self;
        self.lane_views().filter_map(move |lane| {
            // Read for each lane, or an `Owner::set` on the way would strand all that follow.
            let id = owner.id();
            let holder = &lane.state.writer.owner;
            // Acquire: pairs with the Release in `LaneClaim::release` and `Consumer::reclaim`.
            let claimed = holder.load(Ordering::Relaxed) == FREE
                && holder.compare_exchange(FREE, id, Ordering::Acquire, Ordering::Relaxed).is_ok();
            claimed.then_some(LaneClaim { lane, header, owner, id })
        })
    }
}

#[cold]
fn refuse(header: &Header, error: PushError) -> PushError {
    header.dropped.add(1);
    error
}

/// The right to write to a lane. `Lane` and `Reservation` see to it that one copy is in use.
#[derive(Clone, Copy)]
struct LaneClaim<'a> {
    lane: LaneView<'a>,
    header: &'a Header,
    owner: &'a Owner,
    id: u32,
}

impl<'a> LaneClaim<'a> {
    #[inline]
    fn is_ours(&self) -> bool {
        self.owner.id() == self.id
    }

    /// `len` is at most `max_record_len`, so a record that does not fit before the lane's end fits
    /// at its beginning.
    #[inline]
    fn reserve(self, len: u32, ends_claim: bool) -> Option<Reservation<'a>> {
        let Self { lane, .. } = self;
        let writer = &lane.state.writer;
        let head = writer.head.load(Ordering::Relaxed);
        let size = footprint(len);
        let before_end = lane.len.wrapping_sub(lane.offset(head));
        let skipped = if size > before_end { before_end } else { 0 };
        let most_used = lane.len.wrapping_sub(skipped).checked_sub(size)?;

        if head.wrapping_sub(writer.cached_tail.load(Ordering::Relaxed)) > most_used {
            // Acquire: pairs with the Release in `Consumer::advance`, after its last read.
            let tail = lane.state.tail.load(Ordering::Acquire);
            writer.cached_tail.store(tail, Ordering::Relaxed);
            if head.wrapping_sub(tail) > most_used {
                return None;
            }
        }
        if skipped != 0 {
            // SAFETY: the prefix at `head` is aligned, and free as checked above.
            unsafe { lane.writable(head, PREFIX).cast().write(WRAP) };
        }
        let position = head.wrapping_add(skipped);
        let prefix = lane.writable(position, size);
        Some(Reservation { claim: self, ends_claim, prefix, position, len })
    }

    #[inline]
    fn release(&self) {
        if self.is_ours() {
            // Release: pairs with the Acquire in `claims`, handing over the cursors and free bytes.
            self.lane.state.writer.owner.store(FREE, Ordering::Release);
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
    #[inline]
    pub fn push(&mut self, record: &[u8]) -> Result<(), PushError> {
        self.reserve(record.len())?.commit_copy(record)
    }

    /// Reserves `len` bytes in the lane.
    ///
    /// **Handler-safe.**
    #[inline]
    pub fn reserve(&mut self, len: usize) -> Result<Reservation<'_>, PushError> {
        let error = if len > max_record_len(self.0.lane.len) {
            PushError::TooLong
        } else if !self.0.is_ours() {
            PushError::Disowned
        } else if let Some(reservation) = self.0.reserve(len as u32, false) {
            return Ok(reservation);
        } else {
            PushError::Full
        };
        Err(refuse(self.0.header, error))
    }
}

impl fmt::Debug for Lane<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lane").field("owner", &self.0.id).finish_non_exhaustive()
    }
}

impl Drop for Lane<'_> {
    fn drop(&mut self) {
        self.0.release();
    }
}

/// A record's bytes, to fill in place. They are 8-aligned, and start out as whatever the lane held
/// before. Dropping this without a [`commit`](Self::commit) counts the record as dropped.
#[must_use = "the record is dropped unless it is committed"]
pub struct Reservation<'a> {
    claim: LaneClaim<'a>,
    /// Whether the lane was claimed for this record alone.
    ends_claim: bool,
    prefix: NonNull<u8>,
    position: u32,
    len: u32,
}

impl Reservation<'_> {
    /// Shortens the record to `len`, if it is longer.
    ///
    /// **Handler-safe.**
    #[inline]
    pub fn truncate(&mut self, len: usize) {
        self.len = len.min(self.len as usize) as u32;
    }

    /// Hands the record to the consumer. After an [`Owner::set`] it is counted as dropped instead.
    ///
    /// **Handler-safe.**
    #[inline]
    pub fn commit(self) {
        let _ = self.try_commit();
    }

    #[inline]
    fn try_commit(self) -> Result<(), PushError> {
        if !self.claim.is_ours() {
            return Err(PushError::Disowned);
        }
        let this = ManuallyDrop::new(self);
        // SAFETY: the prefix is aligned, and the first of the bytes reserved.
        unsafe { this.prefix.cast().write(this.len) };
        let head = this.position.wrapping_add(footprint(this.len));
        // Release: pairs with the Acquire in `Consumer::drain`, publishing the record.
        this.claim.lane.state.writer.head.store(head, Ordering::Release);
        this.end();
        Ok(())
    }

    #[inline]
    fn commit_copy(self, record: &[u8]) -> Result<(), PushError> {
        let len = record.len().min(self.len as usize);
        // SAFETY: both hold `len` bytes, and the reserved ones are borrowed by nobody else.
        unsafe { self.start().copy_from_nonoverlapping(NonNull::from(record).cast(), len) };
        self.try_commit()
    }

    #[inline]
    fn start(&self) -> NonNull<u8> {
        // SAFETY: the reserved bytes include the prefix.
        unsafe { self.prefix.add(PREFIX as usize) }
    }

    #[inline]
    fn end(&self) {
        if self.ends_claim {
            self.claim.release();
        }
    }
}

impl Deref for Reservation<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        // SAFETY: as in `deref_mut`.
        unsafe { slice::from_raw_parts(self.start().as_ptr(), self.len as usize) }
    }
}

impl DerefMut for Reservation<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: `LaneClaim::reserve` found these bytes free, in one piece, in a lane that is ours.
        unsafe { slice::from_raw_parts_mut(self.start().as_ptr(), self.len as usize) }
    }
}

impl fmt::Debug for Reservation<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reservation").field("len", &self.len).finish_non_exhaustive()
    }
}

impl Drop for Reservation<'_> {
    #[inline]
    fn drop(&mut self) {
        self.claim.header.dropped.add(1);
        self.end();
    }
}
