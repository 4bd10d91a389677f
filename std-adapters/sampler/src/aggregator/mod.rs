//! The sink that makes profiles. The draining thread counts, and follows the maps of generated code.
//! Other names are found on another thread.

mod account;
mod interval_counts;
mod jit;
mod label_sets;
mod map_file;
mod partial_profile;
mod symbolizer;
mod truncation;

use std::{
    io, mem,
    sync::{
        Arc,
        atomic::Ordering::Relaxed,
        mpsc::{self, SyncSender},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use hashbrown::HashMap;
use sigring_probe::sys;
use sigring_profile::{Coverage, Evidence, Unsampled, ValueType, file_name};

use super::collector::{
    event::{Event, Frame, Sample, Sink},
    max_held_files,
};
pub use account::Account;
use interval_counts::IntervalCounts;
use jit::{InheritedMaps, JitNames};
use partial_profile::{Limits, ModuleName, Names, PartialProfile};
pub use symbolizer::{Delivery, Part};
use symbolizer::{Job, SharedProgress, Symbolizer};

/// About 200 MB, and as much again for labels.
const LIMITS: Limits = Limits { threads: 1 << 16, calls: 1 << 22, label_values: 1 << 16 };
/// For the sum of a run that may never end, whose intervals have the detail.
const LIMITS_BESIDE_INTERVALS: Limits =
    Limits { threads: 1 << 8, calls: 1 << 19, label_values: 1 << 10 };
/// Naming that falls further behind holds the draining up, and samples are lost and counted.
const BATCHES_IN_FLIGHT: usize = 4096;
/// A symbolizer that wakes for a few names spends its time on bringing symbols into the CPU's caches.
const BETWEEN_NAMINGS: Duration = Duration::from_millis(500);
/// This many names do not wait, since a file that is overwritten meanwhile loses them.
const PROMPT_NAMES: u64 = 1024;

const PARTS: [Part; 2] = [Part::Whole, Part::Interval];

fn limits(is_a_sum: bool, has_wall: bool) -> Limits {
    let mut limits = if is_a_sum { LIMITS_BESIDE_INTERVALS } else { LIMITS };
    if has_wall {
        // Each idle thread takes a place, and is known as idle only under its own id.
        limits.threads = limits.threads.max(1 << 14);
        // Each thread has a set of labels for each kind of wait.
        limits.label_values = limits.label_values.max(1 << 14);
    }
    limits
}

pub struct Aggregator {
    /// By [`Part`], each with the account at its start.
    partials: [Option<(PartialProfile, Account)>; 2],
    /// Where samples go first, if there are intervals and no timeline.
    interval_counts: Option<Box<IntervalCounts>>,
    has_timeline: bool,
    /// Set it before the first profile begins, if spans will come.
    pub has_wall: bool,
    /// What every profile's coverage starts from.
    blank: Coverage,
    evidence: Evidence,
    names: Names,
    /// The processes that have run generated code.
    generating: HashMap<u32, JitNames>,
    inherited_maps: InheritedMaps,
    /// The time of the last sample in generated code whose process keeps a map.
    last_mapped_sample: u64,
    /// How many files may wait for the symbolizer.
    max_queued_files: usize,
    batch: Vec<Job>,
    /// When `batch` goes. Only names can wait.
    batch_due: Instant,
    progress: Arc<SharedProgress>,
    /// `None` only while it is dropped.
    symbolizer: Option<(SyncSender<Vec<Job>>, JoinHandle<()>)>,
    /// The thread that names.
    pub symbolizer_tid: u32,
}

impl Aggregator {
    /// Each finished profile goes to `outbox`, which hangs up after this is dropped.
    pub fn start(
        blank: Coverage,
        has_timeline: bool,
        outbox: SyncSender<Delivery>,
    ) -> io::Result<Self> {
        let (jobs, inbox) = mpsc::sync_channel(BATCHES_IN_FLIGHT);
        let (tell_tid, tid) = mpsc::channel();
        let progress = Arc::<SharedProgress>::default();
        let shared = Arc::clone(&progress);
        let symbolizer = thread::Builder::new().name("sigring-names".into()).spawn(move || {
            let _ = tell_tid.send(sys::thread_id());
            Symbolizer::default().run(inbox, &shared, &outbox);
        })?;
        let (partials, names, generating, batch) = Default::default();
        let (symbolizer, symbolizer_tid) =
            (Some((jobs, symbolizer)), tid.recv().map_err(io::Error::other)?);
        Ok(Self {
            partials,
            interval_counts: None,
            has_timeline,
            has_wall: false,
            blank,
            evidence: Evidence::default(),
            names,
            generating,
            inherited_maps: InheritedMaps::new(),
            last_mapped_sample: 0,
            max_queued_files: max_held_files() / 2,
            batch,
            batch_due: Instant::now(),
            progress,
            symbolizer,
            symbolizer_tid,
        })
    }

    /// Starts a profile of the samples from now on. Begin an interval before the whole.
    pub fn begin(&mut self, part: Part, account: Account) {
        self.take_interval_counts();
        if part == Part::Interval && !self.has_timeline {
            self.interval_counts.get_or_insert_with(|| Box::new(IntervalCounts::new()));
        }
        let is_a_sum = part == Part::Whole && self.interval_counts.is_some();
        let mut partial = PartialProfile::new(limits(is_a_sum, self.has_wall), self.has_timeline);
        if self.has_wall {
            partial.builder.add_value_type(ValueType::wall());
        }
        self.partials[part as usize] = Some((partial, account));
    }

    /// Adds to what the next whole profile says about its missing time.
    pub fn explain(&mut self, unsampled: Vec<Unsampled>, obstacles: Vec<String>) {
        self.evidence.unsampled.extend(unsampled);
        self.evidence.obstacles.extend(obstacles);
    }

    /// Ends a profile, if it was begun, and has it named and delivered.
    pub fn finish(&mut self, part: Part, account: Account, remarks: Vec<String>) {
        self.take_interval_counts();
        for pid in Vec::from_iter(self.generating.keys().copied()) {
            self.settle_generated(pid, &[part], false);
        }
        let Some((mut partial, earlier)) = self.partials[part as usize].take() else { return };
        let mut coverage = self.blank.clone();
        coverage.remarks.extend(remarks.into_iter().chain(partial.close()));
        let evidence = &mut coverage.evidence;
        [evidence.processes, evidence.threads] = partial.starts;
        if part == Part::Whole {
            evidence.unsampled.append(&mut self.evidence.unsampled);
            evidence.obstacles.append(&mut self.evidence.obstacles);
        }
        account.enter(&earlier, &mut coverage);
        let name_of =
            |module| file_name(&self.names.modules[&module].path.to_string_lossy()).to_owned();
        partial.ends.account(&mut coverage, name_of);
        coverage.remarks.extend(partial.wait_ends.remark("blocked time", name_of));
        let (builder, coverage) = (Box::new(partial.builder), Box::new(coverage));
        self.push_urgent(Job::Finish { part, builder, self_nanos: partial.self_nanos, coverage });
        self.progress.is_awaited.store(part == Part::Whole, Relaxed);
        self.flush();
    }

    /// When the next drain should come at the latest, so that code which replaces other code is
    /// told from it.
    pub fn drain_due(&self) -> Option<Instant> {
        let age = Duration::from_nanos(sys::now().saturating_sub(self.last_mapped_sample));
        (age < 10 * jit::BETWEEN_LOOKS).then(|| Instant::now() + jit::BETWEEN_LOOKS)
    }

    /// Passes the new work on, unless it is only names that can wait. Call after each drain.
    pub fn flush(&mut self) {
        let unread = self.generating.iter().filter(|(_, names)| names.has_unread_lines());
        for pid in Vec::from_iter(unread.map(|(pid, _)| *pid)) {
            self.read_map(pid, false);
        }
        self.send_batch();
    }

    fn send_batch(&mut self) {
        let can_wait =
            Instant::now() < self.batch_due && self.progress.locations.load(Relaxed) > PROMPT_NAMES;
        if let Some((jobs, _)) =
            self.symbolizer.as_ref().filter(|_| !can_wait && !self.batch.is_empty())
        {
            self.batch_due = Instant::now() + BETWEEN_NAMINGS;
            // A symbolizer that has panicked shows when it is joined.
            let _ = jobs.send(mem::take(&mut self.batch));
        }
    }

    /// Stops naming, for a caller that wants no more profiles.
    pub fn abandon(&self) {
        self.progress.is_abandoned.store(true, Relaxed);
    }

    fn push_urgent(&mut self, job: Job) {
        self.batch.push(job);
        self.batch_due = Instant::now();
    }

    /// Holds the draining up while the files that wait for the symbolizer could use up the descriptors.
    fn wait_for_symbolizer(&mut self) {
        while self.progress.queued_files.load(Relaxed) > self.max_queued_files
            && self.symbolizer.as_ref().is_some_and(|(_, thread)| !thread.is_finished())
        {
            self.send_batch();
            thread::sleep(Duration::from_millis(1));
        }
    }

    /// Brings the names of generated code up to the sample's time.
    fn see_generated(&mut self, sample: &Sample<'_>) {
        let pid = sample.process.pid;
        let mut addresses = (sample.frames.iter())
            .filter_map(
                |frame| if let Frame::Jit { address } = frame { Some(*address) } else { None },
            )
            .peekable();
        let Some(&innermost) = addresses.peek() else { return };
        let names = self.generating.entry(pid).or_insert_with(|| JitNames::new(sample.process));
        names.inherit(sample.process.inherited_map, &mut self.inherited_maps);
        if names.is_behind(sample.time, innermost) {
            self.read_map(pid, false);
        }
        let names = self.generating.get_mut(&pid).expect("it was just entered");
        addresses.for_each(|address| names.see(address).sampled_at = sample.time);
        if names.has_own_map() {
            self.last_mapped_sample = sample.time;
        }
    }

    fn read_map(&mut self, pid: u32, has_ended: bool) {
        let replaced = self.generating.get_mut(&pid).map(|names| names.read(has_ended));
        let Some(replaced) = replaced.filter(|it| !it.is_empty()) else { return };
        // The samples so far are of the old code.
        self.take_interval_counts();
        for address in replaced {
            self.open_partials().for_each(|partial| partial.forget_generated(pid, address));
            if let Some(mut old) = self.generating.get_mut(&pid).and_then(|it| it.replace(address))
            {
                self.batch.extend(PARTS.into_iter().filter_map(|part| old.settle(part)));
            }
        }
    }

    /// Names a process's generated code in these profiles, which can wait for no more lines.
    fn settle_generated(&mut self, pid: u32, parts: &[Part], has_ended: bool) {
        self.read_map(pid, has_ended);
        if let Some(names) = self.generating.get_mut(&pid) {
            parts.iter().for_each(|part| self.batch.extend(names.settle(*part)));
            self.batch.extend(names.trouble.take().map(Job::Remark));
        }
    }

    fn open_partials(&mut self) -> impl Iterator<Item = &mut PartialProfile> {
        self.partials.iter_mut().flatten().map(|(partial, _)| partial)
    }

    fn count(&mut self, sample: &Sample<'_>) {
        self.see_generated(sample);
        if !self.interval_counts.as_mut().is_some_and(|interval_counts| interval_counts.add(sample))
        {
            self.take_interval_counts();
            self.add(sample, 1);
        }
    }

    fn take_interval_counts(&mut self) {
        if let Some(mut interval_counts) = self.interval_counts.take() {
            interval_counts.take(|sample, count| self.add(sample, count));
            self.interval_counts = Some(interval_counts);
        }
    }

    fn add(&mut self, sample: &Sample<'_>, count: u64) {
        self.add_with(sample.process.pid, |partial, names| partial.add(sample, count, names));
    }

    fn add_with(&mut self, pid: u32, add: impl Fn(&mut PartialProfile, &Names)) {
        for (part, partial) in PARTS.into_iter().zip(&mut self.partials) {
            let Some((partial, _)) = partial else { continue };
            add(partial, &self.names);
            for (location, frame) in partial.unnamed.drain(..) {
                match frame {
                    Frame::Module { module, address } => {
                        self.batch.push(Job::Name { part, location, module, address });
                        self.progress.locations.fetch_add(1, Relaxed);
                    }
                    Frame::Jit { address } => {
                        if let Some(names) = self.generating.get_mut(&pid) {
                            names.add_location(address, part, location);
                        }
                    }
                    Frame::Unknown | Frame::Python { .. } => {}
                }
            }
        }
    }
}

impl Sink for Aggregator {
    fn take(&mut self, event: Event<'_>) {
        // These take away what names a frame.
        if matches!(event, Event::ProcessEnded { .. } | Event::ModuleClosed { .. }) {
            self.take_interval_counts();
        }
        match event {
            Event::Sample(sample) => self.count(&sample),
            Event::Span { sample, state, waits, cause } => {
                self.see_generated(&sample);
                self.add_with(sample.process.pid, |partial, names| {
                    partial.add_span(&sample, (state, waits, cause), names);
                });
            }
            Event::ProcessStarted { process, time } => {
                self.open_partials().for_each(|partial| partial.process_started(process.pid, time));
            }
            Event::ProcessEnded { pid, time } => {
                self.settle_generated(pid, &PARTS, true);
                let has_generated = self.generating.remove(&pid).is_some();
                self.open_partials()
                    .for_each(|partial| partial.process_ended(pid, time, has_generated));
                // Its program may be overwritten from now on.
                self.batch_due = Instant::now();
            }
            Event::ThreadStarted { process, tid, time } => {
                self.open_partials()
                    .for_each(|partial| partial.thread_changed(process, tid, time, true));
            }
            Event::ThreadEnded { process, tid, time } => {
                self.open_partials()
                    .for_each(|partial| partial.thread_changed(process, tid, time, false));
            }
            Event::ModuleOpened { module, path, build_id, file } => {
                let build_id = sigring_symbols::hexadecimal(build_id);
                self.names
                    .modules
                    .insert(module, ModuleName { path: path.into(), build_id: build_id.clone() });
                self.progress.queued_files.fetch_add(1, Relaxed);
                self.push_urgent(Job::Open { module, path: path.into(), build_id, file });
                self.wait_for_symbolizer();
            }
            Event::PythonFunction { function, name, file } => {
                self.names.python.insert(function, [name, file].map(Box::from));
            }
            Event::Remark(remark) => self.batch.push(Job::Remark(remark)),
            Event::ModuleClosed { module } => self.push_urgent(Job::Close { module }),
        }
    }
}

impl Drop for Aggregator {
    /// Waits until the profiles that were finished are delivered.
    fn drop(&mut self) {
        let Some((jobs, symbolizer)) = self.symbolizer.take() else { return };
        drop(jobs);
        if let (Err(cause), false) = (symbolizer.join(), thread::panicking()) {
            std::panic::resume_unwind(cause);
        }
    }
}
