//! The recorder's loop, from the start of the program to its end.

use std::{
    fs::File,
    io, mem,
    os::unix::process::ExitStatusExt,
    process::ExitStatus,
    sync::atomic::Ordering::Relaxed,
    time::{Duration, Instant},
};

use super::{
    census::Census,
    schedule::{Schedule, Step, Timetable},
    signals::Relay,
};
use crate::sampler::{
    assembly::{Account, Assembly, Part},
    collector::Collector,
    pace::Pace,
    probe::wire::Control,
    usage::CpuTime,
};

const CENSUS_SHARE: u32 = 100;
/// The program can write over the word that the recorder sleeps on.
const LONGEST_SLEEP: Duration = Duration::from_millis(500);
/// A process that is between two programs shows nowhere, so the last one's end is waited out.
const GRACE: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Window {
    Ahead,
    Open,
    Closed,
}

pub struct Run<'a> {
    pub control: &'a Control,
    /// The shared memory, on which each attached process holds a lock.
    pub memory: &'a File,
    pub collector: Collector<'a>,
    pub assembly: Assembly,
    pub census: Census,
    pub schedule: Schedule,
    /// For the whole profile.
    pub remarks: Vec<String>,
}

impl Run<'_> {
    pub fn until_the_end(mut self, program: u32, relay: &mut Relay) -> io::Result<ExitStatus> {
        let mut timetable = Timetable::new(self.schedule, Instant::now());
        let (mut window, mut status, mut deserted_since) = (Window::Ahead, None, None);
        let mut pace = Pace::new(CENSUS_SHARE);
        let status = loop {
            while let Some(step) = timetable.step(Instant::now()) {
                window = self.take(step);
            }
            if status.is_none() {
                relay.pass_on(program);
                status = try_wait(program)?.map(|(status, used)| {
                    self.census.bury_program(used);
                    status
                });
            }
            if window != Window::Closed {
                pace.run(|| self.census.take(self.collector.members()));
                self.drain();
            }
            if let Some(status) = status {
                deserted_since =
                    self.is_deserted().then(|| deserted_since.unwrap_or_else(Instant::now));
                let is_over = deserted_since.is_some_and(|since| since.elapsed() >= GRACE);
                if !self.schedule.follows
                    || window == Window::Closed
                    || is_over
                    || relay.was_signalled()
                {
                    break status;
                }
            }
            let census = (window != Window::Closed).then(|| pace.due());
            let deadlines = [census, timetable.deadline()].into_iter().flatten();
            self.collector.sleep(deadlines.fold(Instant::now() + LONGEST_SLEEP, Instant::min));
        };
        if window == Window::Ahead {
            self.remarks.push("the program ended before the delay did".into());
            self.take(Step::Open);
        }
        if window != Window::Closed {
            self.close(true);
        }
        Ok(status)
    }

    fn drain(&mut self) {
        self.collector.drain(&self.census.take_ended(), &mut self.assembly);
        self.assembly.flush();
    }

    /// Brings everything up to this moment.
    fn settle(&mut self) -> Account {
        self.drain();
        self.census.take(self.collector.members());
        self.drain();
        Account { used: self.census.used(), mishaps: self.collector.mishaps() }
    }

    fn take(&mut self, step: Step) -> Window {
        match step {
            Step::Open => {
                let mut account = Account::default();
                if !self.schedule.delay.is_zero() {
                    account = self.settle();
                    self.census.open_window();
                }
                if self.schedule.every.is_some() {
                    self.assembly.begin(Part::Interval, account);
                }
                self.assembly.begin(Part::Whole, account);
                self.control.waiting.store(0, Relaxed);
            }
            Step::NextInterval => {
                let account = self.settle();
                self.assembly.finish(Part::Interval, account, Vec::new());
                self.assembly.begin(Part::Interval, account);
            }
            Step::Close => {
                self.close(false);
                return Window::Closed;
            }
        }
        Window::Open
    }

    fn close(&mut self, has_ended: bool) {
        self.control.collector.store(Control::STOPPED, Relaxed);
        let account = self.settle();
        let mut remarks = mem::take(&mut self.remarks);
        if !self.collector.has_any_joined() {
            remarks.push(
                "the program never loaded the sampler, or could not reach the recorder".into(),
            );
        }
        let running = self.collector.members().len();
        if has_ended && running > 0 && !self.schedule.follows {
            remarks.push(format!(
                "{running} of its processes outlived the program, and are sampled only up to its end. --follow waits for them"
            ));
        }
        remarks.extend(self.census.remark());
        self.assembly.finish(Part::Interval, account, Vec::new());
        self.assembly.finish(Part::Whole, account, remarks);
    }

    /// Whether no sampled process is left, not even a fork that has yet to run.
    fn is_deserted(&self) -> bool {
        self.collector.members().is_empty()
            && self.memory.try_lock().is_ok_and(|()| self.memory.unlock().is_ok())
    }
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

/// Blocks until a child has ended, and leaves it to be waited for.
pub fn watch_for_end(pid: u32) {
    // SAFETY: `siginfo_t` is plain data, and the call only fills it.
    while unsafe {
        libc::waitid(libc::P_PID, pid, &mut mem::zeroed(), libc::WEXITED | libc::WNOWAIT)
    } != 0
        && io::Error::last_os_error().kind() == io::ErrorKind::Interrupted
    {}
}
