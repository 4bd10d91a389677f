//! A role that one caller holds at a time, and that nobody waits for.

use core::fmt;

use super::{AtomicU32, Ordering, const_fn};

/// Somebody else is the producer, consumer or publisher that was asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ClaimError;

impl fmt::Display for ClaimError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("this end of the structure already has an owner")
    }
}

impl core::error::Error for ClaimError {}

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

    /// Takes the role whoever holds it, and says whether anybody did. What a dead holder did is
    /// shown to the caller by its proof of that death.
    #[inline]
    pub(crate) fn take_over(&self) -> bool {
        // Acquire: pairs with `give_back`, in case the last holder did let go.
        self.0.swap(1, Ordering::Acquire) != 0
    }

    #[inline]
    pub(crate) fn give_back(&self) {
        // Release: pairs with `take` and `take_over`.
        self.0.store(0, Ordering::Release);
    }
}
