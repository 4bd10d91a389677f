//! Searches for room that take longer in a larger table, to show that the check can tell.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::{Fill, Operation, Scalable};
use crate::harness::step::stepped;

/// A bit for each slot in use.
pub struct Scans(Vec<AtomicU64>);

impl Scans {
    fn has_room(&self, words_per_look: usize) -> bool {
        self.0.iter().step_by(words_per_look).any(|word| word.load(Relaxed) != u64::MAX)
    }
}

impl Scalable for Scans {
    const NAME: &str = "A bitmap";
    const OPERATIONS: &[Operation<Self>] = &[
        ("look at each word", |scans| _ = stepped(|| scans.has_room(1))),
        ("look at the square root of them", |scans| {
            let stride = scans.0.len().isqrt();
            stepped(|| scans.has_room(stride));
        }),
    ];

    fn build(capacity: usize, fill: Fill) -> Self {
        let word = |word| if (word + 1) * 64 <= fill.of(capacity) { u64::MAX } else { 0 };
        Self((0..capacity / 64).map(word).map(AtomicU64::new).collect())
    }
}
