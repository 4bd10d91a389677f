//! One profile while its samples come in. Its memory grows with distinct stacks, and not with time.

use std::{
    path::Path,
    time::{Duration, SystemTime},
};

use hashbrown::HashMap;
use sigring_probe::sys;
use sigring_profile::{
    BLOCKED, PYTHON_MODULE, RUNNABLE, TRUNCATED,
    builder::{Builder, Name},
    counted,
};

use super::{label_sets::LabelSets, truncation::Truncation};
use crate::{
    collector::event::{Frame, Process, Sample, ThreadState, text_of},
    wall::{Cause, Shortfall},
};

/// The root of the stacks that found the tree of calls full.
const OTHER_STACKS: &str = "[other stacks]";
/// The name of the threads that found no room for theirs.
const OTHER_THREADS: [u8; 16] = *b"[other threads]\0";
/// The functions that found the table of names full.
pub const OTHER_PYTHON: &str = "[other Python functions]";
/// In wall time, the CPU time that no sample stands for.
const NOT_SAMPLED: &str = "[not sampled]";
pub const JIT: &str = "[jit]";

/// Past these a profile gets coarser, and stops growing.
#[derive(Clone, Copy)]
pub struct Limits {
    pub threads: usize,
    pub calls: u32,
    /// For each key.
    pub label_values: usize,
}

/// What the profile says of a module.
pub struct ModuleName {
    pub path: Box<Path>,
    /// In hexadecimal.
    pub build_id: String,
}

/// What the ids in frames stand for.
#[derive(Default)]
pub struct Names {
    pub modules: HashMap<u32, ModuleName>,
    /// Each function's name and file.
    pub python: HashMap<u32, [Box<str>; 2]>,
}

/// A thread while it and its process keep their names.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct ThreadKey {
    pid: u32,
    pub tid: u32,
    process_name: [u8; 16],
    pub thread_name: [u8; 16],
}

impl ThreadKey {
    pub fn of(process: &Process, tid: u32, thread_name: [u8; 16]) -> Self {
        Self { pid: process.pid, tid, process_name: process.name, thread_name }
    }
}

pub struct PartialProfile {
    pub builder: Builder,
    pub ends: Truncation,
    /// The same for blocked time.
    pub wait_ends: Truncation,
    shortfall: Shortfall,
    /// The time spent at each location itself, by its id.
    pub self_nanos: Vec<u64>,
    /// The locations that have come since this was last emptied, with their ids.
    pub unnamed: Vec<(u32, Frame)>,
    /// How many processes and threads have started.
    pub starts: [u64; 2],
    limits: Limits,
    has_timeline: bool,
    began: (SystemTime, u64),
    /// Generated code's are under their process's id, and the rest under zero.
    locations: HashMap<(u32, u64), u32>,
    threads: HashMap<ThreadKey, u32>,
    labels: LabelSets,
    /// The last stack's locations and calls, from the root. The next one shares most of them.
    path: Vec<((u32, u64), u32)>,
    calls: u32,
    /// Samples that were counted past each of the limits.
    coarse: [u64; 2],
}

impl PartialProfile {
    pub fn new(limits: Limits, has_timeline: bool) -> Self {
        let builder = if has_timeline { Builder::with_timeline() } else { Builder::default() };
        let (ends, self_nanos, unnamed, locations, threads, path) = Default::default();
        let began = (SystemTime::now(), sys::now());
        Self {
            builder,
            ends,
            wait_ends: Truncation::default(),
            shortfall: Shortfall::default(),
            self_nanos,
            unnamed,
            limits,
            has_timeline,
            began,
            locations,
            threads,
            labels: LabelSets::new(limits.label_values),
            path,
            calls: 0,
            coarse: [0; 2],
            starts: [0; 2],
        }
    }

    fn since_start(&self, time: u64) -> Duration {
        Duration::from_nanos(time.saturating_sub(self.began.1))
    }

