//! Sampling another program, with this process as the collector. The ring is shared memory, so a
//! crash of the program loses nothing.

mod bystander;
mod preload;
mod program;
mod signals;

use std::{
    io, mem,
    os::{
        fd::AsRawFd,
        unix::{fs::MetadataExt, process::ExitStatusExt},
    },
    process::{self, Command, ExitStatus},
    sync::atomic::Ordering::Relaxed,
    thread,
};

use super::{
    Error, Options,
    collector::{Collector, POLL_INTERVAL},
    memory::ChannelMemory,
    options::CpuTime,
    probe::{
        invitation::{Invitation, VARIABLE},
        wire::Control,
    },
};
use crate::profile::Profile;

/// What [`record`] saw.
#[derive(Debug)]
#[non_exhaustive]
pub struct Recording {
    /// How the program ended.
    pub status: ExitStatus,
    /// Its profile, with those of the processes that it started.
    pub profile: Profile,
}

/// Runs a program to its end, and samples its threads, forks and execs.
///
/// It adds `LD_PRELOAD` and `SIGRING_RECORDER` to the command's environment. While the program runs,
/// `SIGINT`, `SIGQUIT`, `SIGTERM`, `SIGHUP`, `SIGUSR1` and `SIGUSR2` go to the program and do not end
/// this process, so there is one recording at a time.
///
/// It raises this process's limit on open files, because it holds
/// each sampled module open.
///
/// ```
/// use sigring::sampler::{Options, record};
///
/// let recording = record(std::process::Command::new("true"), Options::default())?;
/// assert!(recording.status.success());
/// # Ok::<(), sigring::sampler::Error>(())
/// ```
pub fn record(mut command: Command, options: Options) -> Result<Recording, Error> {
    let program = program::Program::find(&command)?;
    let mut remarks = Vec::from_iter(program.check_preloadable()?);
    let plan = options.plan()?;

    let mut preload = preload::extract()?.into_os_string();
    if let Some(others) =
        program::variable(&command, "LD_PRELOAD").filter(|others| !others.is_empty())
    {
        preload.extend([":".as_ref(), &*others]);
    }
    let (memory, file) =
        ChannelMemory::shared().map_err(Error::during("create the shared ring"))?;
    let invitation = Invitation {
        path: &format!("/proc/{}/fd/{}", process::id(), file.as_raw_fd()),
        inode: file.metadata().map_err(Error::during("examine the shared ring"))?.ino(),
        lanes: memory.lanes,
        period: plan.settings.period,
        source: plan.settings.source,
    };
    command.env("LD_PRELOAD", preload).env(VARIABLE, invitation.to_string());
    let mut cursors = Vec::new();
    let mut collector = Collector::new(memory.channel(), &mut cursors);

    let mut relay = signals::Relay::install(&mut command)?;
    let child = command
        .spawn()
        .map_err(|source| Error::CannotRun { program: command.get_program().into(), source })?;
    raise_file_limit();
    let (status, used) = loop {
        relay.pass_on(child.id());
        if let Some(ended) = try_wait(child.id()).map_err(Error::during("wait for the program"))? {
            break ended;
        }
        collector.poll();
        thread::sleep(POLL_INTERVAL);
    };
    memory.channel().control.stopped.store(Control::STOPPED, Relaxed);
    collector.poll();

    let (has_joined, running) = collector.processes();
    if !has_joined {
        remarks
            .push("the program never loaded the sampler, or could not reach the recorder".into());
    }
    if running > 0 {
        remarks.push(format!(
            "{running} of its processes outlived the program, and are sampled only up to its end"
        ));
    }
    let mut coverage = plan.coverage(used);
    coverage.remarks.extend(remarks);
    Ok(Recording { status, profile: collector.finish(coverage) })
}

/// Like `Child::try_wait`, with the CPU time of the child and of those that it waited for.
fn try_wait(pid: u32) -> io::Result<Option<(ExitStatus, CpuTime)>> {
    let mut status = 0;
    // SAFETY: `rusage` is plain data.
    let mut usage = unsafe { mem::zeroed() };
    // SAFETY: both pointers are writable.
    match unsafe { libc::wait4(pid as libc::pid_t, &raw mut status, libc::WNOHANG, &raw mut usage) }
    {
        -1 => Err(io::Error::last_os_error()),
        0 => Ok(None),
        _ => Ok(Some((ExitStatus::from_raw(status), CpuTime::from_usage(&usage)))),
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
