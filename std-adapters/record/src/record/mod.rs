//! Sampling another program, from its start or for a part of its run.

mod diagnosis;
mod interval_files;
mod process_tracker;
mod run;
mod schedule;
mod untracked_threads;

use std::{
    mem, panic,
    process::{Command, ExitStatus},
    sync::{
        atomic::Ordering::Relaxed,
        mpsc::{self, Receiver},
    },
    thread,
};

use sigring_probe::seccomp;
use sigring_profile::Profile;
use sigring_sampler::{
    Error, Options,
    aggregator::{Aggregator, Delivery, Part},
};

use crate::launch::{spawn, with_launcher};
pub use interval_files::IntervalFiles;
pub use schedule::Schedule;

/// The preload library.
pub static LIBRARY: &[u8] = include_bytes!(env!("SIGRING_AGENT"));

/// What [`record`] saw.
#[derive(Debug)]
#[non_exhaustive]
pub struct Recording {
    /// How the program ended.
    pub status: ExitStatus,
    /// Its profile, with those of the processes that it started.
    pub profile: Profile,
}

/// What [`record_with`] has to tell while it runs.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Update<'a> {
    /// An interval of [`Schedule::every`] has ended. Each sample is in exactly one, and the last is
    /// partial.
    #[non_exhaustive]
    Interval {
        /// From 1.
        number: u64,
        /// Its samples.
        profile: &'a Profile,
    },
    /// The sampling is over, and the naming is not.
    #[non_exhaustive]
    Naming {
        /// The addresses that have their names.
        named: u64,
        /// All addresses.
        all: u64,
    },
    /// The sampling is over, and this is all of it. The program may still be running.
    Whole(&'a Profile),
}

/// Runs a program to its end, and samples its threads, forks and execs.
///
/// It adds `LD_PRELOAD` and `SIGRING_RECORDER` to the command's environment. While the program runs,
/// `SIGINT`, `SIGQUIT`, `SIGTERM`, `SIGHUP`, `SIGUSR1` and `SIGUSR2` go to the program and do not end
/// this process, so there is one recording at a time.
///
/// It raises this process's limit on open files, because it holds each module open while that is in use.
///
/// ```
/// use sigring_record::{Options, record};
///
/// let recording = record(std::process::Command::new("true"), Options::default())?;
/// assert!(recording.status.success());
/// # Ok::<(), sigring_record::Error>(())
/// ```
pub fn record(command: Command, options: Options) -> Result<Recording, Error> {
    record_with(command, options, Schedule::default(), |_| {})
}

/// Like [`record`], for a part of the run or in intervals. `on_update` is called on a thread of its
/// own, so it may take its time to save a profile.
///
/// ```
/// use std::{process::Command, time::Duration};
///
/// use sigring_record::{Options, Schedule, Update, record_with};
///
/// let mut command = Command::new("sleep");
/// command.arg("0.3");
/// let schedule = Schedule::default().every(Duration::from_millis(100));
/// let mut last = 0;
/// record_with(command, Options::default(), schedule, |update| {
///     if let Update::Interval { number, .. } = update {
///         last = number;
///     }
/// })?;
/// assert!(last > 0);
/// # Ok::<(), sigring_record::Error>(())
/// ```
pub fn record_with(
    command: Command,
    options: Options,
    schedule: Schedule,
    on_update: impl FnMut(Update<'_>) + Send,
) -> Result<Recording, Error> {
    with_launcher(command, options, LIBRARY, |mut launcher| {
        launcher.collector.read_python(options.keeps_native_frames);
        let needs_times = options.has_timeline || launcher.collector.wall.is_some();
        launcher.channel.control.coarse_times.store((!needs_times).into(), Relaxed);
        thread::scope(|scope| {
            let (outbox, deliveries) = mpsc::sync_channel(1);
            let aggregator =
                Aggregator::start(launcher.clock.coverage(), options.has_timeline, outbox)
                    .map_err(Error::during("start a thread"))?;
            stop_preempting(aggregator.symbolizer_tid);
            let delivery_thread = spawn(scope, || deliver(deliveries, on_update))?;
            let status = run::run(launcher, aggregator, schedule)?;
            let profile =
                delivery_thread.join().unwrap_or_else(|cause| panic::resume_unwind(cause));
            Ok(Recording { status, profile: profile.expect("a run ends with the whole profile") })
        })
    })
}

/// Keeps a thread of ours from taking a core from the program as it wakes. It keeps its fair share.
fn stop_preempting(tid: u32) {
    // A service's filter may kill for a change of policy.
    if seccomp::filter_count() != 0 {
        return;
    }
    // SAFETY: `sched_param` is plain data, which the call only reads.
    unsafe {
        if libc::sched_getscheduler(tid as libc::pid_t) == libc::SCHED_OTHER {
            libc::sched_setscheduler(tid as libc::pid_t, libc::SCHED_BATCH, &mem::zeroed());
        }
    }
}

/// Passes each delivery on, and returns the whole profile.
fn deliver(
    deliveries: Receiver<Delivery>,
    mut on_update: impl FnMut(Update<'_>),
) -> Option<Profile> {
    let mut intervals = 0;
    for delivery in deliveries {
        match delivery {
            Delivery::Progress(named, all) => on_update(Update::Naming { named, all }),
            Delivery::Profile(Part::Interval, profile) => {
                intervals += 1;
                on_update(Update::Interval { number: intervals, profile: &profile });
            }
            Delivery::Profile(Part::Whole, profile) => {
                on_update(Update::Whole(&profile));
                return Some(*profile);
            }
        }
    }
    None
}
