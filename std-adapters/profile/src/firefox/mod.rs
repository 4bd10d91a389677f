//! A timeline in the Firefox Profiler's processed format. Frames are labels, so the viewer asks no
//! symbol server, and inlined functions stay.

use std::{
    io::{self, BufWriter, Write},
    time::UNIX_EPOCH,
};

use flate2::{Compression, write::GzEncoder};
use fxprof_processed_profile::{
    self as fx, CategoryColor, CategoryHandle, CpuDelta, FrameFlags, FrameInfo, ProcessHandle,
    SamplingInterval, StackHandle, ThreadHandle, Timestamp,
};
use hashbrown::HashMap;

use super::{
    Profile, RUNNABLE, ValueType,
    timeline::{Change, Sample, Subject, Timeline},
};

/// The viewer draws a stack up to the thread's next sample, so a pause this long is marked.
const PAUSE_NANOS: u64 = 50_000_000;
const WAIT_PIECE_NANOS: u64 = 10_000_000;
const MAX_WAIT_PIECES: u64 = 100;
const MODULE_COLORS: [CategoryColor; 7] = [
    CategoryColor::Orange,
    CategoryColor::Blue,
    CategoryColor::Green,
    CategoryColor::Purple,
    CategoryColor::Yellow,
    CategoryColor::Magenta,
    CategoryColor::Brown,
];
/// The viewer counts categories in a byte.
const MAX_CATEGORIES: usize = 250;

pub(super) fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let timeline = profile.timeline.as_ref().ok_or_else(|| {
        let cause =
            "this profile has totals and no timeline; `sigring record -o NAME.json.gz` records one";
        io::Error::new(io::ErrorKind::InvalidInput, cause)
    })?;
    let mut samples = Vec::with_capacity(timeline.samples.len());
    for sample in &timeline.samples {
        match profile.state_of(sample.call) {
            Some(_) => samples.extend(pieces(*sample)),
            None => samples.push(*sample),
        }
    }
    samples.sort_by_key(|sample| sample.at);
    let mut changes = timeline.changes.clone();
    changes.sort_by_key(|change| change.at);

    let mut writer = Writer::new(profile, timeline);
    let mut changes = changes.into_iter().peekable();
    for sample in &samples {
        let is_before = |it: &Change| it.at < sample.at || it.at == sample.at && it.is_start;
        while let Some(change) = changes.next_if(is_before) {
            writer.change(change);
        }
        writer.sample(sample);
    }
    changes.for_each(|change| writer.change(change));

    let mut gzip = BufWriter::new(GzEncoder::new(out, Compression::default()));
    serde_json::to_writer(&mut gzip, &writer.finish())?;
    gzip.into_inner()?.finish().map(drop)
}

/// A wait as samples at the starts of its parts, so that any range in the viewer has its share of it.
fn pieces(wait: Sample) -> impl Iterator<Item = Sample> {
    let count = (wait.nanos / WAIT_PIECE_NANOS).clamp(1, MAX_WAIT_PIECES);
    let (start, nanos) = (wait.at.saturating_sub(wait.nanos), wait.nanos / count);
    (0..count).map(move |index| Sample { at: start + index * nanos, nanos, ..wait })
}

struct Process {
    handle: ProcessHandle,
    /// Whether its start or its end was told. A wait may begin before its start is.
    is_known: bool,
    /// Into `Writer::tracks`, by tid.
    threads: HashMap<u32, usize>,
}

/// One life of a thread.
struct Track {
    handle: ThreadHandle,
    has_started: bool,
    has_ended: bool,
    last_sample_at: Option<u64>,
    nanos: u64,
    cpu_nanos: u64,
}

struct Writer<'a> {
    profile: &'a Profile,
    out: fx::Profile,
    period: u64,
    /// The newest process of each pid.
    processes: HashMap<u32, Process>,
    tracks: Vec<Track>,
    /// By track and call.
    stacks: HashMap<(usize, u32), StackHandle>,
    /// By module, so that the colours tell libraries apart.
    categories: HashMap<u32, CategoryHandle>,
    /// `None` if the waits have samples.
    pause: Option<FrameInfo>,
    /// For the stacks that end in `[blocked]`, and in `[runnable]`.
    states: [CategoryHandle; 2],
}

