//! The sink that makes profiles. The draining thread only counts; names are found on another.

mod account;
mod interval_counts;
mod jit;
mod partial_profile;
mod symbolizer;
mod truncation;

use std::{
    fmt::Write,
    io, mem,
    sync::{
        Arc,
        atomic::Ordering::Relaxed,
        mpsc::{self, SyncSender},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use hashbrown::{HashMap, HashSet};
use sigring_probe::sys;
use sigring_profile::{Coverage, file_name};

use super::collector::event::{Event, Frame, Sample, Sink};
pub use account::Account;
use interval_counts::IntervalCounts;
use partial_profile::{Limits, ModuleName, PartialProfile};
pub use symbolizer::{Delivery, Part};
use symbolizer::{Job, SharedProgress, Symbolizer};

/// About 200 MB.
const LIMITS: Limits = Limits { threads: 1 << 16, calls: 1 << 22 };
/// For the sum of a run that may never end, whose intervals have the detail.
const LIMITS_BESIDE_INTERVALS: Limits = Limits { threads: 1 << 8, calls: 1 << 19 };
/// Naming that falls further behind holds the draining up, and samples are lost and counted.
const BATCHES_IN_FLIGHT: usize = 4096;
/// A symbolizer that wakes for a few names spends its time on bringing symbols into the CPU's caches.
const BETWEEN_NAMINGS: Duration = Duration::from_millis(500);
/// This many names do not wait, since a file that is overwritten meanwhile loses them.
const PROMPT_NAMES: u64 = 1024;

pub struct Aggregator {
    /// By [`Part`], each with the account at its start.
    partials: [Option<(PartialProfile, Account)>; 2],
    /// Where samples go first, if there are intervals and no timeline.
    interval_counts: Option<Box<IntervalCounts>>,
    has_timeline: bool,
    /// What every profile's coverage starts from.
    blank: Coverage,
    modules: HashMap<u32, ModuleName>,
    /// The processes that have run generated code.
    generating: HashSet<u32>,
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
        let (partials, modules, generating, batch) = Default::default();
        let (symbolizer, symbolizer_tid) =
            (Some((jobs, symbolizer)), tid.recv().map_err(io::Error::other)?);
        Ok(Self {
            partials,
            interval_counts: None,
            has_timeline,
            blank,
            modules,
            generating,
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
        let limits = if is_a_sum { LIMITS_BESIDE_INTERVALS } else { LIMITS };
        self.partials[part as usize] =
            Some((PartialProfile::new(limits, self.has_timeline), account));
    }

    /// Ends a profile, if it was begun, and has it named and delivered.
    pub fn finish(&mut self, part: Part, account: Account, remarks: Vec<String>) {
        self.take_interval_counts();
        let Some((mut partial, earlier)) = self.partials[part as usize].take() else { return };
        let mut coverage = self.blank.clone();
        coverage.remarks.extend(remarks.into_iter().chain(partial.close()));
        account.enter(&earlier, &mut coverage);
        let name_of = |module| file_name(&self.modules[&module].path.to_string_lossy()).to_owned();
        partial.ends.account(&mut coverage, name_of);
        let (builder, coverage) = (Box::new(partial.builder), Box::new(coverage));
        self.push_urgent(Job::Finish { part, builder, self_nanos: partial.self_nanos, coverage });
        self.progress.is_awaited.store(part == Part::Whole, Relaxed);
        self.flush();
    }

    /// Passes the new work on, unless it is only names that can wait. Call after each drain.
    pub fn flush(&mut self) {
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

    fn open_partials(&mut self) -> impl Iterator<Item = &mut PartialProfile> {
        self.partials.iter_mut().flatten().map(|(partial, _)| partial)
    }

    fn count(&mut self, sample: &Sample<'_>) {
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
        let pid = sample.process.pid;
        for (part, partial) in [Part::Whole, Part::Interval].into_iter().zip(&mut self.partials) {
            let Some((partial, _)) = partial else { continue };
            partial.add(sample, count, &self.modules);
            for (location, frame) in partial.unnamed.drain(..) {
                if matches!(frame, Frame::Jit { .. }) && self.generating.insert(pid) {
                    self.batch.push(Job::WatchPerfMap(sample.process.clone()));
                    self.batch_due = Instant::now();
                }
                self.batch.push(Job::Name { part, location, frame, pid });
                self.progress.locations.fetch_add(1, Relaxed);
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
            Event::ProcessStarted { process, time } => {
                self.open_partials().for_each(|partial| partial.process_started(process.pid, time));
            }
            Event::ProcessEnded { pid, time } => {
                let has_generated = self.generating.remove(&pid);
                self.open_partials()
                    .for_each(|partial| partial.process_ended(pid, time, has_generated));
                self.batch.extend(has_generated.then_some(Job::Ended { pid }));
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
                let build_id = build_id.iter().fold(String::new(), |mut text, byte| {
                    let _ = write!(text, "{byte:02x}");
                    text
                });
                self.modules
                    .insert(module, ModuleName { path: path.into(), build_id: build_id.clone() });
                self.push_urgent(Job::Open { module, path: path.into(), build_id, file });
            }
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
