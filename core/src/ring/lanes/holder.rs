//! The word that says who holds a lane, or a consumer's end.

use core::num::NonZeroU32;

use crate::sync::{AtomicU32, Ordering, const_fn};

const FREE: u32 = 0;

/// [`FREE`], or the holder's id.
#[repr(transparent)]
pub(in crate::ring) struct Holder(AtomicU32);

impl Holder {
    const_fn! {
        pub(in crate::ring) fn new() -> Self {
            Self(AtomicU32::new(FREE))
        }
    }

    #[inline]
    pub(in crate::ring) fn get(&self) -> Option<NonZeroU32> {
        NonZeroU32::new(self.0.load(Ordering::Relaxed))
    }

    /// Whether `id` is now the holder, in place of `previous`.
    #[inline]
    pub(in crate::ring) fn take(&self, previous: Option<NonZeroU32>, id: u32) -> bool {
        let previous = previous.map_or(FREE, NonZeroU32::get);
        // Acquire: pairs with the Release in `give_back` and in `reclaim`.
        self.0.compare_exchange(previous, id, Ordering::Acquire, Ordering::Relaxed).is_ok()
    }

    #[inline]
    pub(in crate::ring) fn give_back(&self) {
        // Release: pairs with `take`, handing over all that the holder did.
        self.0.store(FREE, Ordering::Release);
    }

    /// Whether the holder `is_gone`, and this call has freed what it held.
    pub(in crate::ring) fn reclaim(&self, is_gone: impl FnOnce(NonZeroU32) -> bool) -> bool {
        self.get().is_some_and(|id| {
            // Release: pairs with `take`, passing on what the proof showed us.
            is_gone(id)
                && self
                    .0
                    .compare_exchange(id.get(), FREE, Ordering::Release, Ordering::Relaxed)
                    .is_ok()
        })
    }
}
