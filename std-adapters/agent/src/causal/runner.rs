//! One thread's part in the experiments: it earns delay in the target, and pays what it owes.

use core::{
    cell::{Cell, UnsafeCell},
    mem,
    sync::atomic::{Ordering, compiler_fence},
};

use sigring_core::delay::LocalDelay;
use sigring_probe::{
    handler::{Probe, Watch},
    sys::{self, syscall},
    wire::record::Frame,
};

use super::{
    pause::{now, pause},
    shares::{self, Evidence},
};
use crate::signals::masks;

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
pub struct Heritage {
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
enum Place {
    Program,
    /// In here. A handler that interrupts must leave the ledger alone.
    Runner,
    /// In the wrapped call. The thread may never come back from it, by a jump or a cancellation.
    Call,
}

struct Ledger {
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

pub struct Runner {
    probe: &'static Probe<'static>,
    place: Cell<Place>,
    untimed_calls: Cell<u32>,
    /// The total delay at which the thread owed nothing.
    settled_at: Cell<u64>,
    ledger: UnsafeCell<Ledger>,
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
    // SAFETY: `rusage` is plain data, and the call only fills it.
    unsafe {
        let mut usage: libc::rusage = mem::zeroed();
        let _ = syscall!(SYS_getrusage, libc::RUSAGE_THREAD, &raw mut usage);
        Switches { voluntary: usage.ru_nvcsw, forced: usage.ru_nivcsw }
    }
}

impl Runner {
    pub fn new(probe: &'static Probe<'static>, heritage: Option<Heritage>) -> Self {
        let (causal, began) = (probe.channel.causal, now());
        let Heritage { delay, family, created } = heritage.unwrap_or(Heritage {
            delay: causal.account.join(),
            family: 0,
            created: began,
        });
        // The kernel may queue a new thread behind its creator, even beside an idle core.
        let queued = began.saturating_sub(created).saturating_sub(LONG_ABSENCE);
        causal.preempted.fetch_add(queued, Ordering::Relaxed);
        let ledger = Ledger {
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
        let (place, ledger) = (Cell::new(Place::Program), UnsafeCell::new(ledger));
        Self { probe, place, untimed_calls: Cell::new(0), settled_at: Cell::new(0), ledger }
    }

    /// Runs `work` unless a handler has interrupted some such work, and leaves the thread at `after`.
    #[inline]
    fn with_ledger<T>(&self, after: Place, work: impl FnOnce(&mut Ledger) -> T) -> Option<T> {
        if self.place.replace(Place::Runner) == Place::Runner {
            return None;
        }
        // Pairs with the one below, against this thread's own handlers.
        compiler_fence(Ordering::SeqCst);
        // SAFETY: only this thread uses the runner, and `place` keeps its handlers out.
        let result = work(unsafe { &mut *self.ledger.get() });
        compiler_fence(Ordering::SeqCst);
        self.place.set(after);
        Some(result)
    }

    /// Whether a call that does not block may go untimed, as in a loop around an uncontended lock.
    #[inline]
    pub fn may_hurry(&self) -> bool {
        let left = self.untimed_calls.get();
        self.untimed_calls.set(left.saturating_sub(1));
        left > 0
            && self.probe.channel.causal.account.total() <= self.settled_at.get() + SMALLEST_DEBT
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
        // A crash handler may sleep, on a stack that has no room for a walk.
        if !masks::is_on_alternate_stack() {
            self.with_ledger(Place::Program, |_| self.probe.note_own_stack(&watch));
        }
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
        self.with_ledger(Place::Call, |ledger| self.end_stretch(ledger, site));
    }

    #[inline(never)]
    pub fn after_wait(&self, outcome: Outcome, targets: u64) {
        self.with_ledger(Place::Program, |ledger| {
            let (account, ended) = (&self.probe.channel.causal.account, now());
            let waited = ended.saturating_sub(mem::replace(&mut ledger.began, ended));
            if outcome == Outcome::Woken {
                account.forgive(&mut ledger.delay, waited);
                ledger.children = 0;
            }
            if let Some(experiment) =
                account.experiment().filter(|it| targets >> (it.target % 64) & 1 != 0)
            {
                account.earn(&mut ledger.delay, experiment.saving(waited));
            }
            if waited >= LONG {
                (ledger.cpu, ledger.switches) = (sys::own_cpu_time(), switches());
            }
            self.pay(ledger);
        });
    }

    /// Ends the stretch and pays, before something that other threads will go on from.
    pub fn settle_at(&self, site: u64) {
        self.with_ledger(Place::Program, |ledger| self.end_stretch(ledger, site));
    }

    pub fn bequeath(&self, routine: usize) -> Option<Heritage> {
        self.with_ledger(Place::Program, |ledger| {
            self.end_stretch(ledger, routine as u64);
            ledger.children += 1;
            let family = mix(routine as u64, ledger.children.min(16));
            Heritage { delay: ledger.delay, family, created: now() }
        })
    }

    /// Earns for the stretch, and pays.
    fn end_stretch(&self, ledger: &mut Ledger, site: u64) {
        let busy = self.measure(ledger);
        ledger.short_stretches =
            if busy < HURRY.1 { ledger.short_stretches.saturating_add(1) } else { 0 };
        self.untimed_calls.set(if ledger.short_stretches >= HURRY.0 { HURRY.0 } else { 0 });

        let causal = self.probe.channel.causal;
        let generation = causal.generation.load(Ordering::Relaxed);
        let thread = mix(ledger.identity, generation.into());
        let between = mix(mix(thread, ledger.site), site);
        let keys = [thread, between, mix(between, busy.max(1).ilog2().into())];
        let keys = keys.map(|key| key & !0xff | u64::from(generation as u8));
        let keys = &keys[..if busy >= TELLING { 3 } else { 2 }];
        shares::learn(keys, &ledger.evidence);
        if let Some(experiment) = causal.account.experiment() {
            let target = experiment.target.into();
            let share = match site {
                CUT_SITE => ledger.evidence.own_share(target),
                _ => shares::estimate(keys, &ledger.evidence, target),
            };
            causal.account.earn(&mut ledger.delay, experiment.saving((busy as f32 * share) as u64));
        }
        if ledger.evidence.samples > 0 {
            ledger.evidence = Evidence::NONE;
        }
        ledger.site = site;
        self.pay(ledger);
    }

    /// The stretch's time on a core. The next one begins now.
    fn measure(&self, ledger: &mut Ledger) -> u64 {
        let ended = now();
        let wall = ended.saturating_sub(mem::replace(&mut ledger.began, ended));
        if wall < LONG {
            ledger.cpu += wall;
            return wall;
        }
        let cpu = sys::own_cpu_time();
        // A forked child's clock starts again.
        let busy =
            cpu.checked_sub(mem::replace(&mut ledger.cpu, cpu)).map_or(wall, |used| used.min(wall));
        let causal = self.probe.channel.causal;
        causal.busy.fetch_add(busy, Ordering::Relaxed);
        if wall - busy >= LONG_ABSENCE {
            self.explain_absence(ledger, wall - busy);
        }
        busy
    }

    /// Time off the core with no switch was taken by a virtual machine's host. It is imitated away,
    /// as a target's is, so that a shared host gives an idle one's result.
    #[cold]
    fn explain_absence(&self, ledger: &mut Ledger, nanos: u64) {
        let (causal, now) = (self.probe.channel.causal, switches());
        let before = mem::replace(&mut ledger.switches, now);
        // A forked child counts from zero again.
        let cause = if now.voluntary != before.voluntary {
            &causal.unseen_waits
        } else if now.forced != before.forced {
            &causal.preempted
        } else {
            if causal.is_measuring.load(Ordering::Relaxed) != 0 {
                causal.account.earn(&mut ledger.delay, nanos);
            }
            &causal.stolen
        };
        cause.fetch_add(nanos, Ordering::Relaxed);
    }

    /// Pauses for what the thread owes. The pause is no part of the stretch.
    fn pay(&self, ledger: &mut Ledger) {
        let causal = self.probe.channel.causal;
        let account = &causal.account;
        let owed = account.owed(&mut ledger.delay);
        if owed >= SMALLEST_DEBT {
            let before = (owed >= LONG).then(|| (sys::own_cpu_time(), switches()));
            let paused = pause(&self.probe.channel, owed);
            // The others make up for a pause that was too long, while that is measured.
            let is_measuring = causal.is_measuring.load(Ordering::Relaxed) != 0;
            account.earn(&mut ledger.delay, if is_measuring { paused.max(owed) } else { owed });
            if paused >= owed.saturating_add(LONG_ABSENCE) {
                causal.stolen.fetch_add(paused - owed, Ordering::Relaxed);
            }
            // Only the pause's own part is taken out: the stretch may have waited before it.
            if let Some((cpu, earlier)) = before {
                let later = switches();
                ledger.cpu += sys::own_cpu_time() - cpu;
                ledger.switches.voluntary += later.voluntary - earlier.voluntary;
                ledger.switches.forced += later.forced - earlier.forced;
            } else {
                ledger.cpu += paused.min(LONG);
            }
            (ledger.began, ledger.resumed) = (ledger.began + paused, now());
        }
        let total = account.total();
        self.settled_at.set(total.saturating_sub(account.owed(&mut ledger.delay)));
    }

    /// Call in the handler after each beat, once the ring is let go.
    pub fn after_beat(&self) {
        if self.place.get() != Place::Program {
            return;
        }
        self.untimed_calls.set(0);
        self.with_ledger(Place::Program, |ledger| {
            if ledger.evidence.samples >= CUT.1 && now().saturating_sub(ledger.began) >= CUT.0 {
                self.end_stretch(ledger, CUT_SITE);
                // What is left of the stretch may get no sample of its own.
                ledger.evidence.add(ledger.last_targets, 1);
            } else {
                self.pay(ledger);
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

impl Watch for Runner {
    /// A pause is not the program's time, and neither is the beat that it has held up.
    fn wants_sample(&self) -> bool {
        self.place.get() == Place::Program
            && self.with_ledger(Place::Program, |ledger| {
                now().saturating_sub(ledger.resumed) > LONG / 2
            }) == Some(true)
    }

    fn see(&self, frames: &[u64], nanos: u64) {
        let spacing = self.probe.settings.spacing();
        let times = ((nanos + spacing / 2) / spacing).clamp(1, 8) as u8;
        self.with_ledger(Place::Program, |ledger| {
            ledger.last_targets = targets_on(self.probe, frames);
            ledger.evidence.add(ledger.last_targets, times);
            ledger.samples = ledger.samples.saturating_add(1);
            if ledger.samples == SAMPLES_TO_MATURE {
                ledger.identity = sys::thread_id().into();
            }
        });
    }
}

struct Collecting<'a> {
    probe: &'a Probe<'a>,
    targets: Cell<u64>,
}

impl Watch for Collecting<'_> {
    fn see(&self, frames: &[u64], _: u64) {
        self.targets.set(targets_on(self.probe, frames));
    }
}
