//! Eight bytes of a table, as atomics of the target's width.

use crate::sync::{AtomicUsize, Ordering, array_of, const_fn};

const PARTS: usize = (u64::BITS / usize::BITS) as usize;

/// A frame, or in its first part a slot, a count or a length. A stack's words are written before
/// its slot publishes them, so their own accesses are relaxed.
#[repr(transparent)]
pub(super) struct Word([AtomicUsize; PARTS]);

impl Word {
    const_fn! {
        pub(super) fn new() -> Self {
            Self(array_of![AtomicUsize::new(0); PARTS])
        }
    }

    #[inline(always)]
    pub(super) fn atomic(&self) -> &AtomicUsize {
        &self.0[0]
    }

    #[inline(always)]
    pub(super) fn number(&self) -> usize {
        self.atomic().load(Ordering::Relaxed)
    }

    #[inline(always)]
    pub(super) fn set_number(&self, number: usize) {
        self.atomic().store(number, Ordering::Relaxed);
    }

    #[inline(always)]
    pub(super) fn frame(&self) -> u64 {
        let part = |at: usize| (self.0[at].load(Ordering::Relaxed) as u64) << (at * 64 / PARTS);
        (0..PARTS).map(part).sum()
    }

    #[inline(always)]
    pub(super) fn set_frame(&self, frame: u64) {
        for (at, part) in self.0.iter().enumerate() {
            part.store((frame >> (at * 64 / PARTS)) as usize, Ordering::Relaxed);
        }
    }
}
