//! A role that one caller holds at a time, and that nobody waits for.

use super::{AtomicU32, Ordering, const_fn};

/// Zero while the role is free.
pub(crate) struct Claim(AtomicU32);

impl Claim {
    const_fn! {
        pub(crate) fn new() -> Self {
            Self(AtomicU32::new(0))
        }
    }

    /// Whether the caller now holds the role.
    #[inline]
    pub(crate) fn take(&self) -> bool {
        // Acquire: pairs with `give_back`, to see all that the last holder did.
        self.0.compare_exchange(0, 1, Ordering::Acquire, Ordering::Relaxed).is_ok()
    }

    #[inline]
    pub(crate) fn give_back(&self) {
        // Release: pairs with `take`.
        self.0.store(0, Ordering::Release);
    }
}