    /// Adds `count` such samples. A timeline takes them one by one.
    pub fn add(&mut self, sample: &Sample<'_>, count: u64, names: &Names) {
        self.ends.add(sample, count);
        let (thread, call) = self.row(sample, count, count * sample.nanos, names);
        if self.has_timeline {
            self.builder.sample(thread, call, self.since_start(sample.time), sample.nanos);
        } else {
            self.builder.add(thread, call, count, count * sample.nanos);
        }
    }

    /// Adds time that is only wall time.
    pub fn add_span(
        &mut self,
        sample: &Sample<'_>,
        (state, waits, cause): (ThreadState, u64, Option<Cause>),
        names: &Names,
    ) {
        let (thread, caller) = self.row(sample, waits, 0, names);
        let marker = self.builder.marker(match state {
            ThreadState::Blocked => BLOCKED,
            ThreadState::Runnable => RUNNABLE,
            ThreadState::Unsampled => NOT_SAMPLED,
        });
        if state == ThreadState::Blocked {
            self.wait_ends.add(sample, 1);
            self.shortfall.add(sample.nanos, cause, &text_of(&sample.process.name));
        }
        let call = self.builder.call(Some(caller), marker);
        let end = (state != ThreadState::Unsampled).then(|| self.since_start(sample.time));
        self.builder.add_wait(thread, call, end, waits, sample.nanos);
    }

    /// The ids of a sample's thread and of its innermost call.
    fn row(
        &mut self,
        sample: &Sample<'_>,
        count: u64,
        cpu_nanos: u64,
        names: &Names,
    ) -> (u32, u32) {
        let (thread, is_coarse) = self.thread(sample.process, sample.tid, sample.thread_name);
        self.coarse[0] += if is_coarse { count } else { 0 };
        let thread = self.labels.thread(&mut self.builder, thread, sample.labels, count);
        let call = self.call(sample, cpu_nanos, names).unwrap_or_else(|| {
            self.coarse[1] += count;
            let root = self.builder.marker(OTHER_STACKS);
            let is_known = |key| self.locations.get(&key).copied();
            let leaf = is_known(key(sample.process, sample.frames[0]));
            self.builder.stack([root].into_iter().chain(leaf))
        });
        (thread, call)
    }

    /// `None` for a new stack, once the tree of calls is full.
    fn call(&mut self, sample: &Sample<'_>, cpu_nanos: u64, names: &Names) -> Option<u32> {
        const CUT: (u32, u64) = (u32::MAX, 0);
        let (is_whole, is_full) = (sample.ending.is_whole(), self.calls >= self.limits.calls);
        let frames = sample.frames.iter().rev().map(|frame| (key(sample.process, *frame), *frame));
        let steps = (!is_whole).then_some((CUT, Frame::Unknown)).into_iter().chain(frames);
        let mut len = 0;
        for (key, frame) in steps {
            if self.path.get(len).is_none_or(|(known, _)| *known != key) {
                self.path.truncate(len);
                let location = match key {
                    CUT => self.builder.marker(TRUNCATED),
                    _ if is_full => *self.locations.get(&key)?,
                    _ => self.location(key, frame, names),
                };
                let caller = self.path.last().map(|(_, call)| *call);
                let call = match is_full {
                    true => self.builder.find_call(caller, location)?,
                    false => self.builder.call(caller, location),
                };
                self.calls = self.calls.max(call + 1);
                self.path.push((key, call));
            }
            len += 1;
        }
        let (leaf, call) = self.path[len - 1];
        if let Some(location) = self.locations.get(&leaf).map(|id| *id as usize) {
            self.self_nanos.resize(self.self_nanos.len().max(location + 1), 0);
            self.self_nanos[location] += cpu_nanos;
        }
        Some(call)
    }

