//! A map of fixed size that forgets, for facts that are noted again whenever they are used.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::mix;

const SLOTS: usize = 1 << 15;

/// Each slot has a part of its key above the value. All zero is empty, and any contents are valid.
#[repr(transparent)]
pub struct Table([AtomicU64; SLOTS]);

impl Table {
    #[expect(clippy::new_without_default, reason = "it is too large for a stack")]
    pub const fn new() -> Self {
        Self([const { AtomicU64::new(0) }; SLOTS])
    }

    #[inline]
    fn slots(&self, key: u64) -> (u64, [&AtomicU64; 2]) {
        let hash = mix(key, key);
        (key >> 32 | 1, [32, 48].map(|shift| &self.0[(hash >> shift) as usize % SLOTS]))
    }

    /// `key` is a hash.
    #[inline]
    pub fn get(&self, key: u64) -> Option<u32> {
        let (tag, slots) = self.slots(key);
        let mut words = slots.into_iter().map(|slot| slot.load(Relaxed));
        words.find(|word| word >> 32 == tag).map(|word| word as u32)
    }

    /// May evict another key.
    #[inline]
    pub fn insert(&self, key: u64, value: u32) {
        let (tag, slots) = self.slots(key);
        let with = |tag| slots.into_iter().find(|slot| slot.load(Relaxed) >> 32 == tag);
        // Two keys that want one slot must not evict each other for ever.
        let victim =
            || slots[(mix(slots[0].load(Relaxed), slots[1].load(Relaxed) ^ key) >> 63) as usize];
        let (slot, word) =
            (with(tag).or_else(|| with(0)).unwrap_or_else(victim), tag << 32 | u64::from(value));
        if slot.load(Relaxed) != word {
            slot.store(word, Relaxed);
        }
    }
}