impl<'a> Writer<'a> {
    fn new(profile: &'a Profile, timeline: &Timeline) -> Self {
        let period = 1_000_000_000 / u64::from(profile.coverage.hz.clamp(1, 1_000_000));
        let title = timeline.remark().map_or("sigring".into(), |it| format!("sigring: {it}"));
        let start = profile.start.unwrap_or(UNIX_EPOCH).max(UNIX_EPOCH);
        let mut out = fx::Profile::new(&title, start.into(), SamplingInterval::from_nanos(period));
        out.set_symbolicated(true);
        let idle = out.add_category("Idle", CategoryColor::Transparent);
        let has_waits = profile.column(&ValueType::wall()).is_some();
        let pause = (!has_waits).then(|| label(&mut out, "[not running]", idle));
        let states = [("Blocked", CategoryColor::Gray), ("Runnable", CategoryColor::Red)]
            .map(|(name, color)| if has_waits { out.add_category(name, color) } else { idle });
        let (processes, tracks, stacks, categories) = Default::default();
        Self { profile, out, period, processes, tracks, stacks, categories, pause, states }
    }

    fn change(&mut self, Change { subject, is_start, at }: Change) {
        match (subject, is_start) {
            (Subject::Process(pid), true) => {
                if self.processes.get(&pid).is_some_and(|it| it.is_known) {
                    self.processes.remove(&pid);
                }
                self.process(pid, at).is_known = true;
            }
            (Subject::Process(pid), false) => {
                let Some(process) = self.processes.get_mut(&pid) else { return };
                process.is_known = true;
                self.out.set_process_end_time(process.handle, time(at));
                for track in Vec::from_iter(process.threads.values().copied()) {
                    self.end(track, at);
                }
            }
            (Subject::Thread(id), true) => {
                let thread = &self.profile.threads[id as usize];
                let earlier = self.process(thread.pid, at).threads.get(&thread.tid).copied();
                if let Some(earlier) =
                    earlier.filter(|it| self.tracks[*it].has_started || self.tracks[*it].has_ended)
                {
                    self.process(thread.pid, at).threads.remove(&thread.tid);
                    self.end(earlier, at);
                }
                let track = self.track(id, at);
                self.tracks[track].has_started = true;
            }
            (Subject::Thread(id), false) => {
                // An end may carry the name that the thread started with, so it renames nothing.
                let thread = &self.profile.threads[id as usize];
                let known = self.process(thread.pid, at).threads.get(&thread.tid).copied();
                let track = known.unwrap_or_else(|| self.track(id, at));
                self.end(track, at);
            }
        }
    }

    fn end(&mut self, track: usize, at: u64) {
        let track = &mut self.tracks[track];
        if !std::mem::replace(&mut track.has_ended, true) {
            self.out.set_thread_end_time(track.handle, time(at));
        }
    }

    fn process(&mut self, pid: u32, at: u64) -> &mut Process {
        self.processes.entry(pid).or_insert_with(|| Process {
            handle: self.out.add_process("", pid, time(at)),
            is_known: false,
            threads: HashMap::new(),
        })
    }

    /// The thread's present life, which takes its newest names.
    fn track(&mut self, thread: u32, at: u64) -> usize {
        let thread = &self.profile.threads[thread as usize];
        let new = self.tracks.len();
        let process = self.process(thread.pid, at);
        let (process, track) = (process.handle, *process.threads.entry(thread.tid).or_insert(new));
        if track == new {
            let handle =
                self.out.add_thread(process, thread.tid, time(at), thread.tid == thread.pid);
            self.tracks.push(Track {
                handle,
                has_started: false,
                has_ended: false,
                last_sample_at: None,
                nanos: 0,
                cpu_nanos: 0,
            });
        }
        self.out.set_process_name(process, &thread.process);
        self.out.set_thread_name(self.tracks[track].handle, &thread.name);
        track
    }

