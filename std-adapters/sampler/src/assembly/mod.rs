//! The sink that makes profiles. The draining thread only counts; names are found on another.

mod account;
mod backlog;
mod draft;
mod ends;
mod jit;
mod namer;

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
use backlog::Backlog;
use draft::{Draft, Limits, ModuleName};
use namer::{Board, Job, Namer};
pub use namer::{Delivery, Part};

/// About 200 MB.
const LIMITS: Limits = Limits { threads: 1 << 16, calls: 1 << 22 };
/// For the sum of a run that may never end, whose intervals have the detail.
const LIMITS_BESIDE_INTERVALS: Limits = Limits { threads: 1 << 8, calls: 1 << 19 };
/// Naming that falls further behind holds the draining up, and samples are lost and counted.
const BATCHES_IN_FLIGHT: usize = 4096;
/// A namer that wakes for a few names spends its time on bringing symbols into the CPU's caches.
const BETWEEN_NAMINGS: Duration = Duration::from_millis(500);
/// This many names do not wait, since a file that is overwritten meanwhile loses them.
const PROMPT_NAMES: u64 = 1024;

pub struct Assembly {
    /// By [`Part`], each with the account at its start.
    drafts: [Option<(Draft, Account)>; 2],
    /// Where samples go first, if there are intervals and no timeline.
    backlog: Option<Box<Backlog>>,
    has_timeline: bool,
    /// What every profile's coverage starts from.
    blank: Coverage,
    modules: HashMap<u32, ModuleName>,
    /// The processes that have run generated code.
    generating: HashSet<u32>,
    batch: Vec<Job>,
    /// When `batch` goes. Only names can wait.
    batch_due: Instant,
    board: Arc<Board>,
    /// `None` only while it is dropped.
    namer: Option<(SyncSender<Vec<Job>>, JoinHandle<()>)>,
    /// The thread that names.
    pub namer_tid: u32,
}

impl Assembly {
    /// Each finished profile goes to `outbox`, which hangs up after this is dropped.
    pub fn start(
        blank: Coverage,
        has_timeline: bool,
        outbox: SyncSender<Delivery>,
    ) -> io::Result<Self> {
        let (jobs, inbox) = mpsc::sync_channel(BATCHES_IN_FLIGHT);
        let (tell_tid, tid) = mpsc::channel();
        let board = Arc::<Board>::default();
        let shared = Arc::clone(&board);
        let namer = thread::Builder::new().name("sigring-names".into()).spawn(move || {
            let _ = tell_tid.send(sys::thread_id());
            Namer::default().run(inbox, &shared, &outbox);
        })?;
        let (drafts, modules, generating, batch) = Default::default();
        let (namer, namer_tid) = (Some((jobs, namer)), tid.recv().map_err(io::Error::other)?);
        Ok(Self {
            drafts,
            backlog: None,
            has_timeline,
            blank,
            modules,
            generating,
            batch,
            batch_due: Instant::now(),
            board,
            namer,
            namer_tid,
        })
    }

    /// Starts a profile of the samples from now on. Begin an interval before the whole.
    pub fn begin(&mut self, part: Part, account: Account) {
        self.take_backlog();
        if part == Part::Interval && !self.has_timeline {
            self.backlog.get_or_insert_with(|| Box::new(Backlog::new()));
        }
        let is_a_sum = part == Part::Whole && self.backlog.is_some();
        let limits = if is_a_sum { LIMITS_BESIDE_INTERVALS } else { LIMITS };
        self.drafts[part as usize] = Some((Draft::new(limits, self.has_timeline), account));
    }

    /// Ends a profile, if it was begun, and has it named and delivered.
    pub fn finish(&mut self, part: Part, account: Account, remarks: Vec<String>) {
        self.take_backlog();
        let Some((mut draft, earlier)) = self.drafts[part as usize].take() else { return };
        let mut coverage = self.blank.clone();
        coverage.remarks.extend(remarks.into_iter().chain(draft.close()));
        account.enter(&earlier, &mut coverage);
        let name_of = |module| file_name(&self.modules[&module].path.to_string_lossy()).to_owned();
        draft.ends.account(&mut coverage, name_of);
        let (builder, coverage) = (Box::new(draft.builder), Box::new(coverage));
        self.push_urgent(Job::Finish { part, builder, self_nanos: draft.self_nanos, coverage });
        self.board.is_awaited.store(part == Part::Whole, Relaxed);
        self.flush();
    }

