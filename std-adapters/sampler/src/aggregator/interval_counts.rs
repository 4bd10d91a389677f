//! The samples of a run with intervals, counted in the core's stack tables until they are taken. A
//! service repeats its stacks, so each then goes into the profiles' trees once, and not once a sample.

use std::ptr;

use hashbrown::HashMap;
use sigring_core::{interval::Intervals, stack::StackTableView};

use super::partial_profile::ThreadKey;
use crate::collector::event::{Ending, Frame, Process, Sample};

/// A table's. It holds about 3,000 stacks of 30 frames, and is taken early when it is full.
const WORDS: usize = 1 << 17;

pub struct IntervalCounts {
    /// A key is a stack's frames and its labels, then how many frames it has, its thread's number, its
    /// samples' length and its ending.
    tables: Intervals<&'static mut StackTableView, 2>,
    /// Dropped after the tables that lie in it.
    _memory: Vec<u8>,
    numbers: HashMap<ThreadKey, u64>,
    /// By number.
    threads: Vec<(Process, ThreadKey)>,
    key: Vec<u64>,
}

impl IntervalCounts {
    pub fn new() -> Self {
        let layout = StackTableView::layout(WORDS).expect("a valid capacity");
        let mut memory = Vec::<u8>::with_capacity(2 * layout.size() + layout.align());
        // SAFETY: the buffer is ours alone and never grows, and no table outlives it.
        let bytes = unsafe { &mut *ptr::from_mut(memory.spare_capacity_mut()) };
        let padding = bytes.as_ptr().align_offset(layout.align());
        let (first, second) = bytes[padding..].split_at_mut(layout.size());
        let table = |half| StackTableView::init(half, WORDS).expect("memory of its layout");
        let tables = Intervals::new([first, second].map(table));
        let (numbers, threads, key) = Default::default();
        Self { tables, _memory: memory, numbers, threads, key }
    }

    /// Says whether there was room.
    pub fn add(&mut self, sample: &Sample<'_>) -> bool {
        let thread = ThreadKey::of(sample.process, sample.tid, sample.thread_name);
        let number = *self.numbers.entry(thread).or_insert_with(|| {
            self.threads.push((sample.process.clone(), thread));
            self.threads.len() as u64 - 1
        });
        self.key.clear();
        self.key.extend(sample.frames.iter().map(|frame| frame.to_word()));
        self.key.extend(sample.labels);
        self.key.extend([sample.frames.len() as u64, number, sample.nanos, sample.ending as u64]);
        self.tables.pin().add(&self.key).is_some()
    }

    /// Visits each kind of sample since the last take, with how many there were. They have no time.
    pub fn take(&mut self, mut visit: impl FnMut(&Sample<'_>, u64)) {
        if self.threads.is_empty() {
            return;
        }
        let mut frames = Vec::new();
        let taken = self.tables.take(|entry| {
            self.key.clear();
            self.key.extend(entry.frames());
            let (words, &[depth, number, nanos, ending]) =
                self.key.split_last_chunk().expect("`add` wrote the key");
            let (words, labels) = words.split_at(depth as usize);
            frames.clear();
            frames.extend(words.iter().copied().map(Frame::from_word));
            let (process, ThreadKey { tid, thread_name, .. }) = &self.threads[number as usize];
            let sample = Sample {
                process,
                tid: *tid,
                thread_name: *thread_name,
                time: 0,
                nanos,
                frames: &frames,
                ending: Ending::from_number(ending as u32).expect("`add` wrote the key"),
                labels,
            };
            visit(&sample, entry.count);
        });
        taken.expect("nobody else takes");
        self.numbers.clear();
        self.threads.clear();
    }
}

#[cfg(test)]
mod tests {
    use std::{collections::BTreeMap, time::SystemTime};

    use super::*;

    #[test]
    fn more_stacks_than_a_table_holds_each_come_out_once() {
        let process = Process {
            pid: 7,
            local_pid: 7,
            name: [1; 16],
            started: SystemTime::now(),
            inherited_map: None,
        };
        let (mut interval_counts, mut counts, mut takes) =
            (IntervalCounts::new(), BTreeMap::new(), 0);
        let mut count = |sample: &Sample<'_>, samples| {
            let (frames, ending) = (sample.frames, sample.ending);
            assert_eq!((frames.len(), ending, sample.process.pid), (40, Ending::NoRule, 7));
            assert_eq!(sample.labels, [sample.tid.into(), 11]);
            *counts.entry((frames[39].to_word(), sample.tid, sample.nanos)).or_insert(0) += samples;
        };
        for address in (0..20_000).flat_map(|address| [address; 3]) {
            let sample = Sample {
                process: &process,
                tid: address as u32 % 5,
                thread_name: [2; 16],
                time: 9,
                nanos: address % 2,
                frames: &[Frame::Module { module: 3, address }; 40],
                ending: Ending::NoRule,
                labels: &[address % 5, 11],
            };
            while !interval_counts.add(&sample) {
                interval_counts.take(&mut count);
                takes += 1;
            }
        }
        interval_counts.take(&mut count);
        let expected = (0..20_000).map(|address| {
            ((Frame::Module { module: 3, address }.to_word(), address as u32 % 5, address % 2), 3)
        });
        assert!(takes > 2 && counts.into_iter().eq(expected));
    }
}