    fn sample(&mut self, &Sample { thread, call, at, nanos }: &Sample) {
        let cpu_nanos = if self.profile.state_of(call).is_some() { 0 } else { nanos };
        let track = self.track(thread, at.saturating_sub(cpu_nanos));
        let stack = self.stack(track, call);
        let track = &mut self.tracks[track];
        if let Some(last) = track.last_sample_at.replace(at)
            && let Some(pause) = self.pause.clone()
            && (at - last).saturating_sub(nanos) > PAUSE_NANOS.max(2 * self.period)
        {
            let pause = self.out.intern_stack_frames(track.handle, [pause].into_iter());
            self.out.add_sample(track.handle, time(last + self.period), pause, CpuDelta::ZERO, 0);
        }
        // A sample can stand for several periods. Rounding the running total loses no time.
        let steps = |total: &mut u64, more: u64, unit: u64| {
            let before = std::mem::replace(total, total.saturating_add(more));
            total.saturating_add(unit / 2) / unit - before.saturating_add(unit / 2) / unit
        };
        let weight = steps(&mut track.nanos, nanos, self.period).try_into().unwrap_or(i32::MAX);
        let cpu = CpuDelta::from_micros(steps(&mut track.cpu_nanos, cpu_nanos, 1000));
        self.out.add_sample(track.handle, time(at), stack, cpu, weight);
    }

    fn stack(&mut self, track: usize, innermost: u32) -> Option<StackHandle> {
        let (profile, thread) = (self.profile, self.tracks[track].handle);
        let (mut new_calls, mut next, mut stack) = (Vec::new(), Some(innermost), None);
        while let Some(call) = next {
            stack = self.stacks.get(&(track, call)).copied();
            if stack.is_some() {
                break;
            }
            new_calls.push(call);
            next = profile.calls[call as usize].caller();
        }
        for call in new_calls.into_iter().rev() {
            let location = &profile.locations[profile.calls[call as usize].location as usize];
            let category = match profile.state_of(call) {
                Some(state) => self.states[usize::from(state == RUNNABLE)],
                None => location.module.map_or(CategoryHandle::OTHER, |it| self.category(it)),
            };
            for frame in &location.frames {
                let frame = label(&mut self.out, profile.name(frame.function), category);
                let frame = self.out.intern_frame(thread, frame);
                stack = Some(self.out.intern_stack(thread, stack, frame));
            }
            self.stacks.insert((track, call), stack?);
        }
        stack
    }

    fn category(&mut self, module: u32) -> CategoryHandle {
        let count = self.categories.len();
        *self.categories.entry(module).or_insert_with(|| {
            if count >= MAX_CATEGORIES {
                return CategoryHandle::OTHER;
            }
            let name = super::file_name(&self.profile.modules[module as usize].path);
            self.out.add_category(name, MODULE_COLORS[count % MODULE_COLORS.len()])
        })
    }

    fn finish(mut self) -> fx::Profile {
        if self.tracks.is_empty() {
            // The viewer refuses a profile with no thread.
            let process = self.out.add_process("No samples were taken", 0, time(0));
            self.out.add_thread(process, 0, time(0), true);
        }
        if let Some(busiest) = self.tracks.iter().max_by_key(|track| track.cpu_nanos) {
            self.out.add_initial_selected_thread(busiest.handle);
        }
        self.out
    }
}

fn label(out: &mut fx::Profile, name: &str, category: CategoryHandle) -> FrameInfo {
    let frame = fx::Frame::Label(out.intern_string(name));
    FrameInfo { frame, category_pair: category.into(), flags: FrameFlags::empty() }
}

fn time(nanos: u64) -> Timestamp {
    Timestamp::from_nanos_since_reference(nanos)
}

#[cfg(all(test, feature = "all"))]
mod tests;
