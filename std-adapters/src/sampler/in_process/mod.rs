//! Sampling the calling process, with the collector on a thread of its own.

mod signal;
mod watcher;

use std::{
    io, mem, panic, process,
    sync::{
        atomic::{AtomicU32, Ordering},
        mpsc::{self, RecvTimeoutError},
    },
    thread::{self, JoinHandle},
};

use super::{
    Error, Options,
    collector::{Collector, POLL_INTERVAL},
    memory::ChannelMemory,
    options::CpuTime,
    probe::handler::Probe,
};
use crate::profile::Profile;
use watcher::Watcher;

/// The id of the process in which a sampler runs, or zero. A forked child inherits no sampler.
static RUNNING_IN: AtomicU32 = AtomicU32::new(0);

/// Samples every thread of this process until it is stopped or dropped.
///
/// It takes `SIGURG`, and passes other senders' on to a handler that was installed before it. As it
/// interposes nothing, it has limits that `record` does not have:
///
/// - A new thread is found within about 2 ms, so shorter ones are missed.
/// - A thread that blocks `SIGURG` is not sampled, and may see the signal in `sigwait`.
/// - Installing a `SIGURG` handler while it runs ends the sampling.
/// - An unloaded library may be charged for about 2 ms of its successor at the same address.
/// - A handler on a minimal alternate stack needs `SIGURG` in its `sa_mask`. The sampler adds it to
///   the handlers that exist when it starts, and leaves it there.
/// - It holds each sampled module open, so the program must not close descriptors wholesale.
///
/// [`Coverage`](crate::profile::Coverage) reports the time that goes missing.
#[must_use = "dropping a sampler stops it, and discards the profile"]
#[derive(Debug)]
pub struct Sampler {
    pid: u32,
    /// `None` once stopped.
    running: Option<Running>,
}

#[derive(Debug)]
struct Running {
    /// A message asks for the profile. Hanging up without one only stops.
    stop: mpsc::Sender<()>,
    collector: JoinHandle<Result<Option<Profile>, Error>>,
}

impl Sampler {
    /// Starts with the default [`Options`].
    pub fn start() -> Result<Self, Error> {
        Self::start_with(Options::default())
    }

    /// Starts sampling. Every thread that exists has its clock by the time this returns.
    pub fn start_with(options: Options) -> Result<Self, Error> {
        let pid = process::id();
        // AcqRel: pairs with the Release in `drop`, after the last sampler's clean-up.
        if RUNNING_IN.swap(pid, Ordering::AcqRel) == pid {
            return Err(Error::AlreadyRunning);
        }
        let mut sampler = Self { pid, running: None };
        let (stop, stopped) = mpsc::channel();
        let (started, start) = mpsc::channel();
        let collector = thread::Builder::new()
            .name("sigring".into())
            .spawn(move || collect(options, &started, &stopped))
            .map_err(Error::during("start the collector thread"))?;
        sampler.running = Some(Running { stop, collector });
        if start.recv().is_err() {
            sampler.finish(false)?;
        }
        Ok(sampler)
    }

    /// Stops sampling, and names the frames.
    pub fn stop(mut self) -> Result<Profile, Error> {
        Ok(self.finish(true)?.expect("a collector that is asked for its profile returns it"))
    }

    fn finish(&mut self, wants_profile: bool) -> Result<Option<Profile>, Error> {
        let Some(running) = self.running.take() else { return Ok(None) };
        if self.pid != process::id() {
            mem::forget(running);
            return Err(Error::Forked);
        }
        if wants_profile {
            // A collector that has gone reports why below.
            let _ = running.stop.send(());
        }
        drop(running.stop);
        running.collector.join().unwrap_or_else(|cause| panic::resume_unwind(cause))
    }
}

impl Drop for Sampler {
    fn drop(&mut self) {
        let _ = self.finish(false);
        // Release: pairs with the swap in `start_with`. In a forked child this changes nothing.
        let _ = RUNNING_IN.compare_exchange(self.pid, 0, Ordering::Release, Ordering::Relaxed);
    }
}

/// The collector thread, which owns all that the handlers use.
fn collect(
    options: Options,
    started: &mpsc::Sender<()>,
    stopped: &mpsc::Receiver<()>,
) -> Result<Option<Profile>, Error> {
    signal::block_all();
    let plan = options.plan()?;
    let memory = ChannelMemory::private().map_err(Error::during("map the ring"))?;
    let probe = Probe::new(memory.channel(), plan.settings).map_err(io::Error::from_raw_os_error);
    let probe = probe.map_err(Error::during("map the thread table"))?;
    let mut cursors = Vec::new();
    let mut collector = Collector::new(probe.channel, &mut cursors);

    let mut watcher = Watcher::new(&probe);
    let before = CpuTime::of_other_threads();
    let wants_profile = signal::while_handling(&probe, || {
        watcher
            .watch(&mut collector)
            .map_err(Error::during("list the threads in /proc/self/task"))?;
        let _ = started.send(());
        loop {
            let stop = stopped.recv_timeout(POLL_INTERVAL);
            if stop != Err(RecvTimeoutError::Timeout) {
                watcher.look_for_blockers();
                return Ok(stop.is_ok());
            }
            // With descriptors short for a moment, the next round finds the new threads.
            let _ = watcher.watch(&mut collector);
            collector.poll();
        }
    })?;
    let mut coverage = plan.coverage(CpuTime::of_other_threads().since(before));
    coverage.remarks.extend(watcher.finish());
    Ok(wants_profile.then(|| collector.finish(coverage)))
}
