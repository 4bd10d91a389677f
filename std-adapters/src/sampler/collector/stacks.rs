//! Time and samples per thread name and stack. Memory grows with distinct stacks, and not with time.

use sigring_core::tally::{Entry, TallyView};

use super::{boxed::Boxed, interner::Interner};
use crate::profile::{Call, StackTotal};

const FIRST_CAPACITY: usize = 1 << 12;
/// A tally's address is a call's id, and in its lowest bit one of these.
const NANOS: u64 = 0;
const SAMPLES: u64 = 1;

pub struct Stacks {
    threads: Interner<[u8; 16]>,
    calls: Interner<Call>,
    /// Indexed by thread name. When the last one is full, a larger one is added.
    tallies: Vec<Boxed<TallyView>>,
}

impl Stacks {
    pub fn new() -> Self {
        Self { threads: Interner::default(), calls: Interner::default(), tallies: Vec::new() }
    }

    /// `locations` are innermost first.
    pub fn add(&mut self, thread_name: &[u8; 16], locations: &[u32], nanos: u64) {
        let thread = self.threads.intern(*thread_name);
        let innermost = locations
            .iter()
            .rfold(None, |caller, &location| Some(self.calls.intern(Call { caller, location })));
        let call = u64::from(innermost.expect("a stack has a frame"));
        for (kind, weight) in [(NANOS, nanos), (SAMPLES, 1)] {
            while !self
                .tallies
                .last()
                .is_some_and(|it| it.add_weighted(thread, call << 1 | kind, weight))
            {
                let capacity =
                    self.tallies.last().map_or(FIRST_CAPACITY, |full| 2 * full.capacity());
                self.tallies.push(Boxed::tally(capacity).expect("a power of two is a capacity"));
            }
        }
    }

    /// The thread names, the tree of calls, and each stack's totals.
    pub fn finish(self) -> (Vec<String>, Vec<Call>, Vec<StackTotal>) {
        let mut entries: Vec<Entry> = self.tallies.iter().flat_map(|tally| tally.iter()).collect();
        let key = |entry: &Entry| (entry.index, (entry.address >> 1) as u32);
        entries.sort_unstable_by_key(key);
        let totals = entries.chunk_by(|a, b| key(a) == key(b)).map(|parts| {
            let sum = |kind| {
                parts.iter().filter(|part| part.address & 1 == kind).map(|part| part.count).sum()
            };
            let (thread, call) = key(&parts[0]);
            StackTotal { thread, call, samples: sum(SAMPLES), nanos: sum(NANOS) }
        });
        let names = self.threads.values.iter().map(|padded| {
            String::from_utf8_lossy(padded.split(|byte| *byte == 0).next().unwrap_or_default())
                .into_owned()
        });
        (names.collect(), self.calls.values, totals.collect())
    }
}
