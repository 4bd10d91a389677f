//! Hazard pointers: pins that leave their object's cache line alone, so that threads can share a hot
//! object.
//!
//! A look-up writes its slot's number in a hazard slot, and then reads the slot's word. A collect has
//! taken the slot from the remove that changed that word, and then reads every hazard slot. One of the
//! two sees the other. A look-up whose hazard slot is in use counts its pin in the word instead.
//!
//! A range table protects its snapshots in the same way, by their numbers.

use super::thread_hash::thread_hash;
use crate::sync::{AtomicUsize, Ordering, array_of, const_fn, fence, order_write_before_load};

const FREE: usize = 0;
/// Small targets keep the memory.
const HAZARDS: usize = match (cfg!(loom), usize::BITS) {
    (true, _) => 1,
    (false, 64) => 32,
    (false, _) => 0,
};

/// [`FREE`], or one more than the number of a pinned slot.
#[cfg_attr(target_pointer_width = "64", repr(align(128)))]
struct Hazard(AtomicUsize);

pub(crate) struct HazardSlots([Hazard; HAZARDS]);

impl HazardSlots {
    const_fn! {
        pub(crate) fn new() -> Self {
            Self(array_of![Hazard(AtomicUsize::new(FREE)); HAZARDS])
        }
    }

    /// Protects slot `number`, unless the caller's hazard slot is in use. The caller then loads the
    /// slot's word with `SeqCst`, and in the end calls [`clear`].
    #[inline(always)]
    pub(crate) fn protect(&self, number: usize) -> Option<&AtomicUsize> {
        // The hash's top bits are its best.
        let Hazard(hazard) =
            self.0.get(((u64::from(thread_hash()) * HAZARDS as u64) >> u32::BITS) as usize)?;
        // SeqCst: pairs with the fence in `protects`. It also acquires from `clear`, and so passes
        // on to a collect that the hazard slot's last pin is over.
        hazard.compare_exchange(FREE, number + 1, Ordering::SeqCst, Ordering::Relaxed).ok()?;
        order_write_before_load();
        Some(hazard)
    }

    /// Whether slot `number`, whose object the caller has seen to be removed, may be protected.
    #[inline]
    pub(crate) fn protects(&self, number: usize) -> bool {
        // SeqCst: pairs with `protect` and the load after it. A later look-up sees the removal.
        fence(Ordering::SeqCst);
        // Acquire: pairs with `clear`.
        self.0.iter().any(|Hazard(hazard)| hazard.load(Ordering::Acquire) == number + 1)
    }

    /// Ends every pin, once their holders are gone. It leaves free slots unwritten, so that a forked
    /// child need not copy their page.
    pub(crate) fn clear_all(&self) {
        let hazards = self.0.iter().map(|Hazard(hazard)| hazard);
        hazards.filter(|hazard| hazard.load(Ordering::Relaxed) != FREE).for_each(clear);
    }

    /// Takes every hazard slot for good, with a number that no slot has.
    pub(crate) fn use_up(&mut self) {
        self.0.iter().for_each(|Hazard(hazard)| hazard.store(usize::MAX, Ordering::Relaxed));
    }
}

/// Ends a pin from [`HazardSlots::protect`].
#[inline(always)]
pub(crate) fn clear(hazard: &AtomicUsize) {
    // Release: pairs with `protects` and `protect`, so that the pin's reads are over.
    hazard.store(FREE, Ordering::Release);
}
