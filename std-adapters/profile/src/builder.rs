//! The one way to make a [`Profile`]. Each `u32` is an id that the same builder returned. Ids of one
//! kind count up from zero, and equal arguments get the same id.

use std::{
    collections::BTreeSet,
    time::{Duration, SystemTime},
};

use hashbrown::HashMap;

pub use crate::model::Segment;
use crate::{
    Coverage, Profile, ValueType, file_name,
    interner::Interner,
    model::{Call, Column, Frame, Function, Label, Location, Module, Row, Thread, add_to},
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

/// Interns the parts of a profile, and sums its samples. By default their values are
/// [`samples`](ValueType::samples) and [`cpu`](ValueType::cpu).
#[derive(Debug)]
pub struct Builder {
    start: Option<SystemTime>,
    wall_time: Option<Duration>,
    timeline: Option<Timeline>,
    rows: Interner<Row>,
    pub(crate) columns: Vec<Column>,
    pub(crate) calls: Interner<Call>,
    locations: Interner<Location>,
    /// The locations that are named later, by module and address.
    by_address: HashMap<(Option<u32>, u64), u32>,
    functions: Interner<Function>,
    threads: Interner<Thread>,
    strings: Interner<String>,
    /// Paths and build ids.
    modules: Interner<(String, String)>,
    /// With their modules.
    segments: BTreeSet<(u32, Segment)>,
}

impl Default for Builder {
    fn default() -> Self {
        Self::with_values([ValueType::samples(), ValueType::cpu()])
    }
}

impl Builder {
    /// A builder whose samples have values of these types. The last one is selected, as in pprof.
    ///
    /// # Panics
    /// If there are none.
    pub fn with_values(types: impl IntoIterator<Item = ValueType>) -> Self {
        let columns: Vec<_> = types.into_iter().map(Column::new).collect();
        assert!(!columns.is_empty(), "a profile needs a type of value");
        Self {
            start: None,
            wall_time: None,
            timeline: None,
            rows: Interner::default(),
            columns,
            calls: Interner::default(),
            locations: Interner::default(),
            by_address: HashMap::new(),
            functions: Interner::default(),
            threads: Interner::default(),
            strings: Interner::default(),
            modules: Interner::default(),
            segments: BTreeSet::new(),
        }
    }

    /// A builder that also keeps each [`sample`](Self::sample) and each lifetime, up to a limit.
    pub fn with_timeline() -> Self {
        Self { timeline: Some(Timeline::default()), ..Self::default() }
    }

    /// Appends a type of value, which becomes the selected one. It is zero in the samples so far.
    pub fn add_value_type(&mut self, value_type: ValueType) {
        let values = vec![0; self.rows.values.len()];
        self.columns.push(Column { values, ..Column::new(value_type) });
    }

    /// The types of value, in the order that [`add_values`](Self::add_values) takes them.
    pub fn value_types(&self) -> impl Iterator<Item = &ValueType> {
        self.columns.iter().map(|column| &column.value_type)
    }

    /// Says when the sampling began, and how long it went on.
    pub fn set_time(&mut self, start: SystemTime, wall_time: Duration) {
        (self.start, self.wall_time) = (Some(start), Some(wall_time));
    }

    /// `build_id` is in hexadecimal, or empty.
    pub fn module(&mut self, path: &str, build_id: &str) -> u32 {
        self.modules.intern((path.into(), build_id.into()))
    }

    /// Says where some of a module's code lies in its file, which other tools need to disassemble or
    /// name it from a pprof file. An address outside every segment is taken for an offset in the file.
    pub fn add_segment(&mut self, module: u32, segment: Segment) {
        self.segments.insert((module, segment));
    }

    /// [`add_segment`](Self::add_segment), to the module that `location` is in.
    #[doc(hidden)]
    pub fn add_segment_of(&mut self, location: u32, segment: Segment) {
        let module = self.locations.values[location as usize].module;
        self.segments.extend(module.map(|module| (module, segment)));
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
    #[doc(hidden)]
    pub fn unnamed_location(&mut self, module: Option<u32>, address: u64) -> u32 {
        let new = || self.locations.push(Location { module, address, frames: Vec::new() });
        *self.by_address.entry((module, address)).or_insert_with(new)
    }

    /// Like [`unnamed_location`](Self::unnamed_location), but always a new one: generated code at one
    /// address differs from process to process.
    #[doc(hidden)]
    pub fn private_location(&mut self, module: Option<u32>, address: u64) -> u32 {
        self.locations.push(Location { module, address, frames: Vec::new() })
    }

    /// Names, or names again, what [`unnamed_location`](Self::unnamed_location) returned.
    #[doc(hidden)]
    pub fn name_location<'a>(&mut self, location: u32, names: impl IntoIterator<Item = Name<'a>>) {
        let Location { module, address, .. } = self.locations.values[location as usize];
        self.locations.values[location as usize].frames = self.frames(module, address, names);
    }

    /// `caller` is `None` at a stack's root.
    pub fn call(&mut self, caller: Option<u32>, location: u32) -> u32 {
        self.calls.call(caller, location)
    }

    /// As [`call`](Self::call), if that call is there already.
    #[doc(hidden)]
    pub fn find_call(&self, caller: Option<u32>, location: u32) -> Option<u32> {
        self.calls.find_call(caller, location)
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
        let (name, process, labels) = (name.into(), process.into(), Box::default());
        self.threads.intern(Thread { name, tid, pid, process, labels })
    }

    /// The id of `thread` while it has these labels, as keys and values, in place of any others.
    pub fn labelled<'a>(
        &mut self,
        thread: u32,
        labels: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> u32 {
        let label =
            |(key, value)| Label { key: self.string(key), value: self.string(value), unit: None };
        let labels = labels.into_iter().map(label).collect();
        self.thread_with_labels(thread, labels)
    }

    /// Adds to a stack's totals, one value for each type in order. Missing values are zero, and
    /// further ones are ignored. `call` is the innermost.
    pub fn add_values(&mut self, thread: u32, call: u32, values: &[u64]) {
        let row = self.rows.intern(Row { thread, call }) as usize;
        for (index, column) in self.columns.iter_mut().enumerate() {
            column.values.resize(self.rows.values.len(), 0);
            add_to(&mut column.values[row], values.get(index).copied().unwrap_or(0));
        }
    }

    /// [`add_values`](Self::add_values) for the default types. If [`wall`](ValueType::wall) follows
    /// them, the time is added to that too.
    pub fn add(&mut self, thread: u32, call: u32, samples: u64, nanos: u64) {
        let has_wall = self.columns.get(2).is_some_and(|it| it.value_type.name == "wall");
        self.add_values(thread, call, &[samples, nanos, if has_wall { nanos } else { 0 }]);
    }

    /// Adds time that is only [`wall`](ValueType::wall) time, which must follow the default types.
    /// `waits` count as samples. With the time at which it ended, it goes on the timeline too.
    #[doc(hidden)]
    pub fn add_wait(
        &mut self,
        thread: u32,
        call: u32,
        end: Option<Duration>,
        waits: u64,
        nanos: u64,
    ) {
        self.add_values(thread, call, &[waits, 0, nanos]);
        if let Some((timeline, end)) = self.timeline.as_mut().zip(end) {
            timeline.add_sample(Sample { thread, call, at: self::nanos(end), nanos });
        }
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
        let module = |(path, build_id)| Module { path, build_id, segments: Vec::new() };
        let mut modules: Vec<_> = self.modules.values.into_iter().map(module).collect();
        for (module, segment) in self.segments {
            modules[module as usize].segments.push(segment);
        }
        coverage.remarks.extend(self.timeline.as_ref().and_then(Timeline::remark));
        let mut profile = Profile {
            coverage,
            start: self.start,
            wall_time: self.wall_time,
            has_estimated_counts: false,
            timeline: self.timeline,
            rows: self.rows.into_values(),
            selected: self.columns.len() - 1,
            columns: self.columns,
            calls: self.calls.into_values(),
            locations: self.locations.into_values(),
            functions: self.functions.into_values(),
            threads: self.threads.into_values(),
            strings: self.strings.into_values(),
            modules,
        };
        profile.tidy_rows(|_, _| true);
        profile
    }

    /// Adds the stacks of `profile`, with those of its values whose types this builder has.
    pub fn add_profile(&mut self, profile: &Profile) {
        let strings: Vec<_> = profile.strings.iter().map(|text| self.string(text)).collect();
        let string = |id: u32| strings[id as usize];
        let mut modules = Vec::new();
        for Module { path, build_id, segments } in &profile.modules {
            let module = self.module(path, build_id);
            segments.iter().for_each(|segment| self.add_segment(module, *segment));
            modules.push(module);
        }
        let module = |id: Option<u32>| id.map(|id| modules[id as usize]);
        let functions: Vec<_> =
            profile.functions.iter().map(|it| self.function(&it.name, module(it.module))).collect();
        let frame = |it: &Frame| Frame {
            function: functions[it.function as usize],
            line: it.line.map(|(file, line)| (string(file), line)),
            ..*it
        };
        let location = |it: &Location| {
            let frames = it.frames.iter().map(frame).collect();
            self.location_of_frames(module(it.module), it.address, frames)
        };
        let locations: Vec<_> = profile.locations.iter().map(location).collect();
        let mut calls = Vec::with_capacity(profile.calls.len());
        for call in &profile.calls {
            let caller = call.caller().map(|id| calls[id as usize]);
            calls.push(self.call(caller, locations[call.location as usize]));
        }
        let label = |it: &Label| Label {
            key: string(it.key),
            value: string(it.value),
            unit: it.unit.map(string),
        };
        let thread = |it: &Thread| {
            let labels = sorted(it.labels.iter().map(label).collect());
            self.threads.intern(Thread { labels, ..it.clone() })
        };
        let threads: Vec<_> = profile.threads.iter().map(thread).collect();

        let columns: Vec<_> = self.value_types().map(|it| profile.column(it)).collect();
        let mut values = Vec::new();
        for (index, row) in profile.rows.iter().enumerate() {
            values.clear();
            values.extend(columns.iter().map(|column| column.map_or(0, |it| it.values[index])));
            self.add_values(threads[row.thread as usize], calls[row.call as usize], &values);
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
        let frame = |(depth, name)| self.frame(module, name, depth > 0);
        let mut frames: Vec<_> = names.into_iter().enumerate().map(frame).collect();
        if frames.is_empty() {
            let name = module.map_or("[unknown]".into(), |module| {
                format!("{}+{address:#x}", file_name(&self.modules.values[module as usize].0))
            });
            frames.push(self.frame(module, Name { function: &name, line: None }, false));
        }
        frames
    }

    fn frame(&mut self, module: Option<u32>, name: Name<'_>, is_inlined: bool) -> Frame {
        let line = name.line.map(|(file, line)| (self.string(file), line));
        Frame { function: self.function(name.function, module), line, is_inlined }
    }

    pub(crate) fn function(&mut self, name: &str, module: Option<u32>) -> u32 {
        self.functions.intern(Function { name: name.into(), module })
    }

    pub(crate) fn string(&mut self, text: &str) -> u32 {
        self.strings.intern(text.into())
    }

    /// [`labelled`](Self::labelled), for a caller that has the ids of the strings already.
    pub(crate) fn thread_with_labels(&mut self, thread: u32, labels: Vec<Label>) -> u32 {
        let thread = self.threads.values[thread as usize].clone();
        self.threads.intern(Thread { labels: sorted(labels), ..thread })
    }

    /// [`location`](Self::location), for a caller that has the ids of the names already.
    pub(crate) fn location_of_frames(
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

fn sorted(mut labels: Vec<Label>) -> Box<[Label]> {
    labels.sort_unstable();
    labels.dedup();
    labels.into()
}

/// `time` in nanoseconds, saturating.
#[doc(hidden)]
pub fn nanos(time: Duration) -> u64 {
    time.as_nanos().try_into().unwrap_or(u64::MAX)
}
