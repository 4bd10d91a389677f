//! The name under which a writer holds lanes.

use core::num::NonZeroU32;

// Not the loom seam: an owner lives in a `static`, and orders nothing.
use portable_atomic::{AtomicU32, Ordering};

/// The id that a writer leaves on the lanes that it claims, such as its process id, so that the
/// consumer can tell whose they are.
#[derive(Debug)]
pub struct Owner(AtomicU32);

/// The owner of a view that was given none.
pub(super) static ANONYMOUS: Owner = Owner::new(NonZeroU32::MAX);

impl Owner {
    /// An owner with this id. Writers that were given no owner use `u32::MAX`.
    ///
    /// **Handler-safe.**
    pub const fn new(id: NonZeroU32) -> Self {
        Self(AtomicU32::new(id.get()))
    }

    /// Takes a new id, and with it gives up every lane and reservation held under the old one
    /// without touching them. A forked child calls this first, so that it owns none of its
    /// parent's lanes.
    ///
    /// **Handler-safe.**
    pub fn set(&self, id: NonZeroU32) {
        self.0.store(id.get(), Ordering::Relaxed);
    }

    #[inline]
    pub(super) fn id(&self) -> u32 {
        self.0.load(Ordering::Relaxed)
    }
}
