//! Sampling another program, with this process as the collector. The ring is shared memory, so a
//! crash of the program loses nothing.

mod bystander;
mod census;
mod door;
mod lifeline;
mod preload;
mod program;
mod run;
mod schedule;
mod signals;
mod strangers;

use std::{
    os::{fd::AsRawFd, unix::fs::MetadataExt},
    panic,
    process::{self, Command, ExitStatus},
    sync::{
        atomic::{AtomicBool, Ordering::Relaxed},
        mpsc::{self, Receiver},
    },
    thread::{self, Scope, ScopedJoinHandle},
};

use super::{
    Error, Options,
    assembly::{Assembly, Delivery, Part},
    collector::Collector,
    memory::ChannelMemory,
    probe::{
        invitation::{Invitation, VARIABLE},
        wire::Control,
    },
};
use crate::profile::Profile;
use census::Census;
use door::Door;
use run::Run;
pub use schedule::Schedule;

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
    /// An interval of [`Schedule::every`] has ended, with its number from 1. Each sample is in exactly
    /// one, and the last is partial.
    Interval(u64, &'a Profile),
    /// The sampling is over, and so many addresses are named, of so many.
    Naming(u64, u64),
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
/// use sigring::sampler::{Options, record};
///
/// let recording = record(std::process::Command::new("true"), Options::default())?;
/// assert!(recording.status.success());
/// # Ok::<(), sigring::sampler::Error>(())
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
/// use sigring::sampler::{Options, Schedule, Update, record_with};
///
/// let mut command = Command::new("sleep");
/// command.arg("0.3");
/// let schedule = Schedule::default().every(Duration::from_millis(100));
/// let mut last = 0;
/// record_with(command, Options::default(), schedule, |update| {
///     if let Update::Interval(number, _profile) = update {
///         last = number;
///     }
/// })?;
/// assert!(last > 0);
/// # Ok::<(), sigring::sampler::Error>(())
/// ```
pub fn record_with(
    mut command: Command,
    options: Options,
    schedule: Schedule,
    on_update: impl FnMut(Update<'_>) + Send,
) -> Result<Recording, Error> {
    let program = program::Program::find(&command)?;
    let remarks = Vec::from_iter(program.check_preloadable()?);
    let plan = options.plan()?;

    let library = preload::extract()?;
    let (memory, file) =
        ChannelMemory::shared().map_err(Error::during("create the shared ring"))?;
    let channel = memory.channel();
    let path = format!("/proc/{}/fd/{}", process::id(), file.as_raw_fd());
    let inode = file.metadata().map_err(Error::during("examine the shared ring"))?.ino();
    // Without a door, what would have come through it is reported as missing.
    let door =
        Door::open(library.with_file_name(format!("{}-{inode}", process::id())), path.clone()).ok();
    let invitation = Invitation {
        path: &path,
        inode,
        lanes: memory.lanes,
        period: plan.settings.period,
        source: plan.settings.source,
        door: door.as_ref().and_then(|door| door.path.to_str()).unwrap_or_default(),
    };
    let mut preload = library.into_os_string();
    if let Some(others) =
        program::variable(&command, "LD_PRELOAD").filter(|others| !others.is_empty())
    {
        preload.extend([":".as_ref(), &*others]);
    }
    command.env("LD_PRELOAD", preload).env(VARIABLE, invitation.to_string());
    if !schedule.delay.is_zero() {
        channel.control.waiting.store(Control::WAITING, Relaxed);
    }

    let mut relay = signals::Relay::install(&mut command)?;
    let is_over = AtomicBool::new(false);
    thread::scope(|scope| {
        let _dismissal = OnDrop(|| {
            door.iter().for_each(Door::shut);
            is_over.store(true, Relaxed);
            signals::end_wait();
        });
        let (outbox, deliveries) = mpsc::sync_channel(1);
        let assembly = Assembly::start(plan.coverage(), options.has_timeline(), outbox)
            .map_err(Error::during("start a thread"))?;
        let courier = spawn(scope, || deliver(deliveries, on_update))?;
        spawn(scope, || door.iter().for_each(Door::attend))?;
        spawn(scope, || {
            lifeline::hold(channel.control, || {
                while !is_over.load(Relaxed) {
                    signals::wait();
                    channel.wake_collector();
                }
            });
        })?;
        let (mut cursors, inbox) =
            (Vec::new(), || door.as_ref().map_or(Vec::new(), Door::take_files));
        let collector = Collector::new(channel, &mut cursors, &inbox);

        let program = command
            .spawn()
            .map_err(|source| Error::CannotRun { program: command.get_program().into(), source })?
            .id();
        raise_file_limit();
        // Without this thread the end is only noticed later.
        let _ = spawn(scope, move || {
            run::watch_for_end(program);
            channel.wake_collector();
        });
        let census = Census::new(program, inode, plan.settings.period);
        let run = Run {
            control: channel.control,
            memory: &file,
            collector,
            assembly,
            census,
            schedule,
            remarks,
        };
        let status = run
            .until_the_end(program, &mut relay)
            .map_err(Error::during("wait for the program"))?;
        let profile = courier.join().unwrap_or_else(|cause| panic::resume_unwind(cause));
        Ok(Recording { status, profile: profile.expect("a run ends with the whole profile") })
    })
}

/// Passes each delivery on, and returns the whole profile.
fn deliver(
    deliveries: Receiver<Delivery>,
    mut on_update: impl FnMut(Update<'_>),
) -> Option<Profile> {
    let mut intervals = 0;
    for delivery in deliveries {
        match delivery {
            Delivery::Progress(named, all) => on_update(Update::Naming(named, all)),
            Delivery::Profile(Part::Interval, profile) => {
                intervals += 1;
                on_update(Update::Interval(intervals, &profile));
            }
            Delivery::Profile(Part::Whole, profile) => {
                on_update(Update::Whole(&profile));
                return Some(*profile);
            }
        }
    }
    None
}

fn spawn<'scope, T: Send + 'scope>(
    scope: &'scope Scope<'scope, '_>,
    work: impl FnOnce() -> T + Send + 'scope,
) -> Result<ScopedJoinHandle<'scope, T>, Error> {
    thread::Builder::new().spawn_scoped(scope, work).map_err(Error::during("start a thread"))
}

struct OnDrop<F: FnMut()>(F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0();
    }
}

fn raise_file_limit() {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: `limit` is writable.
    unsafe {
        if libc::getrlimit(libc::RLIMIT_NOFILE, &raw mut limit) == 0 {
            libc::setrlimit(
                libc::RLIMIT_NOFILE,
                &libc::rlimit { rlim_cur: limit.rlim_max, ..limit },
            );
        }
    }
}
