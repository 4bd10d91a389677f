//! What earlier samples have found, so that a later one needs few system calls.

use core::{
    fmt,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use sigring_core::stack::StackTableView;

const HINT_BITS: u32 = 15;
const SITE_BITS: u32 = 15;
pub(super) const SITE_WORDS: usize = 6;

/// What a hint is about.
#[derive(Clone, Copy)]
pub(super) enum Topic {
    /// The node that followed another in a list.
    Successor = 1,
    /// A thread's state.
    ThreadState,
    /// A thread's innermost frame.
    InnermostFrame,
    /// The size of the evaluation loop's frame, when it is called from an address.
    EvaluatorCall,
    /// What is at an address of generated code.
    Trampoline,
}

/// 1.75 MiB that any threads and processes can share. All-zero is an empty one.
///
/// Its words order nothing. The reader checks what it takes from here against the interpreter's memory,
/// or against the key, so a stale, torn or overwritten entry is only a miss.
#[repr(C)]
pub struct Cache {
    hints: [AtomicU64; 1 << HINT_BITS],
    sites: [[AtomicU64; SITE_WORDS]; 1 << SITE_BITS],
}

impl Cache {
    /// An empty cache, for a static.
    #[allow(clippy::new_without_default, reason = "it is too large for a stack")]
    pub const fn new() -> Self {
        Self {
            hints: [const { AtomicU64::new(0) }; _],
            sites: [const { [const { AtomicU64::new(0) }; _] }; _],
        }
    }

    /// Forked processes have different things at the same addresses, so `process` is part of the key.
    #[inline]
    pub(super) fn hint(&self, process: u32, topic: Topic, key: u64) -> Hint<'_> {
        let hash = StackTableView::hash(&[key, u64::from(process) << 8 | topic as u64]);
        Hint { word: &self.hints[(hash >> (64 - HINT_BITS)) as usize], tag: hash as u16 }
    }

    #[inline]
    pub(super) fn site(&self, hash: u64) -> &[AtomicU64; SITE_WORDS] {
        &self.sites[(hash >> (64 - SITE_BITS)) as usize]
    }
}

impl fmt::Debug for Cache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cache").finish_non_exhaustive()
    }
}

/// A value of 48 bits, above 16 that tell the keys of one slot apart.
pub(super) struct Hint<'a> {
    word: &'a AtomicU64,
    tag: u16,
}

impl Hint<'_> {
    /// Zero if there is none.
    #[inline]
    pub(super) fn get(&self) -> u64 {
        let word = self.word.load(Relaxed);
        if word as u16 == self.tag { word >> 16 } else { 0 }
    }

    #[inline]
    pub(super) fn set(&self, value: u64) {
        // Most are right already, and a store would take the cache line from the other cores.
        if self.get() != value {
            self.word.store(value << 16 | u64::from(self.tag), Relaxed);
        }
    }
}
