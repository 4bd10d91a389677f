//! The program under experiment: starting it, letting time pass, and reading its progress.

use std::{
    fs,
    os::unix::fs::{FileTypeExt, MetadataExt},
    process::{ExitStatus, Stdio},
    sync::atomic::Ordering::Relaxed,
    thread,
    time::{Duration, Instant},
};

use sigring_core::progress::Point;
use sigring_probe::{
    shm::{
        Control,
        causal::{Phase, StreamFact},
    },
    sys,
};
use sigring_sampler::{Error, procfs};

use super::sample_index::SampleIndex;
use crate::{
    causal::{TargetName, snapshot::Snapshot},
    launch::Launcher,
};

/// The program can write over the word that the profiler sleeps on.
const MAX_SLEEP: Duration = Duration::from_millis(200);
/// From this share of their time spent waiting for a core, threads sleep through their pauses.
const CONTENDED_SHARE: f64 = 0.25;
/// A process that is between two programs shows nowhere, so the last one's end is waited out.
const GRACE: Duration = Duration::from_millis(200);
/// Nothing wakes the profiler when a process ends that is not its child.
const FOLLOW_INTERVAL: Duration = Duration::from_millis(10);

/// The nanoseconds that threads have run, and have waited for a core.
#[derive(Default)]
struct Load {
    busy: u64,
    preempted: u64,
}

pub struct Runner<'a> {
    pub launcher: Launcher<'a>,
    pub samples: SampleIndex,
    /// The program's first process, while that runs.
    pid: Option<u32>,
    /// Whether a run lasts until its last process has ended.
    follows: bool,
    /// When the others were last looked for.
    followed_at: Instant,
    is_running: bool,
    /// When no process was left, as far as is known.
    ended: Option<(Instant, Snapshot)>,
    /// The inodes of this process's pipes and sockets, which the program may inherit.
    own_streams: Vec<u64>,
    /// How it last ended.
    pub status: Option<ExitStatus>,
    /// Whether the user has sent a signal.
    pub is_interrupted: bool,
    /// When contention for cores was last judged.
    load: Load,
}

impl<'a> Runner<'a> {
    pub fn new(launcher: Launcher<'a>, follows: bool) -> Self {
        let samples = SampleIndex::default();
        Self {
            launcher,
            samples,
            pid: None,
            follows,
            followed_at: Instant::now(),
            is_running: false,
            ended: None,
            own_streams: own_streams(),
            status: None,
            is_interrupted: false,
            load: Load::default(),
        }
    }

    /// `input` replaces the command's own.
    pub fn start(&mut self, input: Option<Stdio>) -> Result<(), Error> {
        let has_input = input.map(|input| _ = self.launcher.command.stdin(input)).is_some();
        (self.pid, self.is_running, self.ended) = (Some(self.launcher.start()?), true, None);
        if has_input {
            // Our end of a pipe would keep its writer waiting after the program had gone.
            self.launcher.command.stdin(Stdio::null());
        }
        Ok(())
    }

    pub fn is_running(&self) -> bool {
        self.is_running
    }

    pub fn begin(&mut self, phase: Phase) {
        self.drain();
        self.samples.is_baseline = !matches!(phase, Phase::Measuring { experiment: Some(_), .. });
        let causal = self.launcher.channel.causal;
        // The table forgets.
        for inode in &self.own_streams {
            causal.streams.insert(StreamFact::Inherited.about(*inode), 0);
        }
        causal.begin(phase, sys::now());
    }

    /// Lets the program run with no pauses.
    pub fn suspend_experiments(&mut self) {
        self.begin(Phase::Idle);
    }

    /// Lets time pass, up to `deadline`, and says whether the program still runs. It may return early.
    fn pass_time(&mut self, deadline: Instant) -> Result<bool, Error> {
        if !self.is_running {
            return Ok(false);
        }
        let longest = if self.pid.is_some() { MAX_SLEEP } else { FOLLOW_INTERVAL };
        let has_work = self.launcher.collector.sleep(deadline.min(Instant::now() + longest));
        self.is_interrupted |= self.launcher.forwarder.was_signalled();
        if let Some(pid) = self.pid
            && let Some((status, _)) = self.launcher.poll_program(pid)?
        {
            (self.pid, self.status) = (None, Some(status));
        }
        if self.pid.is_some() {
            if has_work {
                self.drain();
            }
        } else if !self.follows || self.is_interrupted {
            self.is_running = false;
        } else if self.followed_at.elapsed() >= FOLLOW_INTERVAL || has_work {
            (self.is_running, self.followed_at) = (!self.have_all_ended(), Instant::now());
        }
        Ok(self.is_running)
    }

    /// Waits until `deadline`, or the program's end, and says whether that still runs.
    pub fn wait(&mut self, deadline: Instant) -> Result<bool, Error> {
        while self.pass_time(deadline)? && Instant::now() < deadline {}
        Ok(self.is_running())
    }

    /// Gives the counters at that end.
    pub fn wait_for_end(&mut self) -> Result<Snapshot, Error> {
        while self.pass_time(Instant::now() + MAX_SLEEP)? {}
        Ok(self.ended.take().map_or_else(|| self.read(), |(_, counters)| counters))
    }

    fn has_processes(&mut self) -> bool {
        self.forget_ended();
        let memory = self.launcher.memory.0;
        // Each process holds a lock on it, even a fork that has yet to run.
        !(self.launcher.collector.members().is_empty()
            && memory.try_lock().is_ok_and(|()| memory.unlock().is_ok()))
    }

    /// Whether the last process has ended, a while ago.
    fn have_all_ended(&mut self) -> bool {
        let is_empty = !self.has_processes();
        let ended = self.ended.take().filter(|_| is_empty);
        self.ended = ended.or_else(|| is_empty.then(|| (Instant::now(), self.read())));
        self.ended.as_ref().is_some_and(|(since, _)| since.elapsed() >= GRACE)
    }

    /// Whether some process of the program's outlives the first by more than a moment.
    pub fn has_left_processes(&mut self) -> bool {
        let deadline = Instant::now() + MAX_SLEEP;
        while self.has_processes() {
            if Instant::now() > deadline {
                return true;
            }
            thread::sleep(MAX_SLEEP / 20);
        }
        false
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
                self.samples.remarks.insert(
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
        Snapshot::of(self.launcher.channel.causal, sys::now())
    }

    /// Ends the experiments. The program runs on at full speed, and its clocks stop.
    pub fn end_experiments(&mut self) {
        self.launcher.channel.control.collector.store(Control::STOPPED, Relaxed);
        (self.follows, self.is_running) = (false, self.pid.is_some());
        self.drain();
    }
}

fn own_streams() -> Vec<u64> {
    let entries = fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    let files = entries.filter_map(|entry| fs::metadata(entry.path()).ok());
    let streams = files.filter(|it| it.file_type().is_fifo() || it.file_type().is_socket());
    streams.map(|it| it.ino()).collect()
}

pub fn name_of(point: &Point) -> String {
    String::from_utf8_lossy(&Vec::from_iter(point.name())).into_owned()
}
