//! Finding out by polling what the preload library learns by interposing: new threads. It never asks
//! the loader anything, since a child forked meanwhile would inherit that one's lock.

use std::{collections::BTreeSet, ffi::c_int, fs, io, process, time::Duration};

use sigring_probe::{
    SIGNAL,
    handler::{Probe, StackExtent},
};

use crate::{
    procfs::{self, Status},
    throttle::CpuThrottle,
};

/// With thousands of threads, listing them still takes only one part in this many of a core.
const SCAN_SHARE: u32 = 20;

pub struct ThreadWatcher<'a> {
    probe: &'a Probe<'a>,
    /// Those with a clock, or that were refused one.
    threads: BTreeSet<u32>,
    /// The sampler's own.
    exempt: [u32; 2],
    scans: Option<CpuThrottle>,
    blockers: BTreeSet<u32>,
    last_examined: u32,
}

impl<'a> ThreadWatcher<'a> {
    pub fn new(probe: &'a Probe<'a>, exempt: [u32; 2]) -> Self {
        let (threads, blockers) = Default::default();
        Self { probe, threads, exempt, scans: None, blockers, last_examined: 0 }
    }

    pub fn watch(&mut self) -> io::Result<()> {
        let mut scans = self.scans.take().unwrap_or_else(|| CpuThrottle::new(SCAN_SHARE));
        let mut scanned = Ok(());
        scans.run(|| {
            scanned = self.scan_threads();
            Duration::ZERO
        });
        self.scans = Some(scans);
        scanned?;
        // One thread a round, in turn.
        let next = self.threads.range(self.last_examined + 1..).next().or(self.threads.first());
        if let Some(&tid) = next {
            self.last_examined = tid;
            self.blockers.extend(holds_back_a_beat(tid).then_some(tid));
        }
        Ok(())
    }

    fn scan_threads(&mut self) -> io::Result<()> {
        let mut living = BTreeSet::from_iter(procfs::threads("/proc/self")?);
        living.retain(|tid| !self.exempt.contains(tid));

        // The listing can skip a thread while another exits, so an absence is checked.
        for &tid in self.threads.difference(&living.clone()) {
            if fs::exists(format!("/proc/self/task/{tid}")).unwrap_or(true) {
                living.insert(tid);
            } else {
                self.probe.remove_thread(tid);
            }
        }
        for &tid in living.difference(&self.threads) {
            let extent =
                if tid == process::id() { StackExtent::GUARDED } else { StackExtent::SMALLEST };
            let thread = self.probe.add_thread(tid, extent);
            let started =
                thread.and_then(|it| it.clock.start(tid, SIGNAL, &self.probe.settings, None));
            // One that has ended since the listing lacks nothing.
            if started == Ok(true) || fs::exists(format!("/proc/self/task/{tid}")).unwrap_or(true) {
                self.probe.count_shortfall(started);
            }
        }
        self.threads = living;
        Ok(())
    }

    pub fn look_for_blockers(&mut self) {
        self.blockers.extend(self.threads.iter().filter(|tid| holds_back_a_beat(**tid)));
    }

    /// What the report should add about the time since the last call.
    pub fn take_remark(&mut self) -> Option<String> {
        let count = std::mem::take(&mut self.blockers).len();
        (count > 0)
            .then(|| format!("{count} of the threads blocked SIGURG, and went unsampled meanwhile"))
    }
}

impl Drop for ThreadWatcher<'_> {
    /// Stops the clocks. No handler may use the probe.
    fn drop(&mut self) {
        self.threads.iter().for_each(|tid| self.probe.threads.remove(*tid));
    }
}

/// Whether our signal is pending on a thread because the program blocks it there.
fn holds_back_a_beat(tid: u32) -> bool {
    // Only our handler and libc itself, both briefly, block libc's cancellation signal.
    const CANCEL: c_int = 32;
    Status::read(process::id(), tid).is_some_and(|status| {
        let has = |set, signal| status.has_signal(set, signal);
        has("SigPnd:", SIGNAL) && has("SigBlk:", SIGNAL) && !has("SigBlk:", CANCEL)
    })
}
