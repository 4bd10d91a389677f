//! The program under experiment: starting it, letting time pass, and reading its progress.

use std::{
    process::{ExitStatus, Stdio},
    sync::atomic::Ordering::Relaxed,
    thread,
    time::{Duration, Instant},
};

use sigring_core::{delay::Experiment, progress::Point};
use sigring_probe::shm::Control;
use sigring_sampler::{Error, procfs};

use super::sample_index::SampleIndex;
use crate::{causal::TargetName, launch::Launcher};

/// The program can write over the word that the profiler sleeps on.
const MAX_SLEEP: Duration = Duration::from_millis(200);
/// From this share of their time spent waiting for a core, threads sleep through their pauses.
const CONTENDED_SHARE: f64 = 0.25;

/// The counters at one moment of the virtually sped-up run.
#[derive(Clone)]
pub struct Snapshot {
    /// Elapsed time less all delay, in nanoseconds.
    pub time: f64,
    pub visits: Vec<u64>,
    /// The nanoseconds that threads have run, and have been kept from running.
    pub busy: u64,
    pub descheduled: u64,
}

impl Snapshot {
    /// How long threads were kept from running since `earlier`, as a share of how long they ran.
    pub fn disturbance_since(&self, earlier: &Self) -> f64 {
        self.descheduled.saturating_sub(earlier.descheduled) as f64
            / self.busy.saturating_sub(earlier.busy).max(1) as f64
    }
}

/// The nanoseconds that threads have run, and have waited for a core.
#[derive(Default)]
struct Load {
    busy: u64,
    preempted: u64,
}

pub struct Runner<'a> {
    pub launcher: Launcher<'a>,
    pub samples: SampleIndex,
    /// The program while it runs.
    pid: Option<u32>,
    /// How it last ended.
    pub status: Option<ExitStatus>,
    /// Whether the user has sent a signal.
    pub is_interrupted: bool,
    epoch: Instant,
    /// When contention for cores was last judged.
    load: Load,
}

impl<'a> Runner<'a> {
    pub fn new(launcher: Launcher<'a>) -> Self {
        let samples = SampleIndex::default();
        Self {
            launcher,
            samples,
            pid: None,
            status: None,
            is_interrupted: false,
            epoch: Instant::now(),
            load: Load::default(),
        }
    }

    /// `input` replaces the command's own.
    pub fn start(&mut self, input: Option<Stdio>) -> Result<(), Error> {
        let has_input = input.map(|input| _ = self.launcher.command.stdin(input)).is_some();
        self.pid = Some(self.launcher.start()?);
        if has_input {
            // Our end of a pipe would keep its writer waiting after the program had gone.
            self.launcher.command.stdin(Stdio::null());
        }
        Ok(())
    }

    pub fn is_running(&self) -> bool {
        self.pid.is_some()
    }

    /// Starts an experiment, or with `None` a baseline.
    pub fn begin(&mut self, experiment: Option<Experiment>) {
        self.switch_to(experiment, true);
    }

    /// Lets the program run with no pauses.
    pub fn suspend_experiments(&mut self) {
        self.switch_to(None, false);
    }

    fn switch_to(&mut self, experiment: Option<Experiment>, is_measuring: bool) {
        self.drain();
        self.samples.is_baseline = experiment.is_none();
        self.launcher.channel.causal.is_measuring.store(is_measuring.into(), Relaxed);
        self.launcher.channel.causal.account.begin(experiment);
    }

    /// Lets time pass, up to `deadline`, and says whether the program still runs. It may return early.
    pub fn pass_time(&mut self, deadline: Instant) -> Result<bool, Error> {
        let Some(pid) = self.pid else { return Ok(false) };
        let has_work = self.launcher.collector.sleep(deadline.min(Instant::now() + MAX_SLEEP));
        self.is_interrupted |= self.launcher.forwarder.was_signalled();
        if let Some((status, _)) = self.launcher.poll_program(pid)? {
            (self.pid, self.status) = (None, Some(status));
        } else if has_work {
            self.drain();
        }
        Ok(self.is_running())
    }

    /// Waits until `deadline`, or the program's end, and says whether that still runs.
    pub fn wait(&mut self, deadline: Instant) -> Result<bool, Error> {
        while self.pass_time(deadline)? && Instant::now() < deadline {}
        Ok(self.is_running())
    }

    pub fn wait_for_end(&mut self) -> Result<(), Error> {
        while self.pass_time(Instant::now() + MAX_SLEEP)? {}
        Ok(())
    }

    /// Whether some process of the program's outlives the first by more than a moment.
    pub fn has_left_processes(&mut self) -> bool {
        let deadline = Instant::now() + MAX_SLEEP;
        loop {
            self.forget_ended();
            if self.launcher.collector.members().is_empty() || Instant::now() > deadline {
                return !self.launcher.collector.members().is_empty();
            }
            thread::sleep(MAX_SLEEP / 20);
        }
    }

    fn forget_ended(&mut self) {
        self.drain();
        let members = self.launcher.collector.members().keys();
        let ended: Vec<_> =
            members.filter(|pid| procfs::is_gone(**pid)).map(|pid| (*pid, 0)).collect();
        self.launcher.collector.drain(&ended, &mut self.samples);
    }

    pub fn drain(&mut self) {
        self.launcher.collector.drain(&[], &mut self.samples);
    }

    /// Between two blocks: tells the handlers where the targets are, and how to pause. Says whether
    /// they have to learn the shares anew.
    pub fn prepare(&mut self, targets: &[TargetName]) -> bool {
        self.forget_ended();
        let causal = self.launcher.channel.causal;
        let load =
            Load { busy: causal.busy.load(Relaxed), preempted: causal.preempted.load(Relaxed) };
        let busy = load.busy.saturating_sub(self.load.busy) as f64;
        let preempted = load.preempted.saturating_sub(self.load.preempted) as f64;
        causal.is_crowded.store((preempted > CONTENDED_SHARE * busy).into(), Relaxed);
        self.load = load;

        let changed = self.samples.changed_rows(targets);
        for (module, rows) in &changed {
            if !self.launcher.collector.publish_targets(*module, rows) {
                self.samples.remarks.push(
                    "the table of the targets' addresses is full, so some gains are too low".into(),
                );
            }
        }
        causal.generation.fetch_add((!changed.is_empty()).into(), Relaxed);
        !changed.is_empty()
    }

    pub fn points(&self) -> impl Iterator<Item = &'a Point> + use<'a> {
        self.launcher.channel.causal.points.iter()
    }

    pub fn read(&self) -> Snapshot {
        let causal = self.launcher.channel.causal;
        Snapshot {
            time: self.epoch.elapsed().as_nanos() as f64 - causal.account.total() as f64,
            visits: self.points().map(Point::visits).collect(),
            busy: causal.busy.load(Relaxed),
            descheduled: causal.preempted.load(Relaxed).saturating_add(causal.stolen.load(Relaxed)),
        }
    }

    /// Ends the experiments. The program runs on at full speed, and its clocks stop.
    pub fn end_experiments(&mut self) {
        self.launcher.channel.control.collector.store(Control::STOPPED, Relaxed);
        self.drain();
    }
}

pub fn name_of(point: &Point) -> String {
    String::from_utf8_lossy(&Vec::from_iter(point.name())).into_owned()
}
