//! What share of a stretch lies in a target, learnt from the samples of stretches like it.
//!
//! Most stretches are too short to have a sample of their own, and a delay per sample would be so
//! lumpy that it changed which thread waits for which.

use core::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use super::table::Table;
use crate::shm::causal::MAX_TARGETS;

/// A share of 1. All is in integers, since the program may trap on floating-point exceptions, as SBCL does.
pub(super) const WHOLE: u64 = 1 << 16;
const CLASSES: usize = 1024;
/// Counts are halved from here, so that a class follows a program that changes.
const MEMORY: u32 = 2048;
/// How many samples the estimate of a wider class is worth.
const PRIOR: u64 = 2;
const MIN_PAIRS: u32 = 8;

/// The samples of one stretch.
#[derive(Clone, Copy)]
pub(super) struct Evidence {
    pub samples: u8,
    /// The targets that have hits, a bit each.
    targets: u64,
    hits: [u8; MAX_TARGETS],
}

impl Evidence {
    pub const NONE: Self = Self { samples: 0, targets: 0, hits: [0; MAX_TARGETS] };

    /// Counts a sample `times` over. `targets` are those on its stack.
    pub fn add(&mut self, targets: u64, times: u8) {
        let times = times.min(u8::MAX - self.samples);
        self.samples += times;
        self.targets |= targets;
        bits(targets).for_each(|target| self.hits[target] += times);
    }

    pub fn own_share(&self, target: usize) -> u64 {
        WHOLE * u64::from(self.hits[target % MAX_TARGETS]) / u64::from(self.samples.max(1))
    }
}

fn bits(mut mask: u64) -> impl Iterator<Item = usize> {
    core::iter::from_fn(move || {
        let lowest = (mask != 0).then(|| mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        lowest
    })
}

/// Threads may race on these, and lose a count now and then.
struct Class {
    key: AtomicU64,
    samples: AtomicU32,
    /// Ordered pairs of samples within one stretch.
    pairs: AtomicU32,
    /// By target: the samples that hit it, and the pairs in which both did.
    hits: [[AtomicU32; 2]; MAX_TARGETS],
}

impl Class {
    fn scale(&self, new: impl Fn(u32) -> u32) {
        for count in [&self.samples, &self.pairs].into_iter().chain(self.hits.as_flattened()) {
            count.store(new(count.load(Relaxed)), Relaxed);
        }
    }

    fn learn(&self, evidence: &Evidence) {
        let add = |counts: [&AtomicU32; 2], samples: u8| {
            counts[0].fetch_add(samples.into(), Relaxed);
            counts[1].fetch_add(u32::from(samples) * u32::from(samples.saturating_sub(1)), Relaxed);
        };
        add([&self.samples, &self.pairs], evidence.samples);
        bits(evidence.targets)
            .for_each(|target| add(self.hits[target].each_ref(), evidence.hits[target]));
        if self.samples.load(Relaxed) > MEMORY {
            self.scale(|count| count / 2);
        }
    }

    /// How alike two samples of one stretch are: 1 if each stretch is all in the target or all out
    /// of it, and 0 if all have the same mix.
    fn correlation(&self, target: usize) -> Option<u64> {
        let [hits, both] = self.hits[target].each_ref().map(|count| u64::from(count.load(Relaxed)));
        let pairs = Some(self.pairs.load(Relaxed)).filter(|pairs| *pairs >= MIN_PAIRS)?;
        let share = (WHOLE * hits / u64::from(self.samples.load(Relaxed).max(1))).min(WHOLE);
        let variance = (share * (WHOLE - share) / WHOLE).max(WHOLE / 100);
        let covariance =
            (WHOLE * both / u64::from(pairs)).min(WHOLE).saturating_sub(share * share / WHOLE);
        Some((WHOLE * covariance / variance).min(WHOLE))
    }
}

/// What one process has learnt. All zero is empty.
pub struct Shares {
    classes: [Class; CLASSES],
    /// A moving average of the lengths of each class's stretches.
    lengths: Table,
}

impl Shares {
    #[expect(clippy::new_without_default, reason = "it is too large for a stack")]
    pub const fn new() -> Self {
        let classes = [const {
            Class {
                key: AtomicU64::new(0),
                samples: AtomicU32::new(0),
                pairs: AtomicU32::new(0),
                hits: [const { [const { AtomicU32::new(0) }; 2] }; MAX_TARGETS],
            }
        }; CLASSES];
        Self { classes, lengths: Table::new() }
    }

    fn places(&self, key: u64) -> [&Class; 2] {
        [32, 48].map(|shift| &self.classes[(key >> shift) as usize % CLASSES])
    }

    fn find(&self, key: u64) -> Option<&Class> {
        self.places(key).into_iter().find(|class| class.key.load(Relaxed) == key)
    }

    /// The key's low byte is its generation. An older one is evicted first, and then the smaller.
    fn find_or_evict(&self, key: u64) -> &Class {
        self.find(key).unwrap_or_else(|| {
            let worth = |it: &Class| {
                u32::from(it.key.load(Relaxed) as u8 == key as u8) * it.samples.load(Relaxed)
            };
            let [one, other] = self.places(key);
            let class = if worth(one) <= worth(other) { one } else { other };
            class.key.store(key, Relaxed);
            class.scale(|_| 0);
            class
        })
    }

    /// `keys` are a stretch's classes, widest first.
    pub(super) fn learn(&self, keys: &[u64], evidence: &Evidence) {
        if evidence.samples > 0 {
            keys.iter().for_each(|key| self.find_or_evict(*key).learn(evidence));
        }
    }

    /// The stretch's own samples count for more, the more its class's stretches differ.
    pub(super) fn estimate(&self, keys: &[u64], evidence: &Evidence, target: usize) -> u64 {
        let target = target % MAX_TARGETS;
        let (mut share, mut prior, mut correlation) = (0, 0, 0);
        for class in keys.iter().filter_map(|key| self.find(*key)) {
            let [hits, samples] =
                [&class.hits[target][0], &class.samples].map(|it| u64::from(it.load(Relaxed)));
            share = ((WHOLE * hits + prior * share) / (samples + prior).max(1)).min(WHOLE);
            (prior, correlation) = (PRIOR, class.correlation(target).unwrap_or(correlation));
        }
        let weight = u64::from(evidence.samples) * correlation;
        let trust = WHOLE * weight / (WHOLE - correlation + weight).max(1);
        (trust * evidence.own_share(target) + (WHOLE - trust) * share) / WHOLE
    }

    #[inline]
    pub(super) fn learn_length(&self, key: u64, nanos: u64) {
        let nanos = u32::try_from(nanos).unwrap_or(u32::MAX);
        let usual = self.lengths.get(key).unwrap_or(nanos);
        self.lengths.insert(key, usual - usual / 4 + nanos / 4);
    }

    #[inline]
    pub(super) fn usual_length(&self, key: u64) -> u64 {
        self.lengths.get(key).unwrap_or(0).into()
    }
}
