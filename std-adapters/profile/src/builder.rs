//! The one way to make a [`Profile`]. Each `u32` is an id that the same builder returned. Ids of one
//! kind count up from zero, and equal arguments get the same id.

use std::time::{Duration, SystemTime};

use hashbrown::HashMap;

use super::{
    Call, Coverage, Frame, Function, Location, Module, Profile, StackTotal, Thread, file_name,
    interner::Interner,
    timeline::{Change, Sample, Subject, Timeline},
};

/// One of the functions at an address.
#[derive(Clone, Copy, Debug)]
pub struct Name<'a> {
    /// Its name.
    pub function: &'a str,
    /// The source file, and the line in it.
    pub line: Option<(&'a str, u32)>,
}

/// Interns the parts of a profile, and sums its samples.
#[derive(Debug, Default)]
pub struct Builder {
    start: Option<SystemTime>,
    wall_time: Option<Duration>,
    timeline: Option<Timeline>,
    /// Samples and nanoseconds, by thread and call.
    totals: HashMap<(u32, u32), (u64, u64)>,
    calls: Interner<Call>,
    locations: Interner<Location>,
    /// The locations that are named later, by module and address.
    by_address: HashMap<(Option<u32>, u64), u32>,
    functions: Interner<Function>,
    threads: Interner<Thread>,
    files: Interner<String>,
    modules: Interner<Module>,
}

impl Builder {
    /// A builder that also keeps each [`sample`](Self::sample) and each lifetime, up to a limit.
    pub fn with_timeline() -> Self {
        Self { timeline: Some(Timeline::default()), ..Self::default() }
    }

    /// Says when the sampling began, and how long it went on.
    pub fn set_time(&mut self, start: SystemTime, wall_time: Duration) {
        (self.start, self.wall_time) = (Some(start), Some(wall_time));
    }

    /// `build_id` is in hexadecimal, or empty.
    pub fn module(&mut self, path: &str, build_id: &str) -> u32 {
        self.modules.intern(Module { path: path.into(), build_id: build_id.into() })
    }

