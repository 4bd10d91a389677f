//! The count behind `dropped()`.

use super::{AtomicUsize, Ordering, acquired, const_fn};

/// In `marks`: the total has overflowed.
const OVERFLOWED: usize = 1;
/// In `marks`: `count` has been seen at [`HALF`] or above, so below that it has wrapped.
const PAST_HALF: usize = 2;
/// The rest of `marks` counts multiples of [`HUGE`].
const ONE_HUGE: usize = 4;

const HALF: usize = 1 << (usize::BITS - 1);
/// `count` takes less than this at once, so that it cannot pass its upper half unseen unless 128
/// such additions are under way together.
const HUGE: usize = HALF / 128;

/// A count as wide as the target's atomics, which reads as `u64::MAX` from the moment that it
/// overflows. An addition cannot be made conditional without a retry, so the wrap is let happen
/// and is told from a mark that was set long before.
#[repr(C)]
pub(crate) struct Losses {
    count: AtomicUsize,
    marks: AtomicUsize,
}

impl Losses {
    const_fn! {
        pub(crate) fn new() -> Self {
            Self { count: AtomicUsize::new(0), marks: AtomicUsize::new(0) }
        }
    }

    /// If it is abandoned, an amount below [`HUGE`] is counted whole or not at all.
    #[inline]
    pub(crate) fn add(&self, lost: u64) {
        let is_far_from_the_top = lost < HUGE as u64
            && self.count.load(Ordering::Relaxed) < HALF
            && self.marks.load(Ordering::Relaxed) == 0;
        if is_far_from_the_top {
            self.count.fetch_add(lost as usize, Ordering::Relaxed);
        } else {
            self.add_near_the_top(lost);
        }
    }

    #[cold]
    fn add_near_the_top(&self, lost: u64) {
        let fits = |lost: &usize| self.total().and_then(|total| total.checked_add(*lost)).is_some();
        let Some(lost) = usize::try_from(lost).ok().filter(fits) else {
            self.marks.fetch_or(OVERFLOWED, Ordering::Relaxed);
            return;
        };
        if self.count.load(Ordering::Relaxed) >= HALF {
            // Release: pairs with the load of `marks` in `total`, which then sees that count too.
            self.marks.fetch_or(PAST_HALF, Ordering::Release);
        }
        self.marks.fetch_add(lost / HUGE * ONE_HUGE, Ordering::Relaxed);
        // Release: pairs with the first load in `total`, so that a wrap is seen with its mark.
        self.count.fetch_add(lost % HUGE, Ordering::Release);
    }

    /// Like [`add`](Self::add) without a locked instruction, for a count with one writer at a time.
    #[inline]
    pub(crate) fn add_alone(&self, lost: usize) {
        match self.count.load(Ordering::Relaxed).checked_add(lost) {
            Some(sum) => self.count.store(sum, Ordering::Relaxed),
            None => self.marks.store(OVERFLOWED, Ordering::Relaxed),
        }
    }

    #[inline]
    pub(crate) fn get(&self) -> u64 {
        self.total().map_or(u64::MAX, |total| total as u64)
    }

    #[inline]
    fn total(&self) -> Option<usize> {
        // Acquire, twice: each pairs with a Release in `add_near_the_top`.
        let mut count = acquired(self.count.load(Ordering::Relaxed));
        let marks = acquired(self.marks.load(Ordering::Relaxed));
        if marks & PAST_HALF != 0 {
            // The first reading may be older than the mark.
            count = Some(self.count.load(Ordering::Relaxed)).filter(|count| *count >= HALF)?;
        }
        count.checked_add((marks / ONE_HUGE).checked_mul(HUGE)?).filter(|_| marks & OVERFLOWED == 0)
    }

    /// Replaces whatever it held, while nobody adds.
    pub(crate) fn start_at(&self, count: usize) {
        self.marks.store(0, Ordering::Relaxed);
        self.count.store(count, Ordering::Relaxed);
    }
}

#[cfg(not(loom))]
static_assertions::const_assert!(
    size_of::<Losses>() == 2 * size_of::<usize>() && core::mem::offset_of!(Losses, count) == 0
);

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn it_is_exact_up_to_the_top_and_stays_there() {
        let amounts = [0, 1, HUGE - 1, HUGE, HUGE + 1, HALF - 1, HALF, usize::MAX - 2, usize::MAX];
        for start in amounts {
            for (first, second) in amounts.into_iter().flat_map(|a| amounts.map(|b| (a, b))) {
                let (losses, mut total) = (Losses::new(), Some(start));
                losses.start_at(start);
                for lost in [first, second, 1, 1, HALF] {
                    losses.add(lost as u64);
                    total = total.and_then(|total| total.checked_add(lost));
                    assert_eq!(losses.total(), total, "{start} + {first} + {second}");
                }
            }
        }
    }
}
