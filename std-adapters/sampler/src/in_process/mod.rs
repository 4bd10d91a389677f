//! Sampling the calling process, with the collector on a thread of its own.

mod activity;
mod session;
mod watcher;

use std::{
    mem, panic, process,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU32, Ordering},
        mpsc,
    },
    thread::{self, JoinHandle},
};

use sigring_profile::Profile;

use super::{Error, Options, aggregator::Delivery, memory::ChannelMemory};
use session::Request;

/// The id of the process in which a sampler runs, or zero. A forked child inherits no sampler.
static RUNNING_IN: AtomicU32 = AtomicU32::new(0);

/// Samples every thread of this process until it is stopped or dropped.
///
/// It takes `SIGURG`, or `SIGWINCH` if the program handles that one, and passes other senders' on. A
/// thread that has no alternate signal stack gets one, and keeps it. As the sampler interposes nothing,
/// it has limits that `record` does not have:
///
/// - A new thread is found within about 2 ms, so shorter ones are missed. After an idle time, the first
///   may take up to 250 ms.
/// - A thread that blocks the signal is not sampled, and may see it in `sigwait`.
/// - Installing a handler for the signal while it runs ends the sampling.
/// - An unloaded library with no build id may be charged for about 50 ms of its successor.
/// - A sample's signal frame lies on the thread's own alternate stack, if it has one. For a thread with
///   none, other than the calling one, the first frame lies on the stack in use.
/// - Install `SA_ONSTACK` handlers and seccomp filters before the start.
/// - It holds each sampled module open, so the program must not close descriptors wholesale.
/// - A library that is deleted before its first sample has names only for root.
///
/// [`Coverage`](sigring_profile::Coverage) reports the time that goes missing.
#[must_use = "dropping a sampler stops it, and discards the profile"]
#[derive(Debug)]
pub struct Sampler {
    pid: u32,
    /// `None` once stopped.
    running: Option<Running>,
}

#[derive(Debug)]
struct Running {
    /// Hanging up stops the collector.
    requests: mpsc::Sender<Request>,
    /// The collector sleeps on a word in it. `None` if it could not start.
    memory: Option<Arc<ChannelMemory>>,
    /// In a mutex only so that a sampler is `Sync`.
    deliveries: Mutex<mpsc::Receiver<Delivery>>,
    collector: JoinHandle<Result<(), Error>>,
}

impl Sampler {
    /// Starts with the default [`Options`].
    ///
    /// # Errors
    /// As for [`start_with`](Self::start_with).
    pub fn start() -> Result<Self, Error> {
        Self::start_with(Options::default())
    }

    /// Starts sampling. Every thread that exists has its clock by the time this returns.
    ///
    /// # Errors
    /// If a sampler is running already, the options ask for a rate or a clock that cannot be had, or
    /// the system refuses a thread, memory or `/proc`.
    pub fn start_with(options: Options) -> Result<Self, Error> {
        let pid = process::id();
        // AcqRel: pairs with the Release in `drop`, after the last sampler's clean-up.
        if RUNNING_IN.swap(pid, Ordering::AcqRel) == pid {
            return Err(Error::AlreadyRunning);
        }
        let mut sampler = Self { pid, running: None };
        watcher::give_caller_a_signal_stack();
        let (requests, inbox) = mpsc::channel();
        let (outbox, deliveries) = mpsc::sync_channel(1);
        let (started, start) = mpsc::channel();
        let collector = thread::Builder::new()
            .name("sigring".into())
            .spawn(move || session::run(options, &started, &inbox, outbox))
            .map_err(Error::during("start the collector thread"))?;
        let (memory, deliveries) = (start.recv().ok(), Mutex::new(deliveries));
        let has_failed = memory.is_none();
        sampler.running = Some(Running { requests, memory, deliveries, collector });
        if has_failed {
            sampler.hang_up()?;
        }
        Ok(sampler)
    }

    /// The profile since the start or the last call, while the sampling goes on. Each sample is in
    /// exactly one interval, or in what [`stop`](Self::stop) returns.
    ///
    /// # Errors
    /// [`Error::Forked`] in a forked child.
    pub fn take_interval(&mut self) -> Result<Profile, Error> {
        self.ask(Request::Interval)
    }

    /// Stops sampling, and returns the profile since the start or the last interval.
    ///
    /// # Errors
    /// [`Error::Forked`] in a forked child.
    pub fn stop(mut self) -> Result<Profile, Error> {
        self.ask(Request::Stop)
    }

    fn ask(&mut self, request: Request) -> Result<Profile, Error> {
        let running = self.running.as_mut().filter(|_| self.pid == process::id());
        let Running { requests, memory, deliveries, .. } = running.ok_or(Error::Forked)?;
        // A collector that has gone reports why below.
        let _ = requests.send(request);
        memory.iter().for_each(|memory| memory.channel().wake_collector());
        for delivery in deliveries.get_mut().expect("nobody locks it").iter() {
            if let Delivery::Profile(_, profile) = delivery {
                return Ok(*profile);
            }
        }
        self.hang_up()?;
        unreachable!("a collector that is asked for a profile delivers it, or fails")
    }

    fn hang_up(&mut self) -> Result<(), Error> {
        let Some(running) = self.running.take() else { return Ok(()) };
        if self.pid != process::id() {
            mem::forget(running);
            return Err(Error::Forked);
        }
        drop((running.requests, running.deliveries));
        running.memory.inspect(|memory| memory.channel().wake_collector());
        running.collector.join().unwrap_or_else(|cause| panic::resume_unwind(cause))
    }
}

impl Drop for Sampler {
    fn drop(&mut self) {
        let _ = self.hang_up();
        // Release: pairs with the swap in `start_with`. In a forked child this changes nothing.
        let _ = RUNNING_IN.compare_exchange(self.pid, 0, Ordering::Release, Ordering::Relaxed);
    }
}
