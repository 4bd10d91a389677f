//! The far end of the ring: it unwinds each sample and tallies its stack. Nothing that it reads
//! there is trusted.

mod boxed;
mod interner;
mod maps;
mod module;
mod naming;
mod processes;
mod stacks;
mod symbols;
mod unwind;
mod walker;

use std::{sync::atomic::Ordering::Relaxed, time::Duration};

use sigring_core::ring::record::{Consumer, RecordRingView};

use super::probe::{
    sys::NANOS_PER_SECOND,
    wire::{Channel, STACK_BYTES, Sample},
};
use crate::profile::{Coverage, Profile};
use processes::Processes;
use stacks::Stacks;
use unwind::StackCopy;
use walker::{Cut, Walker};

/// How long the collector sleeps between polls.
pub const POLL_INTERVAL: Duration = Duration::from_millis(2);
/// No real sample stands for more.
const LONGEST_SAMPLE: u64 = 600 * NANOS_PER_SECOND;

pub struct Collector<'a> {
    channel: Channel<'a>,
    samples: Consumer<'a>,
    buffer: Box<[u8]>,
    processes: Processes<'a>,
    walker: Walker,
    stacks: Stacks,
    malformed: u64,
    too_deep: u64,
    without_unwind_data: u64,
}

impl<'a> Collector<'a> {
    /// Claims the rings of a new channel. `cursors` will hold the read positions.
    pub fn new(channel: Channel<'a>, cursors: &'a mut Vec<u32>) -> Self {
        let note_lanes = channel.notes.geometry().lanes;
        cursors.resize(note_lanes + channel.samples.geometry().lanes, 0);
        let (note_cursors, sample_cursors) = cursors.split_at_mut(note_lanes);
        let claim = |ring: RecordRingView<'a>, cursors| {
            ring.consumer().expect("a new ring has no consumer").with_private_cursors(cursors)
        };
        Self {
            channel,
            samples: claim(channel.samples, sample_cursors),
            buffer: vec![0; size_of::<Sample>() + STACK_BYTES].into(),
            processes: Processes::new(channel.control, claim(channel.notes, note_cursors)),
            walker: Walker::new(),
            stacks: Stacks::new(),
            malformed: 0,
            too_deep: 0,
            without_unwind_data: 0,
        }
    }

    /// Takes in what the rings hold.
    pub fn poll(&mut self) {
        self.processes.begin_round();
        self.samples.drain(|record| {
            let len = record.copy_to(&mut self.buffer);
            let parsed = self.buffer.get(..len).and_then(split_header::<Sample>);
            let Some((sample, bytes)) = parsed.filter(|(sample, _)| sample.nanos <= LONGEST_SAMPLE)
            else {
                self.malformed += 1;
                return;
            };
            let stack = StackCopy { start: sample.stack_start, bytes };
            let (locations, cut) = self.walker.walk(&sample, stack, &mut self.processes);
            match cut {
                Some(Cut::TooDeep) => self.too_deep += 1,
                Some(Cut::NoUnwindData) => self.without_unwind_data += 1,
                None => {}
            }
            self.stacks.add(&sample.thread_name, locations, sample.nanos);
        });
        self.processes.reclaim_lanes(&mut self.samples);
    }

    /// Reads a process's modules now, while they are there.
    pub fn reread_maps(&mut self, pid: u32) {
        self.processes.reread(pid);
    }

    /// Whether any process has joined, and how many still run.
    #[cfg(feature = "record")]
    pub fn processes(&self) -> (bool, usize) {
        (self.processes.has_joined, self.processes.running())
    }

    /// Takes in the last samples, names their frames, and completes `coverage`.
    pub fn finish(mut self, mut coverage: Coverage) -> Profile {
        self.poll();
        let control = self.channel.control;
        coverage.lost = self.channel.samples.dropped();
        coverage.too_deep = self.too_deep;
        coverage.without_unwind_data = self.without_unwind_data;
        let damaged = self.malformed + self.samples.damaged() + self.processes.damaged();
        let counts = [
            (
                damaged,
                "times the shared ring was found damaged: the program wrote over it, so samples are missing and the counts may be wrong",
            ),
            (
                self.channel.notes.dropped(),
                "lists of modules found their ring full, so some frames may be unknown",
            ),
            (
                control.threads_on_timer.load(Relaxed).into(),
                "of the threads were refused a perf event, and used the timer",
            ),
            (
                control.threads_without_clock.load(Relaxed).into(),
                "of the threads were refused any clock, and went unsampled",
            ),
        ];
        let counts = counts.into_iter().filter(|(count, _)| *count > 0);
        coverage.remarks.extend(counts.map(|(count, what)| format!("{count} {what}")));
        naming::profile(self.stacks, &self.walker, coverage)
    }
}

/// Implemented for the headers on the wire, which hold only integers.
trait Header: Copy {}
impl Header for Sample {}
impl Header for super::probe::wire::Note {}

fn split_header<H: Header>(record: &[u8]) -> Option<(H, &[u8])> {
    let (header, rest) = record.split_at_checked(size_of::<H>())?;
    // SAFETY: `header` is long enough, and any bytes are a valid `Header`.
    Some((unsafe { header.as_ptr().cast::<H>().read_unaligned() }, rest))
}
