//! Finding out by polling what the preload library learns by interposing: new threads. It never asks
//! the loader anything, since a child forked meanwhile would inherit that one's lock.

use std::{
    collections::{BTreeSet, HashMap},
    ffi::c_int,
    fs, io, process,
    sync::atomic::{AtomicU32, Ordering::Relaxed},
    time::Duration,
};

use sigring_probe::{
    handler::Probe,
    signal::{SIGNAL, alt_stack::AltStack, stacks::SignalStack},
    sys,
};

use crate::{
    procfs::{self, Status},
    signal,
    throttle::CpuThrottle,
};

/// With thousands of threads, listing them still takes only one part in this many of a core.
const SCAN_SHARE: u32 = 20;

/// A thread can do this only for itself. The others get theirs from their first sample.
pub fn give_caller_a_signal_stack() {
    static LAST_PID: AtomicU32 = AtomicU32::new(0);
    let before = sys::change_mask(libc::SIG_SETMASK, !0);
    let (current, tid) = (AltStack::current(), sys::thread_id());
    let installed = SignalStack::containing(current.start);
    if LAST_PID.swap(process::id(), Relaxed) != process::id() {
        // In a forked child, which other thread has which stack is not known.
        SignalStack::all().for_each(SignalStack::keep);
        SignalStack::all().for_each(|stack| stack.set_owner(u32::MAX));
    }
    let claim = || (!current.is_enabled()).then(|| SignalStack::claim().ok()).flatten();
    if let Some(stack) = installed.or_else(claim) {
        stack.set_owner(tid);
        // SAFETY: signals are blocked, and the stack is this thread's.
        unsafe { stack.install() };
        stack.retire();
    }
    sys::change_mask(libc::SIG_SETMASK, before);
}

pub struct ThreadWatcher<'a> {
    probe: &'a Probe<'a>,
    signal: c_int,
    /// The stacks that threads have kept from before the start.
    stacks: HashMap<u32, &'static SignalStack>,
    /// Whether the program has put a handler of its own in place of ours.
    is_displaced: bool,
    /// Those with a clock, or that were refused one.
    threads: BTreeSet<u32>,
    /// The sampler's own.
    exempt: &'a [u32],
    scans: Option<CpuThrottle>,
    /// Whether the last listing that was asked for has not been made.
    is_behind: bool,
    blockers: BTreeSet<u32>,
    last_examined: u32,
}

impl<'a> ThreadWatcher<'a> {
    pub fn new(probe: &'a Probe<'a>, signal: c_int, exempt: &'a [u32]) -> Self {
        let (threads, blockers) = Default::default();
        let kept = SignalStack::all().filter(|stack| !sys::has_ended(stack.owner()));
        let stacks = kept.map(|stack| (stack.owner(), stack)).collect();
        Self {
            probe,
            signal,
            stacks,
            is_displaced: false,
            threads,
            exempt,
            scans: None,
            is_behind: false,
            blockers,
            last_examined: 0,
        }
    }

    /// Stops the clocks if their signals would go to a handler of the program's.
    pub fn check_handler(&mut self) {
        if self.is_displaced || !signal::is_installed(self.signal) {
            self.is_displaced = true;
            let threads = self.threads.iter().filter_map(|tid| self.probe.threads.find(*tid));
            threads.for_each(|thread| thread.clock.stop());
        }
    }

    /// Whether [`watch`](Self::watch) has a listing to make up for.
    pub fn is_behind(&self) -> bool {
        self.is_behind
    }

    /// With `lists`, or when it is behind, it also gives new threads their clocks.
    pub fn watch(&mut self, lists: bool) -> io::Result<()> {
        self.check_handler();
        self.is_behind = (self.is_behind || lists) && !self.is_displaced;
        if !self.is_behind {
            return Ok(());
        }
        let mut scans = self.scans.take().unwrap_or_else(|| CpuThrottle::new(SCAN_SHARE));
        let mut scanned = Ok(());
        scans.run(|| {
            scanned = self.scan_threads();
            self.is_behind = scanned.is_err();
            Duration::ZERO
        });
        self.scans = Some(scans);
        scanned?;
        // One thread a round, in turn.
        let next = self.threads.range(self.last_examined + 1..).next().or(self.threads.first());
        if let Some(&tid) = next {
            self.last_examined = tid;
            self.blockers.extend(holds_back(tid, self.signal).then_some(tid));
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
            let stack = self.stacks.remove(&tid).map_or_else(SignalStack::claim, Ok);
            let thread = stack.and_then(|stack| self.probe.add_thread(tid, true, stack));
            let started =
                thread.and_then(|it| it.clock.start(tid, self.signal, &self.probe.settings, None));
            // One that has ended since the listing lacks nothing.
            if started == Ok(true) || fs::exists(format!("/proc/self/task/{tid}")).unwrap_or(true) {
                self.probe.count_shortfall(started);
            }
        }
        self.threads = living;
        Ok(())
    }

    pub fn look_for_blockers(&mut self) {
        self.blockers.extend(self.threads.iter().filter(|tid| holds_back(**tid, self.signal)));
    }

    /// What has kept threads from being sampled since the last call.
    pub fn take_obstacles(&mut self) -> Vec<String> {
        let count = std::mem::take(&mut self.blockers).len();
        let name = if self.signal == SIGNAL { "SIGURG" } else { "SIGWINCH" };
        let blocked = (count > 0).then(|| {
            let threads = sigring_profile::counted(count, "thread");
format!("{threads} blocked {name}, which the sampler needs. Leave it unblocked, or use `sigring record`")
        });
        let displaced = (self.is_displaced)
            .then(|| format!("the sampling ended when the program changed the action of {name}. Do that before the start, or use `sigring record`"));
        blocked.into_iter().chain(displaced).collect()
    }
}

impl Drop for ThreadWatcher<'_> {
    /// Stops the clocks. No handler may use the probe.
    fn drop(&mut self) {
        self.threads.iter().for_each(|tid| self.probe.threads.remove(*tid));
    }
}

/// Whether our signal is pending on a thread because the program blocks it there.
fn holds_back(tid: u32, signal: c_int) -> bool {
    // Only our handler and libc itself, both briefly, block libc's cancellation signal.
    const CANCEL: c_int = 32;
    Status::read(process::id(), tid).is_some_and(|status| {
        let has = |set, signal| status.has_signal(set, signal);
        has("SigPnd:", signal) && has("SigBlk:", signal) && !has("SigBlk:", CANCEL)
    })
}
