//! The count behind `dropped()`.

use super::{AtomicUsize, Ordering, const_fn};

/// A count as wide as the target's atomics, which reads as `u64::MAX` once it has overflowed.
/// It guards no other memory, so every access is relaxed.
pub(crate) struct Losses {
    count: AtomicUsize,
    overflowed: AtomicUsize,
}

impl Losses {
    const_fn! {
        pub(crate) fn new() -> Self {
            Self { count: AtomicUsize::new(0), overflowed: AtomicUsize::new(0) }
        }
    }

    #[inline]
    pub(crate) fn add(&self, lost: u64) {
        let fits = usize::try_from(lost).is_ok_and(|lost| {
            self.count.fetch_add(lost, Ordering::Relaxed).checked_add(lost).is_some()
        });
        if !fits {
            self.overflowed.store(1, Ordering::Relaxed);
        }
    }

    /// Like [`add`](Self::add) without a locked instruction, for a count with one writer at a time.
    #[inline]
    pub(crate) fn add_alone(&self, lost: usize) {
        match self.count.load(Ordering::Relaxed).checked_add(lost) {
            Some(sum) => self.count.store(sum, Ordering::Relaxed),
            None => self.overflowed.store(1, Ordering::Relaxed),
        }
    }

    #[inline]
    pub(crate) fn get(&self) -> u64 {
        match self.overflowed.load(Ordering::Relaxed) {
            0 => self.count.load(Ordering::Relaxed) as u64,
            _ => u64::MAX,
        }
    }
}
