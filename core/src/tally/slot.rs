//! One key and its count: claimed, written, then published, and never taken back.

use super::Entry;
use crate::sync::{
    AtomicUsize, Ordering, UnsafeCell, const_fn,
    count::{self, LIGHT, MAX_COUNT, NotAdded},
};

const EMPTY: usize = 0;
/// Claimed by an add that is writing the key. Everyone else passes the slot by.
const BUSY: usize = 1;

pub(super) struct Slot {
    /// [`EMPTY`], [`BUSY`], or `BUSY` plus a count of at least one.
    word: AtomicUsize,
    /// Plain memory, since not every target has 64-bit atomics. Fixed once the word has a count.
    key: UnsafeCell<(u32, u64)>,
}

// SAFETY: the one add that claims a slot writes its key, and others read that only after the word
// has published it.
unsafe impl Sync for Slot {}

/// What a slot did with a weight.
#[derive(PartialEq, Eq)]
pub(super) enum Offer {
    Counted,
    Refused,
    /// The slot is not this key's.
    Passed,
}

impl Slot {
    const_fn! {
        pub(super) fn new() -> Self {
            Self { word: AtomicUsize::new(EMPTY), key: UnsafeCell::new((0, 0)) }
        }
    }

    /// The published key and count.
    #[inline(always)]
    pub(super) fn entry(&self) -> Option<Entry> {
        // Acquire: pairs with the store in `offer`, to see the key.
        let word = self.word.load(Ordering::Acquire);
        (word > BUSY).then(|| {
            // SAFETY: the key was published, and nobody writes it again.
            let (index, address) = self.key.with(|key| unsafe { *key });
            Entry { index, address, count: (word - BUSY) as u64 }
        })
    }

    /// The common case: adds a light weight if this is the key's slot, with room to spare.
    #[inline(always)]
    pub(super) fn bump(&self, index: u32, address: u64, weight: u64) -> bool {
        let ours = weight <= LIGHT as u64
            && self.entry().is_some_and(|entry| {
                entry.address == address
                    && entry.index == index
                    && entry.count <= MAX_COUNT as u64 - weight
            });
        if ours {
            // Relaxed: a count guards nothing, and an addition keeps the key published.
            self.word.fetch_add(weight as usize, Ordering::Relaxed);
        }
        ours
    }

    /// Counts a `weight` from 1 to [`MAX_COUNT`] if the slot is empty or this key's.
    #[inline]
    pub(super) fn offer(&self, index: u32, address: u64, weight: usize) -> Offer {
        // Relaxed: an empty slot has no past to see.
        let claim =
            || self.word.compare_exchange(EMPTY, BUSY, Ordering::Relaxed, Ordering::Relaxed);
        if self.word.load(Ordering::Relaxed) == EMPTY && claim().is_ok() {
            // SAFETY: the claim is ours, and nobody reads the key of a busy slot.
            self.key.with_mut(|key| unsafe { *key = (index, address) });
            // Release: pairs with `entry`.
            self.word.store(BUSY + weight, Ordering::Release);
            return Offer::Counted;
        }
        match self.entry() {
            Some(entry) if (entry.index, entry.address) == (index, address) => {
                match count::add(&self.word, BUSY + entry.count as usize, weight, BUSY + MAX_COUNT)
                {
                    Ok(_) => Offer::Counted,
                    Err(NotAdded::Full) => Offer::Refused,
                    // Contention is no reason to refuse: a twin further on takes the weight.
                    Err(NotAdded::Contended) => Offer::Passed,
                }
            }
            _ => Offer::Passed,
        }
    }
}
