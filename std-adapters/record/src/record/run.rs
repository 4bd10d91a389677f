//! The recorder's loop, from the start of the program to its end.

use std::{
    mem,
    process::ExitStatus,
    sync::atomic::Ordering::Relaxed,
    time::{Duration, Instant},
};

use sigring_probe::{shm::Control, sys};
use sigring_sampler::{
    Error,
    aggregator::{Account, Aggregator, Part},
    throttle::CpuThrottle,
    wall::totals::StateTotals,
};

use super::{
    process_tracker::ProcessTracker,
    schedule::{Schedule, Step, Timetable},
};
use crate::launch::Launcher;

const TRACKER_SHARE: u32 = 100;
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
    aggregator: Aggregator,
    tracker: ProcessTracker,
    schedule: Schedule,
    /// While the window is open, unless the waits are sampled.
    states: Option<StateTotals>,
    started: u64,
}

pub fn run(
    mut launcher: Launcher<'_>,
    mut aggregator: Aggregator,
    schedule: Schedule,
) -> Result<ExitStatus, Error> {
    if !schedule.delay.is_zero() {
        launcher.channel.control.waiting.store(Control::WAITING, Relaxed);
    }
    aggregator.has_wall = launcher.collector.wall.is_some();
    let (started, program) = (sys::now(), launcher.start()?);
    let tracker = ProcessTracker::new(program, launcher.memory.1, launcher.clock.settings.period);
    Run { launcher, aggregator, tracker, schedule, states: None, started }.until_the_end(program)
}

impl Run<'_> {
    fn until_the_end(mut self, program: u32) -> Result<ExitStatus, Error> {
        let mut timetable = Timetable::new(self.schedule, Instant::now());
        let (mut window, mut status, mut all_ended_since) = (Window::Ahead, None, None);
        let mut throttle = CpuThrottle::new(TRACKER_SHARE);
        let status = loop {
            while let Some(step) = timetable.step(Instant::now()) {
                window = self.take(step);
            }
            if status.is_none() {
                status = self.launcher.poll_program(program)?.map(|(status, used)| {
                    self.tracker.program_ended(used);
                    status
                });
            }
            if window != Window::Closed {
                throttle.run(|| {
                    self.tracker
                        .take(self.launcher.collector.members(), self.launcher.channel.control)
                });
                self.drain();
                let members = self.launcher.collector.members();
                self.states.iter_mut().for_each(|states| states.update(members.keys().copied()));
            }
            if let Some(status) = status {
                all_ended_since =
                    self.all_have_ended().then(|| all_ended_since.unwrap_or_else(Instant::now));
                let is_over = all_ended_since.is_some_and(|since| since.elapsed() >= GRACE);
                if !self.schedule.follows
                    || window == Window::Closed
                    || is_over
                    || self.launcher.forwarder.was_signalled()
                {
                    break status;
                }
            }
            let tracker = (window != Window::Closed).then(|| throttle.due());
            let deadlines = [tracker, timetable.deadline(), self.aggregator.drain_due()];
            let deadlines = deadlines.into_iter().flatten();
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
        self.launcher.collector.drain(&self.tracker.take_ended(), &mut self.aggregator);
        self.aggregator.flush();
    }

    /// Brings everything up to this moment.
    fn settle(&mut self) -> Account {
        self.drain();
        self.tracker.take(self.launcher.collector.members(), self.launcher.channel.control);
        self.drain();
        self.launcher.collector.flush_waits(&mut self.aggregator);
        Account {
            used: self.tracker.used(),
            losses: self.launcher.collector.losses(),
            thread_states: None,
        }
    }

    fn take(&mut self, step: Step) -> Window {
        match step {
            Step::Open => {
                let mut account = Account::default();
                if !self.schedule.delay.is_zero() {
                    account = self.settle();
                    self.tracker.open_window();
                    self.started = sys::now();
                }
                self.states = (!self.aggregator.has_wall).then(|| StateTotals::new(self.started));
                if self.schedule.every.is_some() {
                    self.aggregator.begin(Part::Interval, account);
                }
                self.aggregator.begin(Part::Whole, account);
                self.launcher.channel.control.waiting.store(0, Relaxed);
            }
            Step::NextInterval => {
                let account = self.settle();
                self.aggregator.finish(Part::Interval, account, Vec::new());
                self.aggregator.begin(Part::Interval, account);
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
        self.launcher.collector.wall = None;
        let mut remarks = mem::take(&mut self.launcher.remarks);
        let unsampled = self.tracker.take_unsampled();
        let has_cause = unsampled.iter().any(|it| it.cause.is_some());
        let never_joined = (!self.launcher.collector.has_any_joined() && !has_cause).then(|| {
            "the program never loaded the sampler, or could not reach the recorder".into()
        });
        self.aggregator.explain(unsampled, Vec::from_iter(never_joined));
        let running = self.launcher.collector.members().len();
        if has_ended && running > 0 && !self.schedule.follows {
            remarks.push(format!(
                "{running} of its processes outlived the program, whose end ended the sampling. --follow waits for them"
            ));
        }
        self.aggregator.finish(Part::Interval, account, Vec::new());
        let thread_states = self.states.as_ref().and_then(StateTotals::states);
        self.aggregator.finish(Part::Whole, Account { thread_states, ..account }, remarks);
    }

    /// Whether no sampled process is left, not even a fork that has yet to run.
    fn all_have_ended(&self) -> bool {
        self.launcher.collector.members().is_empty()
            && self
                .launcher
                .memory
                .0
                .try_lock()
                .is_ok_and(|()| self.launcher.memory.0.unlock().is_ok())
    }
}
