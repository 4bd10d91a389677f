//! The recorder's loop, from the start of the program to its end.

use std::{
    mem,
    process::ExitStatus,
    sync::atomic::Ordering::Relaxed,
    time::{Duration, Instant},
};

use sigring_probe::wire::Control;
use sigring_sampler::{
    Error,
    assembly::{Account, Assembly, Part},
    pace::Pace,
};

use super::{
    census::Census,
    schedule::{Schedule, Step, Timetable},
};
use crate::launch::Launcher;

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

struct Run<'a> {
    launcher: Launcher<'a>,
    assembly: Assembly,
    census: Census,
    schedule: Schedule,
}

pub fn run(
    mut launcher: Launcher<'_>,
    assembly: Assembly,
    schedule: Schedule,
) -> Result<ExitStatus, Error> {
    if !schedule.delay.is_zero() {
        launcher.channel.control.waiting.store(Control::WAITING, Relaxed);
    }
    let program = launcher.start()?;
    let census = Census::new(program, launcher.memory.1, launcher.plan.settings.period);
    Run { launcher, assembly, census, schedule }.until_the_end(program)
}

impl Run<'_> {
    fn until_the_end(mut self, program: u32) -> Result<ExitStatus, Error> {
        let mut timetable = Timetable::new(self.schedule, Instant::now());
        let (mut window, mut status, mut deserted_since) = (Window::Ahead, None, None);
        let mut pace = Pace::new(CENSUS_SHARE);
        let status = loop {
            while let Some(step) = timetable.step(Instant::now()) {
                window = self.take(step);
            }
            if status.is_none() {
                status = self.launcher.attend(program)?.map(|(status, used)| {
                    self.census.bury_program(used);
                    status
                });
            }
            if window != Window::Closed {
                pace.run(|| self.census.take(self.launcher.collector.members()));
                self.drain();
            }
            if let Some(status) = status {
                deserted_since =
                    self.is_deserted().then(|| deserted_since.unwrap_or_else(Instant::now));
                let is_over = deserted_since.is_some_and(|since| since.elapsed() >= GRACE);
                if !self.schedule.follows
                    || window == Window::Closed
                    || is_over
                    || self.launcher.relay.was_signalled()
                {
                    break status;
                }
            }
            let census = (window != Window::Closed).then(|| pace.due());
            let deadlines = [census, timetable.deadline()].into_iter().flatten();
            self.launcher
                .collector
                .sleep(deadlines.fold(Instant::now() + LONGEST_SLEEP, Instant::min));
        };
        if window == Window::Ahead {
            self.launcher.remarks.push("the program ended before the delay did".into());
            self.take(Step::Open);
        }
        if window != Window::Closed {
            self.close(true);
        }
        Ok(status)
    }

    fn drain(&mut self) {
        self.launcher.collector.drain(&self.census.take_ended(), &mut self.assembly);
        self.assembly.flush();
    }

    /// Brings everything up to this moment.
    fn settle(&mut self) -> Account {
        self.drain();
        self.census.take(self.launcher.collector.members());
        self.drain();
        Account { used: self.census.used(), mishaps: self.launcher.collector.mishaps() }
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
                self.launcher.channel.control.waiting.store(0, Relaxed);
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
        self.launcher.channel.control.collector.store(Control::STOPPED, Relaxed);
        let account = self.settle();
        let mut remarks = mem::take(&mut self.launcher.remarks);
        if !self.launcher.collector.has_any_joined() {
            remarks.push(
                "the program never loaded the sampler, or could not reach the recorder".into(),
            );
        }
        let running = self.launcher.collector.members().len();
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
        self.launcher.collector.members().is_empty()
            && self
                .launcher
                .memory
                .0
                .try_lock()
                .is_ok_and(|()| self.launcher.memory.0.unlock().is_ok())
    }
}
