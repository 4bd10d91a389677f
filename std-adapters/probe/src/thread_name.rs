//! A thread's name, kept from one sample to the next where renames can be seen.

use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};

/// A program can also rename a thread by a raw system call, or through `/proc`. Such a rename shows
/// within this many nanoseconds, and once one has been noticed no name is kept.
const MAX_AGE: u64 = 50_000_000;

/// A process's renames. A name is only a sample's label, so these order nothing.
pub struct Renames {
    are_all_seen: AtomicBool,
    count: AtomicU32,
}

pub static RENAMES: Renames = Renames::new();

impl Renames {
    const fn new() -> Self {
        Self { are_all_seen: AtomicBool::new(false), count: AtomicU32::new(0) }
    }

    /// Lets names be kept. The caller passes each rename that it sees to [`during`](Self::during).
    pub fn watch(&self) {
        self.are_all_seen.store(true, Relaxed);
    }

    /// Makes a call that renames any thread.
    pub fn during<T>(&self, rename: impl FnOnce() -> T) -> T {
        // Before too, so that a sample which comes as the call returns knows why the name is new.
        self.count.fetch_add(1, Relaxed);
        let result = rename();
        self.count.fetch_add(1, Relaxed);
        result
    }
}

/// All-zero holds no name. Only the thread's own handler uses it, so the atomics order nothing.
#[cfg_attr(test, derive(Default))]
pub struct NameCache {
    halves: [AtomicU64; 2],
    /// When it is too old, or zero.
    expires: AtomicU64,
    renames: AtomicU32,
}

impl NameCache {
    /// For a new thread.
    pub fn clear(&self) {
        self.expires.store(0, Relaxed);
    }

    /// For a thread that ends, perhaps too soon for its name to have expired.
    pub fn check(&self, renames: &Renames, ask: impl FnOnce() -> [u8; 16]) {
        if let expires @ 1.. = self.expires.load(Relaxed) {
            self.get(renames, expires, ask);
        }
    }

    /// The name at the time `now`. `ask` has it from the kernel.
    #[inline]
    pub fn get(&self, renames: &Renames, now: u64, ask: impl FnOnce() -> [u8; 16]) -> [u8; 16] {
        if !renames.are_all_seen.load(Relaxed) {
            return ask();
        }
        let [low, high] = self.halves.each_ref().map(|half| u128::from(half.load(Relaxed)));
        let (kept, count, expires) =
            (high << 64 | low, renames.count.load(Relaxed), self.expires.load(Relaxed));
        let should_hold = expires != 0 && count == self.renames.load(Relaxed);
        if should_hold && now < expires {
            return kept.to_le_bytes();
        }
        let name = u128::from_le_bytes(ask());
        if should_hold && name != kept {
            renames.are_all_seen.store(false, Relaxed);
        }
        self.halves[0].store(name as u64, Relaxed);
        self.halves[1].store((name >> 64) as u64, Relaxed);
        self.expires.store(now + MAX_AGE, Relaxed);
        self.renames.store(count, Relaxed);
        name.to_le_bytes()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FIRST: [u8; 16] = *b"a name in halves";

    fn watched() -> (Renames, NameCache) {
        let (renames, cache) = (Renames::new(), NameCache::default());
        renames.watch();
        assert_eq!(cache.get(&renames, 1, || FIRST), FIRST);
        (renames, cache)
    }

    #[test]
    fn a_rename_that_is_seen_shows_at_once_and_the_new_name_is_kept() {
        let (renames, cache) = watched();
        assert_eq!(cache.get(&renames, 2, || unreachable!()), FIRST);
        assert_eq!(renames.during(|| cache.get(&renames, 3, || FIRST)), FIRST);
        assert_eq!(cache.get(&renames, 4, || [2; 16]), [2; 16]);
        assert_eq!(renames.during(|| cache.get(&renames, 5, || [3; 16])), [3; 16]);
        assert_eq!(cache.get(&renames, 6, || [3; 16]), [3; 16]);
        assert_eq!(cache.get(&renames, 7, || unreachable!()), [3; 16]);
    }

    #[test]
    fn after_a_rename_that_was_not_seen_no_name_is_kept() {
        let (renames, cache) = watched();
        assert_eq!(cache.get(&renames, 1 + MAX_AGE, || [2; 16]), [2; 16]);
        assert_eq!(cache.get(&renames, 2 + MAX_AGE, || [3; 16]), [3; 16]);
    }

    #[test]
    fn such_a_rename_is_noticed_in_a_short_thread_too() {
        let (renames, cache) = watched();
        cache.check(&renames, || [2; 16]);
        assert_eq!(cache.get(&renames, 2, || [3; 16]), [3; 16]);
    }

    #[test]
    fn a_new_thread_does_not_get_the_name_of_the_last_in_its_place() {
        let (renames, cache) = watched();
        cache.clear();
        assert_eq!(cache.get(&renames, 2, || [2; 16]), [2; 16]);
        assert_eq!(cache.get(&renames, 3, || unreachable!()), [2; 16]);
    }
}
