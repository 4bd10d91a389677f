//! Time and samples per thread name and stack. Memory grows with distinct stacks, and not with time.

use sigring_core::tally::{Entry, TallyView};

use super::{boxed::Boxed, interner::Interner};
use crate::profile::builder::Builder;

const FIRST_CAPACITY: usize = 1 << 12;
/// A tally's address is a call's id, and in its lowest bit one of these.
const NANOS: u64 = 0;
const SAMPLES: u64 = 1;

pub struct Stacks {
    threads: Interner<[u8; 16]>,
    calls: Interner<(Option<u32>, u32)>,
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
            .rfold(None, |caller, &location| Some(self.calls.intern((caller, location))));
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

    /// Adds each stack's totals to a builder, which knows each location as `locations` says.
    pub fn finish(self, builder: &mut Builder, locations: &[u32]) {
        let threads: Vec<_> = (self.threads.values.iter())
            .map(|padded| {
                let name = padded.split(|byte| *byte == 0).next().unwrap_or_default();
                builder.thread(&String::from_utf8_lossy(name), 0, 0, "")
            })
            .collect();
        let mut calls = Vec::new();
        for (caller, location) in self.calls.values {
            let caller = caller.map(|caller| calls[caller as usize]);
            calls.push(builder.call(caller, locations[location as usize]));
        }
        for Entry { index, address, count, .. } in
            self.tallies.iter().flat_map(|tally| tally.iter())
        {
            let (samples, nanos) = if address & 1 == SAMPLES { (count, 0) } else { (0, count) };
            builder.add(threads[index as usize], calls[(address >> 1) as usize], samples, nanos);
        }
    }
}
