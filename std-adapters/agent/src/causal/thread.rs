//! One thread's part in the experiments: it earns delay in the target, and pays what it owes.

use core::{
    cell::{Cell, UnsafeCell},
    mem,
    sync::atomic::{Ordering, compiler_fence},
};

use sigring_core::delay::LocalDelay;
use sigring_probe::{
    handler::{Probe, SampleObserver},
    shm::record::Frame,
    sys,
};

use super::{
    pause::{now, pause},
    shares::{self, Evidence},
};

/// A smaller debt waits, since a pause cannot be so exact.
const SMALLEST_DEBT: u64 = 2_000;
/// From this length on, the thread may have been off its core, and the CPU clock is worth reading.
const LONG: u64 = 50_000;
/// Time off the core from which its cause is worth asking for.
const LONG_ABSENCE: u64 = 200_000;
/// From this length on, a stretch's length tells it from others. A sample itself lengthens a shorter
/// one too much for that.
const TELLING: u64 = 300_000;
/// A stretch is cut at a sample once it is this long and has this many.
const CUT: (u64, u8) = (5_000_000, 3);
const CUT_SITE: u64 = 1;
/// After so many stretches this short in a row, as many calls that do not block go untimed.
const HURRY: (u32, u64) = (32, 2_000);
/// A thread with fewer samples shares its classes with the threads that were started like it.
const SAMPLES_TO_MATURE: u32 = 32;

/// What a thread takes from the one that starts it.
#[derive(Clone, Copy)]
pub struct InheritedDelay {
    delay: LocalDelay,
    /// Its routine, and its number among those started in one go.
    family: u64,
    created: u64,
}

/// What a wrapped call does to the calling thread's debt.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    /// It waited for another thread, which had paid.
    Woken,
    /// It slept, timed out or never waited.
    Unaided,
}