    /// Passes the new work on, unless it is only names that can wait. Call after each drain.
    pub fn flush(&mut self) {
        let can_wait =
            Instant::now() < self.batch_due && self.board.locations.load(Relaxed) > PROMPT_NAMES;
        if let Some((jobs, _)) = self.namer.as_ref().filter(|_| !can_wait && !self.batch.is_empty())
        {
            self.batch_due = Instant::now() + BETWEEN_NAMINGS;
            // A namer that has panicked shows when it is joined.
            let _ = jobs.send(mem::take(&mut self.batch));
        }
    }

    /// Stops naming, for a caller that wants no more profiles.
    pub fn abandon(&self) {
        self.board.is_abandoned.store(true, Relaxed);
    }

    fn push_urgent(&mut self, job: Job) {
        self.batch.push(job);
        self.batch_due = Instant::now();
    }

    fn open_drafts(&mut self) -> impl Iterator<Item = &mut Draft> {
        self.drafts.iter_mut().flatten().map(|(draft, _)| draft)
    }

    fn count(&mut self, sample: &Sample<'_>) {
        if !self.backlog.as_mut().is_some_and(|backlog| backlog.add(sample)) {
            self.take_backlog();
            self.add(sample, 1);
        }
    }

    fn take_backlog(&mut self) {
        if let Some(mut backlog) = self.backlog.take() {
            backlog.take(|sample, count| self.add(sample, count));
            self.backlog = Some(backlog);
        }
    }

    fn add(&mut self, sample: &Sample<'_>, count: u64) {
        let pid = sample.process.pid;
        for (part, draft) in [Part::Whole, Part::Interval].into_iter().zip(&mut self.drafts) {
            let Some((draft, _)) = draft else { continue };
            draft.add(sample, count, &self.modules);
            for (location, frame) in draft.unnamed.drain(..) {
                if matches!(frame, Frame::Jit { .. }) && self.generating.insert(pid) {
                    self.batch.push(Job::Watch(sample.process.clone()));
                    self.batch_due = Instant::now();
                }
                self.batch.push(Job::Name { part, location, frame, pid });
                self.board.locations.fetch_add(1, Relaxed);
            }
        }
    }
}

impl Sink for Assembly {
    fn take(&mut self, event: Event<'_>) {
        // These take away what names a frame.
        if matches!(event, Event::ProcessEnded { .. } | Event::ModuleClosed { .. }) {
            self.take_backlog();
        }
        match event {
            Event::Sample(sample) => self.count(&sample),
            Event::ProcessStarted { process, time } => {
                self.open_drafts().for_each(|draft| draft.process_started(process.pid, time));
            }
            Event::ProcessEnded { pid, time } => {
                let has_generated = self.generating.remove(&pid);
                self.open_drafts().for_each(|draft| draft.process_ended(pid, time, has_generated));
                self.batch.extend(has_generated.then_some(Job::Ended { pid }));
                // Its program may be overwritten from now on.
                self.batch_due = Instant::now();
            }
            Event::ThreadStarted { process, tid, time } => {
                self.open_drafts().for_each(|draft| draft.thread_changed(process, tid, time, true));
            }
            Event::ThreadEnded { process, tid, time } => {
                self.open_drafts()
                    .for_each(|draft| draft.thread_changed(process, tid, time, false));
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

impl Drop for Assembly {
    /// Waits until the profiles that were finished are delivered.
    fn drop(&mut self) {
        let Some((jobs, namer)) = self.namer.take() else { return };
        drop(jobs);
        if let (Err(cause), false) = (namer.join(), thread::panicking()) {
            std::panic::resume_unwind(cause);
        }
    }
}
