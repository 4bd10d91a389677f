//! A record that is being filled.

use core::{
    fmt,
    mem::ManuallyDrop,
    ops::{Deref, DerefMut},
    ptr::NonNull,
    slice,
};

use super::{
    PushError,
    layout::{Header, PREFIX, WRAP, footprint},
    view::LaneView,
};
use crate::{ring::lanes::OwnerEpoch, seldom, sync::Ordering};

/// The right to write to a lane. `Lane` and `Reservation` see to it that one copy is in use.
#[derive(Clone, Copy)]
pub(super) struct LaneClaim<'a> {
    pub(super) lane: LaneView<'a>,
    pub(super) header: &'a Header,
    pub(super) epoch: OwnerEpoch<'a>,
}

impl<'a> LaneClaim<'a> {
    #[inline]
    pub(super) fn reserve(self, len: u32, ends_claim: bool) -> Option<Reservation<'a>> {
        let Self { lane, .. } = self;
        let writer = &lane.state.writer;
        let head = writer.head.load(Ordering::Relaxed);
        let (skipped, max_used) = lane.placement(head, len);

        if head.wrapping_sub(writer.cached_tail.load(Ordering::Relaxed)) > max_used {
            // Acquire: pairs with the Release in `LaneView::free_up_to`, after its last read.
            let tail = lane.state.tail.load(Ordering::Acquire);
            writer.cached_tail.store(tail, Ordering::Relaxed);
            if head.wrapping_sub(tail) > max_used {
                return None;
            }
        }
        // A branch, so that the next record's position does not wait for this one's placement.
        let mut position = head;
        if skipped != 0 {
            seldom();
            // SAFETY: the prefix at `head` is aligned, and free as checked above.
            unsafe { lane.writable(head, PREFIX).cast().write(WRAP) };
            position = head.wrapping_add(skipped);
        }
        let prefix = lane.writable(position, footprint(len));
        Some(Reservation { claim: self, ends_claim, prefix, position, len })
    }

    #[inline]
    pub(super) fn release(&self) {
        self.epoch.release(&self.lane.state.writer.holder);
    }
}

/// A record's bytes, to fill in place. They are 8-aligned, and start out as whatever the lane held
/// before. Dropping this without a [`commit`](Self::commit) counts the record as dropped.
///
/// After an [`Owner::set`](super::Owner::set) the record is the old id's, such as a forked child's
/// parent's. This then derefs to an empty slice, and dropping it counts nothing.
#[must_use = "the record is dropped unless it is committed"]
pub struct Reservation<'a> {
    pub(super) claim: LaneClaim<'a>,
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

    /// Hands the record to the consumer. After an [`Owner::set`](super::Owner::set) it is counted
    /// as dropped instead.
    ///
    /// **Handler-safe.**
    #[inline]
    pub fn commit(self) {
        let _ = self.try_commit();
    }

    #[inline]
    fn try_commit(self) -> Result<(), PushError> {
        let this = ManuallyDrop::new(self);
        if !this.claim.epoch.is_current() {
            return Err(PushError::Disowned.counted_in(&this.claim.header.dropped));
        }
        // SAFETY: the prefix is aligned, and the first of the bytes reserved.
        unsafe { this.prefix.cast().write(this.len) };
        let head = this.position.wrapping_add(footprint(this.len));
        // Release: pairs with the Acquire in `LaneView::committed`, publishing the record.
        this.claim.lane.state.writer.head.store(head, Ordering::Release);
        this.end();
        Ok(())
    }

    #[inline]
    pub(super) fn commit_copy(self, record: &[u8]) -> Result<(), PushError> {
        let len = record.len().min(self.len as usize);
        // SAFETY: both hold `len` bytes, and the reserved ones are borrowed by nobody else.
        unsafe { self.start().copy_from_nonoverlapping(NonNull::from(record).cast(), len) };
        self.try_commit()
    }

    #[inline]
    pub(in crate::ring) fn start(&self) -> NonNull<u8> {
        // SAFETY: the reserved bytes include the prefix.
        unsafe { self.prefix.add(PREFIX as usize) }
    }

    /// How many of the reserved bytes are still ours.
    #[inline]
    fn own_len(&self) -> usize {
        if self.claim.epoch.is_current() { self.len as usize } else { 0 }
    }

    /// The caller has just seen that the lane is still ours.
    #[inline]
    fn end(&self) {
        if self.ends_claim {
            self.claim.lane.state.writer.holder.give_back();
        }
    }
}

impl Deref for Reservation<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        // SAFETY: as in `deref_mut`.
        unsafe { slice::from_raw_parts(self.start().as_ptr(), self.own_len()) }
    }
}

impl DerefMut for Reservation<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: `LaneClaim::reserve` found these bytes free, in one piece, in a lane that is ours.
        unsafe { slice::from_raw_parts_mut(self.start().as_ptr(), self.own_len()) }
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
        if self.claim.epoch.is_current() {
            self.claim.header.dropped.add(1);
            self.end();
        }
    }
}