impl Outcome {
    pub fn of(is_woken: bool) -> Self {
        if is_woken { Self::Woken } else { Self::Unaided }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Activity {
    Program,
    /// In here. A handler that interrupts must leave the state alone.
    Accounting,
    /// In the wrapped call. The thread may never come back from it, by a jump or a cancellation.
    Call,
}

struct DelayState {
    delay: LocalDelay,
    identity: u64,
    samples: u32,
    /// The threads started since this one last waited.
    children: u64,
    /// The current stretch: where and when it began, and its samples.
    site: u64,
    began: u64,
    evidence: Evidence,
    /// The targets on the last sample's stack.
    last_targets: u64,
    /// The thread's CPU time at `began`, or somewhat less, and its switches then.
    cpu: u64,
    switches: Switches,
    /// When the last pause ended.
    resumed: u64,
    short_stretches: u32,
}

pub struct DelayedThread {
    probe: &'static Probe<'static>,
    activity: Cell<Activity>,
    untimed_calls: Cell<u32>,
    /// The total delay at which the thread owed nothing.
    settled_at: Cell<u64>,
    state: UnsafeCell<DelayState>,
}

fn mix(one: u64, other: u64) -> u64 {
    (one.rotate_left(29) ^ other).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

/// How often the kernel has taken the thread off its core.
#[derive(Clone, Copy)]
struct Switches {
    voluntary: i64,
    forced: i64,
}

fn switches() -> Switches {
    let usage = sys::own_usage();
    Switches { voluntary: usage.ru_nvcsw, forced: usage.ru_nivcsw }
}

impl DelayedThread {
    pub fn new(probe: &'static Probe<'static>, inherited: Option<InheritedDelay>) -> Self {
        let (causal, began) = (probe.channel.causal, now());
        let InheritedDelay { delay, family, created } = inherited.unwrap_or(InheritedDelay {
            delay: causal.account.join(),
            family: 0,
            created: began,
        });
        // The kernel may queue a new thread behind its creator, even beside an idle core.
        let queued = began.saturating_sub(created).saturating_sub(LONG_ABSENCE);
        causal.preempted.fetch_add(queued, Ordering::Relaxed);
        let state = DelayState {
            delay,
            identity: family,
            samples: 0,
            children: 0,
            site: 0,
            began,
            evidence: Evidence::NONE,
            last_targets: 0,
            cpu: sys::own_cpu_time(),
            switches: switches(),
            resumed: 0,
            short_stretches: 0,
        };
        let (activity, state) = (Cell::new(Activity::Program), UnsafeCell::new(state));
        Self { probe, activity, untimed_calls: Cell::new(0), settled_at: Cell::new(0), state }
    }

    /// Runs `work` unless a handler has interrupted some such work, and leaves the thread at `after`.
    #[inline]
    fn with_state<T>(&self, after: Activity, work: impl FnOnce(&mut DelayState) -> T) -> Option<T> {
        if self.activity.replace(Activity::Accounting) == Activity::Accounting {
            return None;
        }
        // Pairs with the one below, against this thread's own handlers.
        compiler_fence(Ordering::SeqCst);
        // SAFETY: only this thread uses the state, and `activity` keeps its handlers out.
        let result = work(unsafe { &mut *self.state.get() });
        compiler_fence(Ordering::SeqCst);
        self.activity.set(after);
        Some(result)
    }

    /// Whether a call that does not block may go untimed, as in a loop around an uncontended lock.
    #[inline]
    pub fn may_hurry(&self) -> bool {
        let left = self.untimed_calls.get();
        self.untimed_calls.set(left.saturating_sub(1));
        left > 0 && !self.may_owe()
    }

    /// Whether delay has been earned since the thread last paid.
    #[inline]
    pub fn may_owe(&self) -> bool {
        self.probe.channel.causal.account.total() > self.settled_at.get() + SMALLEST_DEBT
    }

    /// Makes a call that may wake another thread, or wait for one. `kind` tells calls apart.
    #[inline]
    pub fn hand_over<T>(&self, kind: u64, call: impl FnOnce() -> (T, Outcome)) -> T {
        self.before_wait(kind);
        let (result, outcome) = call();
        self.after_wait(outcome, 0);
        result
    }

    /// Makes a call that only lets time pass. That is the time of the targets on the stack.
    #[inline]
    pub fn sleep<T>(&self, kind: u64, call: impl FnOnce() -> T) -> T {
        let watch = Collecting { probe: self.probe, targets: Cell::new(0) };
        self.with_state(Activity::Program, |_| self.probe.note_own_stack(&watch));
        self.before_wait(kind);
        let result = call();
        self.after_wait(Outcome::Unaided, watch.targets.get());
        result
    }

    #[inline(never)]
    pub fn before_wait(&self, kind: u64) {
        // SAFETY: the call only reads a register.
        let top = unsafe { libc::pthread_self() };
        // The depth of the stack tells apart the callers that share a library's function.
        let site = mix(kind, top.wrapping_sub((&raw const top).addr() as u64));
        self.with_state(Activity::Call, |state| self.end_stretch(state, site));
    }

    #[inline(never)]
    pub fn after_wait(&self, outcome: Outcome, targets: u64) {
        self.with_state(Activity::Program, |state| {
            let (account, ended) = (&self.probe.channel.causal.account, now());
            let waited = ended.saturating_sub(mem::replace(&mut state.began, ended));
            if outcome == Outcome::Woken {
                account.forgive(&mut state.delay, waited);
                state.children = 0;
            }
            if let Some(experiment) =
                account.experiment().filter(|it| targets >> (it.target % 64) & 1 != 0)
            {
                account.earn(&mut state.delay, experiment.saving(waited));
            }
            if waited >= LONG {
                (state.cpu, state.switches) = (sys::own_cpu_time(), switches());
            }
            self.pay(state);
        });
    }

    /// Ends the stretch and pays, before something that other threads will go on from.
    pub fn settle_at(&self, site: u64) {
        self.with_state(Activity::Program, |state| self.end_stretch(state, site));
    }

    pub fn delay_for_child(&self, routine: usize) -> Option<InheritedDelay> {
        self.with_state(Activity::Program, |state| {
            self.end_stretch(state, routine as u64);
            state.children += 1;
            let family = mix(routine as u64, state.children.min(16));
            InheritedDelay { delay: state.delay, family, created: now() }
        })
    }

    /// Earns for the stretch, and pays.
    fn end_stretch(&self, state: &mut DelayState, site: u64) {
        let busy = self.measure(state);
        state.short_stretches =
            if busy < HURRY.1 { state.short_stretches.saturating_add(1) } else { 0 };
        self.untimed_calls.set(if state.short_stretches >= HURRY.0 { HURRY.0 } else { 0 });

        let causal = self.probe.channel.causal;
        let generation = causal.generation.load(Ordering::Relaxed);
        let thread = mix(state.identity, generation.into());
        let between = mix(mix(thread, state.site), site);
        let keys = [thread, between, mix(between, busy.max(1).ilog2().into())];
        let keys = keys.map(|key| key & !0xff | u64::from(generation as u8));
        let keys = &keys[..if busy >= TELLING { 3 } else { 2 }];
        shares::learn(keys, &state.evidence);
        if let Some(experiment) = causal.account.experiment() {
            let target = experiment.target.into();
            let share = match site {
                CUT_SITE => state.evidence.own_share(target),
                _ => shares::estimate(keys, &state.evidence, target),
            };
            causal.account.earn(&mut state.delay, experiment.saving((busy as f32 * share) as u64));
        }
        if state.evidence.samples > 0 {
            state.evidence = Evidence::NONE;
        }
        state.site = site;
        self.pay(state);
    }

    /// The stretch's time on a core. The next one begins now.
    fn measure(&self, state: &mut DelayState) -> u64 {
        let ended = now();
        let wall = ended.saturating_sub(mem::replace(&mut state.began, ended));
        if wall < LONG {
            state.cpu += wall;
            return wall;
        }
        let cpu = sys::own_cpu_time();
        // A forked child's clock starts again.
        let busy =
            cpu.checked_sub(mem::replace(&mut state.cpu, cpu)).map_or(wall, |used| used.min(wall));
        let causal = self.probe.channel.causal;
        causal.busy.fetch_add(busy, Ordering::Relaxed);
        if wall - busy >= LONG_ABSENCE {
            self.explain_absence(state, wall - busy);
        }
        busy
    }

    /// Time off the core with no switch was taken by a virtual machine's host. It is imitated away,
    /// as a target's is, so that a shared host gives an idle one's result.
    #[cold]
    fn explain_absence(&self, state: &mut DelayState, nanos: u64) {
        let (causal, now) = (self.probe.channel.causal, switches());
        let before = mem::replace(&mut state.switches, now);
        // A forked child counts from zero again.
        let cause = if now.voluntary != before.voluntary {
            &causal.unseen_waits
        } else if now.forced != before.forced {
            &causal.preempted
        } else {
            if causal.is_measuring.load(Ordering::Relaxed) != 0 {
                causal.account.earn(&mut state.delay, nanos);
            }
            &causal.stolen
        };
        cause.fetch_add(nanos, Ordering::Relaxed);
    }

    /// Pauses for what the thread owes. The pause is no part of the stretch.
    fn pay(&self, state: &mut DelayState) {
        let causal = self.probe.channel.causal;
        let account = &causal.account;
        let owed = account.owed(&mut state.delay);
        if owed >= SMALLEST_DEBT {
            let before = (owed >= LONG).then(|| (sys::own_cpu_time(), switches()));
            let paused = pause(&self.probe.channel, owed);
            // The others make up for a pause that was too long, while that is measured.
            let is_measuring = causal.is_measuring.load(Ordering::Relaxed) != 0;
            account.earn(&mut state.delay, if is_measuring { paused.max(owed) } else { owed });
            if paused >= owed.saturating_add(LONG_ABSENCE) {
                causal.stolen.fetch_add(paused - owed, Ordering::Relaxed);
            }
            // Only the pause's own part is taken out: the stretch may have waited before it.
            if let Some((cpu, earlier)) = before {
                let later = switches();
                state.cpu += sys::own_cpu_time() - cpu;
                state.switches.voluntary += later.voluntary - earlier.voluntary;
                state.switches.forced += later.forced - earlier.forced;
            } else {
                state.cpu += paused.min(LONG);
            }
            (state.began, state.resumed) = (state.began + paused, now());
        }
        let total = account.total();
        self.settled_at.set(total.saturating_sub(account.owed(&mut state.delay)));
    }

    fn pay_after_sample(&self) {
        if self.activity.get() != Activity::Program {
            return;
        }
        self.untimed_calls.set(0);
        self.with_state(Activity::Program, |state| {
            if state.evidence.samples >= CUT.1 && now().saturating_sub(state.began) >= CUT.0 {
                self.end_stretch(state, CUT_SITE);
                // What is left of the stretch may get no sample of its own.
                state.evidence.add(state.last_targets, 1);
            } else {
                self.pay(state);
            }
        });
    }
}

fn targets_on(probe: &Probe<'_>, frames: &[u64]) -> u64 {
    let targets_at = |word: &u64| match Frame::from_word(*word) {
        Frame::Module { module, address } => {
            probe.channel.rows.find(&probe.channel.module(module).targets, address)
        }
        _ => 0,
    };
    frames.iter().map(targets_at).fold(0, |all, targets| all | targets)
}

impl SampleObserver for DelayedThread {
    /// A pause is not the program's time, and neither is the signal that it has held up.
    fn wants_sample(&self) -> bool {
        self.activity.get() == Activity::Program
            && self.with_state(Activity::Program, |state| {
                now().saturating_sub(state.resumed) > LONG / 2
            }) == Some(true)
    }

    fn after_sample(&self) {
        self.pay_after_sample();
    }

    fn see(&self, frames: &[u64], nanos: u64) {
        let spacing = self.probe.settings.spacing();
        let times = ((nanos + spacing / 2) / spacing).clamp(1, 8) as u8;
        self.with_state(Activity::Program, |state| {
            state.last_targets = targets_on(self.probe, frames);
            state.evidence.add(state.last_targets, times);
            state.samples = state.samples.saturating_add(1);
            if state.samples == SAMPLES_TO_MATURE {
                state.identity = sys::thread_id().into();
            }
        });
    }
}

struct Collecting<'a> {
    probe: &'a Probe<'a>,
    targets: Cell<u64>,
}

impl SampleObserver for Collecting<'_> {
    fn see(&self, frames: &[u64], _: u64) {
        self.targets.set(targets_on(self.probe, frames));
    }
}
