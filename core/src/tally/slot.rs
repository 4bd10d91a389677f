//! One key and its count: claimed, written, then published, and taken back only when nobody else
//! uses the tally.

use super::Entry;
use crate::sync::{
    AtomicUsize, Ordering, UnsafeCell, const_fn,
    count::{self, MAX_COUNT, NotAdded},
};

const EMPTY: usize = 0;
/// Claimed by an add that is writing the key. Everyone else passes the slot by.
const BUSY: usize = 1;
/// A key with a count of zero, as a take leaves it.
const PUBLISHED: usize = 2;
const LIMIT: usize = PUBLISHED + MAX_COUNT;

/// What a slot is filed under.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Key {
    pub(super) address: u64,
    /// The index, and in the high half who may add: zero for anybody, or else one owned shard.
    index_and_owner: u64,
}

impl Key {
    #[inline(always)]
    pub(super) const fn new(index: u32, address: u64, owner: u32) -> Self {
        Self { address, index_and_owner: index as u64 | (owner as u64) << u32::BITS }
    }

    #[inline(always)]
    pub(super) fn index(self) -> u32 {
        self.index_and_owner as u32
    }

    #[inline(always)]
    fn is_owned(self) -> bool {
        self.index_and_owner >> u32::BITS != 0
    }
}

pub(super) struct Slot {
    /// [`EMPTY`], [`BUSY`], or [`PUBLISHED`] plus a count.
    word: AtomicUsize,
    /// Plain memory, since not every target has 64-bit atomics. Fixed once it is published.
    key: UnsafeCell<Key>,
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
            Self { word: AtomicUsize::new(EMPTY), key: UnsafeCell::new(Key::new(0, 0, 0)) }
        }
    }

    /// The word, and the key if that is published.
    #[inline(always)]
    fn look(&self) -> (usize, Option<Key>) {
        // Acquire: pairs with the stores in `offer`, to see the key.
        let word = self.word.load(Ordering::Acquire);
        // SAFETY: the key was published, and nobody writes it again while we use the tally.
        (word, (word >= PUBLISHED).then(|| self.key.with(|key| unsafe { *key })))
    }

    /// The key and count, if there is a count.
    #[inline(always)]
    pub(super) fn entry(&self) -> Option<Entry> {
        let (word, key) = self.look();
        let (index, address) = (key?.index(), key?.address);
        (word > PUBLISHED).then(|| Entry { index, address, count: (word - PUBLISHED) as u64 })
    }

    /// Counts a `weight` from 1 to [`MAX_COUNT`] if the slot is empty or this key's. With
    /// `IS_OWNED`, the caller is the key's owner.
    #[inline(always)]
    pub(super) fn offer<const IS_OWNED: bool>(&self, wanted: Key, weight: usize) -> Offer {
        let (mut word, mut key) = self.look();
        if word == EMPTY {
            // Relaxed: an empty slot has no past to see.
            if self.word.compare_exchange(EMPTY, BUSY, Ordering::Relaxed, Ordering::Relaxed).is_ok()
            {
                // SAFETY: the claim is ours, and nobody reads the key of a busy slot.
                self.key.with_mut(|key| unsafe { *key = wanted });
                // Release: pairs with `look`.
                self.word.store(PUBLISHED + weight, Ordering::Release);
                return Offer::Counted;
            }
            (word, key) = self.look();
        }
        if key != Some(wanted) {
            return Offer::Passed;
        }
        if IS_OWNED {
            if word > LIMIT - weight {
                return Offer::Refused;
            }
            // Release: pairs with `look`, which may read only this store.
            self.word.store(word + weight, Ordering::Release);
            return Offer::Counted;
        }
        match count::add(&self.word, word, weight, LIMIT) {
            Ok(_) => Offer::Counted,
            Err(NotAdded::Full) => Offer::Refused,
            // Contention is no reason to refuse: a twin further on takes the weight.
            Err(NotAdded::Contended) => Offer::Passed,
        }
    }

    /// Like [`entry`](Self::entry), if only an owned shard may add to it.
    pub(super) fn owned_entry(&self) -> Option<Entry> {
        self.look().1.filter(|key| key.is_owned()).and_then(|_| self.entry())
    }

    /// Adds the count to itself, or gives it back. An owned one stays as it is.
    pub(super) fn double(&self) -> Result<(), usize> {
        let (word, key) = self.look();
        if key.is_some_and(Key::is_owned) {
            return Ok(());
        }
        match word.saturating_sub(PUBLISHED) {
            0 => Ok(()),
            weight @ ..=MAX_COUNT => {
                count::add(&self.word, word, weight, LIMIT).map(drop).map_err(|_| weight)
            }
            weight => Err(weight),
        }
    }

    /// The key and count, leaving a count of zero. Only one caller takes at a time, and no shard is
    /// owned meanwhile.
    #[inline]
    pub(super) fn take(&self) -> Option<Entry> {
        let entry = self.entry()?;
        // Relaxed: a count guards nothing, and the key stays published.
        let count = self.word.swap(PUBLISHED, Ordering::Relaxed).wrapping_sub(PUBLISHED);
        Some(Entry { count: count as u64, ..entry })
    }

    /// Pages that were never written stay so.
    ///
    /// # Safety
    /// Nobody else uses the slot, and the caller orders this between their uses.
    #[inline]
    pub(super) unsafe fn clear(&self) {
        if self.word.load(Ordering::Relaxed) != EMPTY {
            self.word.store(EMPTY, Ordering::Relaxed);
        }
    }
}
