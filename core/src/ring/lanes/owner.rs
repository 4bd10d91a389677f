//! The name under which a writer holds lanes.

use core::num::NonZeroU32;

// Not the loom seam: an owner lives in a `static`, and orders nothing.
use portable_atomic::{AtomicU32, Ordering};

use super::Holder;

/// The id that a writer leaves on the lanes that it claims, such as its process id, so that the
/// consumer can tell whose they are.
#[derive(Debug)]
pub struct Owner {
    id: AtomicU32,
    /// Counts the changes of `id`, which may come round again.
    changes: AtomicU32,
}

/// The owner of a view that was given none.
pub(in crate::ring) static ANONYMOUS: Owner = Owner::new(NonZeroU32::MAX);

impl Owner {
    /// An owner with this id. Writers that were given no owner use `u32::MAX`.
    ///
    /// **Handler-safe.**
    pub const fn new(id: NonZeroU32) -> Self {
        Self { id: AtomicU32::new(id.get()), changes: AtomicU32::new(0) }
    }

    /// Takes a new id, and with it gives up every lane and reservation held under the old one
    /// without touching them. That is for good, even if the old id is set again. A forked child
    /// calls this first, so that it owns none of its parent's lanes.
    ///
    /// It cannot take back a slice or pointer that a reservation has already handed out, nor stop
    /// a push that is under way, so a child must not go on with either.
    ///
    /// **Handler-safe.**
    pub fn set(&self, id: NonZeroU32) {
        if self.id() != id.get() {
            self.changes.fetch_add(1, Ordering::Relaxed);
            self.id.store(id.get(), Ordering::Relaxed);
        }
    }

    #[inline]
    pub(in crate::ring) fn id(&self) -> u32 {
        self.id.load(Ordering::Relaxed)
    }

    /// Takes a lane, if it is free.
    #[inline]
    pub(in crate::ring) fn claim(&self, lane: &Holder) -> Option<OwnerEpoch<'_>> {
        // The id first, so that a `set` in between leaves the lane under the old one.
        let (id, changes) = (self.id(), self.changes.load(Ordering::Relaxed));
        lane.take(None, id).then_some(OwnerEpoch { owner: self, id, changes })
    }
}

/// An owner as it was when it claimed a lane.
#[derive(Clone, Copy)]
pub(in crate::ring) struct OwnerEpoch<'a> {
    owner: &'a Owner,
    pub(in crate::ring) id: u32,
    changes: u32,
}

impl OwnerEpoch<'_> {
    #[inline]
    pub(in crate::ring) fn is_current(&self) -> bool {
        self.owner.id() == self.id && self.owner.changes.load(Ordering::Relaxed) == self.changes
    }

    /// Gives back the lane, unless it is somebody else's by now.
    #[inline]
    pub(in crate::ring) fn release(&self, lane: &Holder) {
        if self.is_current() {
            lane.give_back();
        }
    }
}