    fn location(&mut self, key: (u32, u64), frame: Frame, names: &Names) -> u32 {
        if let Some(location) = self.locations.get(&key) {
            return *location;
        }
        let location = match frame {
            Frame::Unknown => self.builder.location(None, 0, []),
            Frame::Jit { address } => {
                let module = self.builder.module(JIT, "");
                self.builder.private_location(Some(module), address)
            }
            Frame::Python { function, line } => {
                let module = self.builder.module(PYTHON_MODULE, "");
                let name = match function.and_then(|id| names.python.get(&id)) {
                    Some([function, file]) => {
                        Name { function, line: (line != 0).then_some((file, line)) }
                    }
                    None => Name { function: OTHER_PYTHON, line: None },
                };
                self.builder.location(Some(module), 0, [name])
            }
            Frame::Module { module, address } => {
                let ModuleName { path, build_id } = &names.modules[&module];
                let module = self.builder.module(&path.to_string_lossy(), build_id);
                self.builder.unnamed_location(Some(module), address)
            }
        };
        self.locations.insert(key, location);
        self.unnamed.push((location, frame));
        location
    }

    /// Also says whether it came past the limit, and so has no ids.
    fn thread(&mut self, process: &Process, tid: u32, name: [u8; 16]) -> (u32, bool) {
        let mut key = ThreadKey::of(process, tid, name);
        let is_coarse =
            self.threads.len() >= self.limits.threads && !self.threads.contains_key(&key);
        if is_coarse {
            (key.pid, key.tid) = (0, 0);
            // A program may name a thread for each job.
            if self.threads.len() >= 2 * self.limits.threads && !self.threads.contains_key(&key) {
                (key.process_name, key.thread_name) = (OTHER_THREADS, OTHER_THREADS);
            }
        }
        let thread = self.threads.entry(key).or_insert_with(|| {
            self.builder.thread(
                &text_of(&key.thread_name),
                key.tid,
                key.pid,
                &text_of(&key.process_name),
            )
        });
        (*thread, is_coarse)
    }

    pub fn process_started(&mut self, pid: u32, time: u64) {
        self.starts[0] += 1;
        self.builder.process_started(pid, self.since_start(time));
    }

    pub fn process_ended(&mut self, pid: u32, time: u64, had_generated_code: bool) {
        self.builder.process_ended(pid, self.since_start(time));
        if had_generated_code {
            // The next process with this id has other code at those addresses.
            self.locations.retain(|(owner, _), _| *owner != pid);
            self.path.clear();
        }
    }

    /// Gives the next sample at this address of generated code a new location.
    pub fn forget_generated(&mut self, pid: u32, address: u64) {
        self.locations.remove(&(pid, Frame::Jit { address }.to_word()));
        self.path.clear();
    }

    /// Only a timeline shows a thread that has no sample.
    pub fn thread_changed(&mut self, process: &Process, tid: u32, time: u64, has_started: bool) {
        self.starts[1] += u64::from(has_started);
        if self.has_timeline && self.threads.len() < self.limits.threads {
            let (thread, at) = (self.thread(process, tid, process.name).0, self.since_start(time));
            match has_started {
                true => self.builder.thread_started(thread, at),
                false => self.builder.thread_ended(thread, at),
            }
        }
    }

    /// Sets the profile's times, and says where it is coarser than its samples.
    pub fn close(&mut self) -> Vec<String> {
        self.builder.set_time(self.began.0, self.since_start(sys::now()));
        let Limits { threads, calls, .. } = self.limits;
        let remarks = [
            format!(
                "came after the first {threads} threads. Those have no ids, and are counted under their first {threads} names or [other threads]"
            ),
            format!(
                "came after the first {calls} distinct calls. Those are counted under {OTHER_STACKS}"
            ),
        ];
        let remarks = self.coarse.into_iter().zip(remarks).filter(|(count, _)| *count > 0);
        let remarks = remarks.map(|(count, what)| format!("{} {what}", counted(count, "sample")));
        remarks.chain(self.labels.remarks()).chain(self.shortfall.remarks()).collect()
    }
}

fn key(process: &Process, frame: Frame) -> (u32, u64) {
    (if matches!(frame, Frame::Jit { .. }) { process.pid } else { 0 }, frame.to_word())
}

#[cfg(test)]
mod tests;