    /// `address` is the module's own. `names` are the function there, then each one inlined into the
    /// one before. With none, it reads `module+0xaddress`, or `[unknown]` without a module.
    pub fn location<'a>(
        &mut self,
        module: Option<u32>,
        address: u64,
        names: impl IntoIterator<Item = Name<'a>>,
    ) -> u32 {
        let frames = self.frames(module, address, names);
        self.locations.intern(Location { module, address, frames })
    }

    /// A location that is only a name, such as `[truncated]`.
    pub fn marker(&mut self, name: &str) -> u32 {
        self.location(None, 0, [Name { function: name, line: None }])
    }

    /// A location whose names may come later, from [`name_location`](Self::name_location).
    pub fn unnamed_location(&mut self, module: Option<u32>, address: u64) -> u32 {
        let new = || self.locations.push(Location { module, address, frames: Vec::new() });
        *self.by_address.entry((module, address)).or_insert_with(new)
    }

    /// Like [`unnamed_location`](Self::unnamed_location), but always a new one: generated code at one
    /// address differs from process to process.
    pub fn private_location(&mut self, module: Option<u32>, address: u64) -> u32 {
        self.locations.push(Location { module, address, frames: Vec::new() })
    }

    /// Names, or names again, what [`unnamed_location`](Self::unnamed_location) returned.
    pub fn name_location<'a>(&mut self, location: u32, names: impl IntoIterator<Item = Name<'a>>) {
        let Location { module, address, .. } = self.locations.values[location as usize];
        self.locations.values[location as usize].frames = self.frames(module, address, names);
    }

    /// `caller` is `None` at a stack's root.
    pub fn call(&mut self, caller: Option<u32>, location: u32) -> u32 {
        self.calls.call(caller, location)
    }

    /// The innermost call of a stack, from its locations, outermost first. An empty one is `[unknown]`.
    pub fn stack(&mut self, locations: impl IntoIterator<Item = u32>) -> u32 {
        let innermost =
            (locations.into_iter()).fold(None, |caller, it| Some(self.call(caller, it)));
        innermost.unwrap_or_else(|| {
            let unknown = self.location(None, 0, []);
            self.call(None, unknown)
        })
    }

    /// A thread that is renamed, or whose process is, gets a new id here and stays one thread in the
    /// tables and the timeline. A `tid` or `pid` of zero is unknown.
    pub fn thread(&mut self, name: &str, tid: u32, pid: u32, process: &str) -> u32 {
        self.threads.intern(Thread { name: name.into(), tid, pid, process: process.into() })
    }

    /// Adds to a stack's totals. `call` is the innermost.
    pub fn add(&mut self, thread: u32, call: u32, samples: u64, nanos: u64) {
        let total = self.totals.entry((thread, call)).or_default();
        *total = (total.0.saturating_add(samples), total.1.saturating_add(nanos));
    }

    /// [Adds](Self::add) one sample of `nanos` of CPU time, and puts it on the timeline if there is
    /// one. `at` is the time since the start. Samples and lifetimes may come in any order.
    pub fn sample(&mut self, thread: u32, call: u32, at: Duration, nanos: u64) {
        self.add(thread, call, 1, nanos);
        if let Some(timeline) = &mut self.timeline {
            timeline.add_sample(Sample { thread, call, at: self::nanos(at), nanos });
        }
    }

    /// Without this, a thread starts with its first sample. A second start of the same `tid` and
    /// `pid` is another thread.
    pub fn thread_started(&mut self, thread: u32, at: Duration) {
        self.change(Subject::Thread(thread), true, at);
    }

    /// Without this, a thread ends with its process.
    pub fn thread_ended(&mut self, thread: u32, at: Duration) {
        self.change(Subject::Thread(thread), false, at);
    }

    /// Without this, a process starts with its first thread. A second start is another process.
    pub fn process_started(&mut self, pid: u32, at: Duration) {
        self.change(Subject::Process(pid), true, at);
    }

    /// Without this, a process outlives the profile.
    pub fn process_ended(&mut self, pid: u32, at: Duration) {
        self.change(Subject::Process(pid), false, at);
    }

    /// Fills in the `samples` and `sampled_time` of `coverage`, and remarks on a full timeline.
    pub fn finish(mut self, mut coverage: Coverage) -> Profile {
        for location in 0..self.locations.values.len() {
            if self.locations.values[location].frames.is_empty() {
                self.name_location(location as u32, []);
            }
        }
        let threads = self.threads.values;
        let mut totals: Vec<_> = (self.totals.into_iter())
            .map(|((thread, call), (samples, nanos))| StackTotal { thread, call, samples, nanos })
            .collect();
        totals.sort_unstable_by_key(|it| (it.call, &threads[it.thread as usize].name, it.thread));
        count(&totals, &mut coverage);
        coverage.remarks.extend(self.timeline.as_ref().and_then(Timeline::remark));
        Profile {
            coverage,
            start: self.start,
            wall_time: self.wall_time,
            has_estimated_counts: false,
            timeline: self.timeline,
            totals,
            calls: self.calls.values,
            locations: self.locations.values,
            functions: self.functions.values,
            threads,
            files: self.files.values,
            modules: self.modules.values,
        }
    }

    fn change(&mut self, subject: Subject, is_start: bool, at: Duration) {
        if let Some(timeline) = &mut self.timeline {
            timeline.add_change(Change { subject, is_start, at: nanos(at) });
        }
    }

    fn frames<'a>(
        &mut self,
        module: Option<u32>,
        address: u64,
        names: impl IntoIterator<Item = Name<'a>>,
    ) -> Vec<Frame> {
        let mut frames: Vec<_> = names.into_iter().map(|name| self.frame(module, name)).collect();
        if frames.is_empty() {
            let name = module.map_or("[unknown]".into(), |module| {
                format!("{}+{address:#x}", file_name(&self.modules.values[module as usize].path))
            });
            frames.push(self.frame(module, Name { function: &name, line: None }));
        }
        frames
    }

    fn frame(&mut self, module: Option<u32>, Name { function, line }: Name<'_>) -> Frame {
        let line = line.map(|(file, line)| (self.file(file), line));
        Frame { function: self.function(function, module), line }
    }

    pub(super) fn function(&mut self, name: &str, module: Option<u32>) -> u32 {
        self.functions.intern(Function { name: name.into(), module })
    }

    pub(super) fn file(&mut self, path: &str) -> u32 {
        self.files.intern(path.into())
    }

    /// [`location`](Self::location), for a caller that has the ids of the names already.
    pub(super) fn location_of_frames(
        &mut self,
        module: Option<u32>,
        address: u64,
        frames: Vec<Frame>,
    ) -> u32 {
        if frames.is_empty() {
            return self.location(module, address, []);
        }
        self.locations.intern(Location { module, address, frames })
    }
}

pub(super) fn count(totals: &[StackTotal], coverage: &mut Coverage) {
    coverage.samples = totals.iter().map(|total| total.samples).fold(0, u64::saturating_add);
    coverage.sampled_time = totals.iter().map(StackTotal::time).sum();
}

/// `time` in nanoseconds, saturating.
pub fn nanos(time: Duration) -> u64 {
    time.as_nanos().try_into().unwrap_or(u64::MAX)
}
