//! Waiting time, seen from outside the threads, so that none is woken.
//!
//! A thread of the collector's looks at each thread at random moments. The kernel's accounts say how long
//! a thread was blocked or waited for a core, and the looks only say where. The same code serves another
//! process and the collector's own.

mod exit;
mod kind;
mod ledger;
mod name;
mod observer;
mod python;
mod recent;
mod schedule;
mod shortfall;
mod stack_copy;
mod task;
mod thread;
mod threads;
pub mod totals;
mod walker;

use std::{
    io,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::Ordering::Relaxed,
        mpsc::{self, Receiver, RecvTimeoutError, SyncSender},
    },
    thread::JoinHandle,
    time::{Duration, Instant},
};

use sigring_probe::{shm::record::Header, sys};

use crate::{
    collector::event::{Ending, Frame, Process, Sample, ThreadState},
    memory::ChannelMemory,
    signal,
    throttle::CpuThrottle,
};
use observer::Observation;
pub use shortfall::{Cause, Shortfall};
use threads::{Look, Threads};
use walker::Walker;

/// Looking takes at most one part in this many of a core, and listing threads that.
const LOOKING_SHARE: u32 = 4;
const LISTING_SHARE: u32 = 500;
const BETWEEN_LISTINGS: Duration = Duration::from_millis(100);

/// Where a thread stood, as in a [`Sample`].
#[derive(PartialEq, Eq)]
pub struct Stack {
    pub frames: Vec<Frame>,
    pub ending: Ending,
    pub labels: Vec<u64>,
}

impl Stack {
    fn unknown() -> Self {
        Self { frames: vec![Frame::Unknown], ending: Ending::Whole, labels: Vec::new() }
    }
}

/// A part of a thread's time that no sample stands for.
pub struct Span {
    pub pid: u32,
    pub tid: u32,
    pub name: [u8; 16],
    pub state: ThreadState,
    pub stack: Arc<Stack>,
    /// When it ended.
    pub time: u64,
    pub nanos: u64,
    /// One for the first span of a wait.
    pub waits: u64,
    /// Why a blocked one has no stack.
    pub cause: Option<Cause>,
}

pub struct WallSampler {
    memory: Arc<ChannelMemory>,
    /// Each sample of a drain needs it, so the thread that looks never holds it over a read that can block.
    threads: Arc<Mutex<Threads>>,
    /// Held for a round of looks or a flush, and taken before `threads`.
    walker: Arc<Mutex<Walker>>,
    listings: CpuThrottle,
    /// A message tells of new threads, and hanging up ends it. `None` only while it is dropped.
    poller: Option<(SyncSender<()>, JoinHandle<()>)>,
    /// The thread that looks.
    pub tid: u32,
}

impl WallSampler {
    /// `period` is the nanoseconds between samples. For a collector in the measured process, `own_threads`
    /// are its other threads.
    pub fn start(
        memory: Arc<ChannelMemory>,
        period: u64,
        own_threads: Option<&[u32]>,
    ) -> io::Result<Self> {
        memory.channel().control.wall.store(1, Relaxed);
        let threads = Arc::new(Mutex::new(Threads::new(period)));
        let ((news, inbox), (tell_tid, tid)) = (mpsc::sync_channel(1), mpsc::channel());
        let walker = Arc::<Mutex<Walker>>::default();
        let shared = (Arc::clone(&memory), Arc::clone(&threads), Arc::clone(&walker));
        let poller = std::thread::Builder::new().name("sigring-waits".into()).spawn(move || {
            signal::block_all();
            let _ = tell_tid.send(sys::thread_id());
            keep_looking(&shared.0, &shared.1, &shared.2, &inbox);
        })?;
        let tid = tid.recv().map_err(io::Error::other)?;
        lock(&threads).exempt = own_threads.map_or(Vec::new(), |others| [others, &[tid]].concat());
        let listings = CpuThrottle::new(LISTING_SHARE);
        Ok(Self { memory, threads, walker, listings, poller: Some((news, poller)), tid })
    }

    pub(crate) fn take_notice(&self, process: &Process, header: &Header, words: &[u64]) {
        lock(&self.threads).take_notice(process, header, words);
    }

    /// Call after the notices of a drain, and say whether there were any.
    pub(crate) fn find_threads(&mut self, mut has_news: bool) {
        let mut threads = lock(&self.threads);
        if has_news {
            threads.list(false);
        }
        self.listings.run(|| {
            has_news |= threads.list(true);
            BETWEEN_LISTINGS
        });
        if let Some((news, _)) = self.poller.as_ref().filter(|_| has_news) {
            // A message that waits says the same.
            let _ = news.try_send(());
        }
    }

    pub(crate) fn see_sample(&self, sample: &Sample<'_>) {
        lock(&self.threads).see_sample(sample);
    }

    /// Call at the end of a drain that began at `read_at`. `ended` is as for that.
    pub(crate) fn take_spans(&self, read_at: u64, ended: &[(u32, u64)]) -> Vec<Span> {
        let mut threads = lock(&self.threads);
        ended.iter().for_each(|(pid, alive_at)| threads.finish_process(*pid, *alive_at));
        threads.finish_threads(read_at);
        threads.take_spans()
    }

    /// The spans of every thread's time up to now.
    pub(crate) fn flush(&self) -> Vec<Span> {
        let mut walker = lock(&self.walker);
        let mut threads = lock(&self.threads);
        threads.flush(&mut walker, &self.memory.channel());
        threads.take_spans()
    }
}

impl Drop for WallSampler {
    fn drop(&mut self) {
        let Some((news, poller)) = self.poller.take() else { return };
        drop(news);
        if let (Err(cause), false) = (poller.join(), std::thread::panicking()) {
            std::panic::resume_unwind(cause);
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    // A panic shows when its thread is joined.
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Looks at the next thread that was due at `round`, and says whether there was one.
fn look_at_next(
    threads: &Mutex<Threads>,
    round: u64,
    run: impl FnOnce(&mut Look) -> Observation,
) -> bool {
    let Some(mut look) = lock(threads).begin_due_look(round) else { return false };
    let observation = run(&mut look);
    lock(threads).end_due_look(round, look, observation);
    true
}

fn keep_looking(
    memory: &ChannelMemory,
    threads: &Mutex<Threads>,
    walker: &Mutex<Walker>,
    news: &Receiver<()>,
) {
    // With slack, this thread would wake together with the program's sleepers.
    // SAFETY: the call takes integers.
    unsafe { libc::prctl(libc::PR_SET_TIMERSLACK, 1) };
    let (channel, mut throttle) = (memory.channel(), CpuThrottle::new(LOOKING_SHARE));
    let mut due: Option<Instant> = None;
    loop {
        let now = sys::now();
        let next = lock(threads).schedule.next_round(now);
        let next =
            next.map(|it| throttle.due().max(Instant::now() + Duration::from_nanos(it - now)));
        // News must not put a round off, or a stream of it would starve them.
        due = due.into_iter().chain(next).min();
        let pause = due.map_or(Duration::MAX, |it| it.saturating_duration_since(Instant::now()));
        match news.recv_timeout(pause) {
            Ok(()) if !pause.is_zero() => {}
            Err(RecvTimeoutError::Disconnected) => return,
            _ => {
                let round = sys::now();
                due = None;
                throttle.run(|| {
                    let mut walker = lock(walker);
                    while look_at_next(threads, round, |look| look.run(&mut walker, &channel)) {}
                    Duration::ZERO
                });
            }
        }
    }
}
