//! One thread's part in the experiments: it earns delay in the target, and pays what it owes.

use core::{
    cell::{Cell, UnsafeCell},
    mem,
    sync::atomic::{
        AtomicU64,
        Ordering::{Relaxed, SeqCst},
        compiler_fence,
    },
};

use sigring_core::delay::LocalDelay;

use super::{
    Host,
    debt::Debt,
    mix,
    shares::{Evidence, Shares, WHOLE},
    stopwatch::{Absence, LONG, LONG_ABSENCE, Stopwatch},
};
use crate::shm::causal::Causal;

/// A smaller debt waits, since a pause cannot be so exact.
const SMALLEST_DEBT: u64 = 2_000;
/// From this length on, a stretch's length tells it from others. A sample itself lengthens a shorter
/// one too much for that.
const MIN_CLASSIFIED_STRETCH: u64 = 300_000;
/// A stretch is cut at a sample once it is this long and has this many.
const CUT: (u64, u8) = (5_000_000, 3);
const CUT_SITE: u64 = 1;
const FORK_SITE: u64 = 2;
/// After so many stretches this short in a row, as many calls that do not block go untimed.
const UNTIMED: (u32, u64) = (32, 2_000);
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

/// What ended a wait, in the order of how much it tells.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    /// A time-out, or something outside the program.
    Unaided,
    /// Perhaps another thread, in a call that is not wrapped.
    Hidden,
    /// Another thread, which had paid.
    Woken,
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
    /// In a wrapped call. The thread may never come back from it, by a jump or a cancellation.
    Call,
    /// The same in a read or a write, whose time on a core is the program's.
    Transfer,
    /// In a wait that a runtime or the program has marked. The calls inside it are a part of it.
    Marked,
}

struct State<'a> {
    debt: Debt<'a>,
    watch: Stopwatch,
    identity: u64,
    samples: u32,
    /// The threads started since this one last waited.
    children: u64,
    /// The current stretch: where it began, its time on a core up to the last lap, and its samples.
    site: u64,
    busy: u64,
    evidence: Evidence,
    /// The targets on the last sample's stack.
    last_targets: u64,
    /// Time on a core that the shared total lacks.
    unreported: u64,
    /// When the last pause ended.
    resumed: u64,
    short_stretches: u32,
}

/// A `site` is any number that tells the places of calls apart.
pub struct DelayedThread<'a, H> {
    causal: &'a Causal,
    shares: &'a Shares,
    host: H,
    activity: Cell<Activity>,
    untimed_calls: Cell<u32>,
    /// The total delay at which the thread owed nothing.
    settled_at: Cell<u64>,
    state: UnsafeCell<State<'a>>,
}

impl<'a, H: Host> DelayedThread<'a, H> {
    /// A thread that inherits no delay owes nothing. `overhead` is the time that the profiler has just
    /// taken to start sampling it. That is made up for, or a short-lived thread would seem slower than it is.
    pub fn new(
        causal: &'a Causal,
        shares: &'a Shares,
        host: H,
        inherited: Option<InheritedDelay>,
        overhead: u64,
    ) -> Self {
        let watch = Stopwatch::start(&host);
        let InheritedDelay { delay, family, created } = inherited.unwrap_or(InheritedDelay {
            delay: causal.account.join(),
            family: 0,
            created: watch.began(),
        });
        // The kernel may queue a new thread behind its creator, even beside an idle core.
        let queued = watch.began().saturating_sub(created).saturating_sub(overhead + LONG_ABSENCE);
        causal.preempted.fetch_add(queued, Relaxed);
        let state = UnsafeCell::new(State {
            debt: Debt::new(causal, delay),
            watch,
            identity: family,
            samples: 0,
            children: 0,
            site: 0,
            busy: 0,
            evidence: Evidence::NONE,
            last_targets: 0,
            unreported: 0,
            resumed: 0,
            short_stretches: 0,
        });
        let (activity, untimed_calls, settled_at) =
            (Cell::new(Activity::Program), Cell::new(0), Cell::new(0));
        let thread = Self { causal, shares, host, activity, untimed_calls, settled_at, state };
        thread.with_state(Activity::Program, |state| {
            state.debt.make_up(overhead, state.watch.began());
            thread.begin_stretch(state);
        });
        thread
    }

    /// Runs `work` and leaves the thread at `after`, unless it is in a marked wait, or a handler has
    /// interrupted some such work.
    #[inline]
    fn with_state<T>(&self, after: Activity, work: impl FnOnce(&mut State<'a>) -> T) -> Option<T> {
        if matches!(self.activity.get(), Activity::Accounting | Activity::Marked) {
            return None;
        }
        self.activity.set(Activity::Accounting);
        // Pairs with the one below, against this thread's own handlers.
        compiler_fence(SeqCst);
        // SAFETY: only this thread uses the state, and `activity` keeps its handlers out.
        let result = work(unsafe { &mut *self.state.get() });
        compiler_fence(SeqCst);
        self.activity.set(after);
        Some(result)
    }

    /// Whether a call that does not block may go untimed, as in a loop around an uncontended lock.
    #[inline]
    pub fn may_skip_timing(&self) -> bool {
        let left = self.untimed_calls.get();
        self.untimed_calls.set(left.saturating_sub(1));
        left > 0 && !self.may_owe()
    }

    /// Whether delay has been earned or forecast since the thread last paid.
    #[inline]
    pub fn may_owe(&self) -> bool {
        let total = self.causal.account.total().max(self.causal.forecast.total());
        total.saturating_sub(self.settled_at.get()) > SMALLEST_DEBT && !self.is_marked()
    }

    /// Before a call that may wake another thread, or wait for one.
    #[inline(never)]
    pub fn before_wait(&self, site: u64) {
        self.with_state(Activity::Call, |state| self.end_stretch(state, site));
    }

    /// `outcome` is asked only if it matters.
    #[inline]
    pub fn after_wait(&self, outcome: impl FnOnce() -> Outcome) {
        self.with_state(Activity::Program, |state| {
            let lap = state.watch.lap_in_call(&self.host);
            self.account_for_wait(state, lap.busy + lap.absent, outcome);
            self.begin_stretch(state);
        });
    }

    /// Before a `poll`, which wakes nobody. The thread pays afterwards: it may have just set a timer or
    /// sent a request, and a pause now would be hidden in the wait for that.
    #[inline(never)]
    pub fn before_poll(&self, site: u64) {
        self.with_state(Activity::Call, |state| self.earn_for_stretch(state, site));
    }

    /// Makes a read or a write that may wake another thread, or wait for one. For the same reason, the
    /// thread pays before a write and after a read, and not in between.
    #[inline]
    pub fn transfer<T>(
        &self,
        site: u64,
        is_write: bool,
        call: impl FnOnce() -> T,
        outcome: impl FnOnce() -> Outcome,
    ) -> T {
        self.with_state(Activity::Transfer, |state| {
            if is_write {
                self.end_stretch(state, site)
            } else {
                self.earn_for_stretch(state, site)
            }
        });
        let result = call();
        self.with_state(Activity::Program, |state| {
            let lap = state.watch.lap_in_call(&self.host);
            state.busy += lap.busy;
            self.account_for_wait(state, lap.absent, outcome);
            self.begin_stretch_paying(state, !is_write);
        });
        result
    }

    /// Makes a call that can wait only for a device, or for something else outside the program.
    #[inline]
    pub fn outside<T>(&self, call: impl FnOnce() -> T) -> T {
        if matches!(self.activity.get(), Activity::Accounting | Activity::Marked) {
            return call();
        }
        self.activity.set(Activity::Transfer);
        let (start, result) = (self.host.now(), call());
        let is_long = self.host.now().saturating_sub(start) >= LONG;
        self.with_state(Activity::Program, |state| {
            if is_long {
                state.busy += state.watch.lap_in_call(&self.host).busy;
                self.pay(state, true);
            }
        });
        result
    }

    /// Makes a call that is a part of a spin, such as `sched_yield`.
    pub fn spin<T>(&self, call: impl FnOnce() -> T) -> T {
        let (start, result) = (self.host.now(), call());
        let spun = self.host.now().saturating_sub(start);
        if self.activity.get() == Activity::Program {
            self.with_state(Activity::Program, |state| state.debt.add_hidden(0, spun));
        }
        result
    }

    /// Makes a call that only lets time pass. That is the time of the targets on the stack, which
    /// `walk` gives with that stack's counter.
    pub fn sleep<T>(
        &self,
        site: u64,
        walk: impl FnOnce() -> (u64, Option<&'a AtomicU64>),
        call: impl FnOnce() -> T,
    ) -> T {
        let experiment_on = |targets: u64| {
            self.causal.account.experiment().filter(|it| targets >> (it.target % 64) & 1 != 0)
        };
        let stack = self.with_state(Activity::Call, |state| {
            let (targets, counter) = walk();
            self.end_stretch(state, site);
            let key = mix(mix(state.identity, site), targets);
            if let Some(experiment) = experiment_on(targets) {
                let length = self.shares.usual_length(key);
                state.debt.expect(experiment.saving(length));
                state.debt.publish(experiment, length, state.watch.began());
            }
            (key, targets, counter)
        });
        let result = call();
        let Some((key, targets, counter)) = stack else { return result };
        self.with_state(Activity::Program, |state| {
            let lap = state.watch.lap_in_call(&self.host);
            let slept = lap.busy + lap.absent;
            self.shares.learn_length(key, slept);
            self.causal.asleep.fetch_add(slept, Relaxed);
            if let Some(experiment) = experiment_on(targets) {
                state.debt.earn(experiment, slept, state.watch.began());
            } else if self.causal.account.experiment().is_none() {
                counter.inspect(|counter| _ = counter.fetch_add(slept, Relaxed));
            }
            state.debt.withdraw();
            self.begin_stretch(state);
        });
        result
    }

    #[inline]
    pub fn is_marked(&self) -> bool {
        self.activity.get() == Activity::Marked
    }

    /// Begins a wait that may spin or block in any way. Marks do not nest: the first end counts.
    pub fn begin_marked_wait(&self, site: u64) {
        self.with_state(Activity::Marked, |state| self.end_stretch(state, site));
    }

    /// Says whether the thread was in one.
    pub fn end_marked_wait(&self, outcome: Outcome) -> bool {
        let was_marked = self.is_marked();
        if was_marked {
            self.activity.set(Activity::Call);
            self.after_wait(|| outcome);
        }
        was_marked
    }

    /// Ends the stretch and pays, before something that other threads will go on from.
    pub fn settle_at(&self, site: u64) {
        self.with_state(Activity::Program, |state| {
            self.end_stretch(state, site);
            self.begin_stretch(state);
        });
    }

    /// Whoever waits for this thread's end goes on from its time, so it pays first. `overhead` is the
    /// time that the profiler is about to take to stop sampling it.
    pub fn end(&self, overhead: u64) {
        self.with_state(Activity::Program, |state| {
            self.end_stretch(state, 0);
            state.debt.make_up(overhead, state.watch.began());
        });
    }

    pub fn delay_for_child(&self, routine: u64) -> Option<InheritedDelay> {
        self.with_state(Activity::Program, |state| {
            self.end_stretch(state, routine);
            self.begin_stretch(state);
            state.children += 1;
            let family = mix(routine, state.children.min(16));
            InheritedDelay { delay: state.debt.delay, family, created: self.host.now() }
        })
    }

    /// In the child of a fork, which has a copy of its parent's state.
    pub fn after_fork(&self) {
        self.with_state(Activity::Program, |state| {
            state.debt = Debt::new(self.causal, state.debt.delay);
            (state.watch, state.site) = (Stopwatch::start(&self.host), FORK_SITE);
            self.begin_stretch(state);
        });
    }

    /// A pause is not the program's time, and neither is the signal that it has held up.
    pub fn wants_sample(&self) -> bool {
        let is_fresh =
            |state: &mut State<'_>| self.host.now().saturating_sub(state.resumed) > LONG / 2;
        self.in_handler(is_fresh) == Some(true)
    }

    /// A sample that counts `times` over, with these targets on its stack. `spun` is the time that it
    /// stands for if it looks like a spin.
    pub fn see(&self, targets: u64, times: u8, spun: u64) {
        self.in_handler(|state| {
            state.last_targets = targets;
            state.evidence.add(targets, times);
            state.debt.add_hidden(0, spun);
            state.samples = state.samples.saturating_add(1);
            if state.samples == SAMPLES_TO_MATURE {
                state.identity = self.host.thread_id().into();
            }
        });
    }

    /// After each signal of the thread's clock.
    pub fn after_sample(&self) {
        if self.activity.get() != Activity::Program {
            return;
        }
        self.untimed_calls.set(0);
        self.with_state(Activity::Program, |state| {
            self.measure(state);
            if state.evidence.samples >= CUT.1 && state.busy >= CUT.0 {
                self.end_stretch(state, CUT_SITE);
                self.begin_stretch(state);
                // What is left of the stretch may get no sample of its own.
                state.evidence.add(state.last_targets, 1);
            } else {
                self.pay(state, true);
            }
        });
    }

    fn in_handler<T>(&self, work: impl FnOnce(&mut State<'a>) -> T) -> Option<T> {
        let activity = self.activity.get();
        matches!(activity, Activity::Program | Activity::Transfer)
            .then(|| self.with_state(activity, work))?
    }

    #[inline]
    fn account_for_wait(
        &self,
        state: &mut State<'a>,
        waited: u64,
        outcome: impl FnOnce() -> Outcome,
    ) {
        if waited >= LONG || waited > 0 && self.may_owe() {
            match outcome() {
                Outcome::Woken => {
                    state.debt.forgive(waited);
                    state.children = 0;
                }
                Outcome::Hidden => state.debt.add_hidden(waited, 0),
                Outcome::Unaided => {}
            }
        }
    }

    /// The classes of a stretch that has yet to end: its thread's, and that of its start.
    fn first_keys(&self, state: &State<'_>) -> [u64; 2] {
        let generation = self.causal.generation.load(Relaxed);
        let thread = mix(state.identity, generation.into());
        [thread, mix(thread, state.site)].map(|key| key & !0xff | u64::from(generation as u8))
    }

    fn begin_stretch(&self, state: &mut State<'a>) {
        self.begin_stretch_paying(state, true);
    }

    /// Forecasts what the stretch will earn.
    #[inline(never)]
    fn begin_stretch_paying(&self, state: &mut State<'a>, pays: bool) {
        let forecast = self.causal.account.experiment().and_then(|experiment| {
            let keys = self.first_keys(state);
            let length = Some(self.shares.usual_length(keys[1])).filter(|it| *it >= LONG)?;
            let share = self.shares.estimate(&keys, &Evidence::NONE, experiment.target.into());
            state.debt.expect(experiment.saving(length * share / WHOLE));
            Some((experiment, length))
        });
        if pays {
            self.pay(state, false);
        }
        if let Some((experiment, length)) = forecast {
            state.debt.publish(experiment, length, state.watch.began());
        }
    }

    fn end_stretch(&self, state: &mut State<'a>, site: u64) {
        self.earn_for_stretch(state, site);
        self.pay(state, false);
    }

    fn earn_for_stretch(&self, state: &mut State<'a>, site: u64) {
        self.measure(state);
        let busy = mem::take(&mut state.busy);
        state.unreported += busy;
        if state.unreported >= LONG {
            self.causal.busy.fetch_add(mem::take(&mut state.unreported), Relaxed);
        }
        state.short_stretches =
            if busy < UNTIMED.1 { state.short_stretches.saturating_add(1) } else { 0 };
        self.untimed_calls.set(if state.short_stretches >= UNTIMED.0 { UNTIMED.0 } else { 0 });

        let [thread, from] = self.first_keys(state);
        let narrower = |key: u64, detail| mix(key, detail) & !0xff | key & 0xff;
        let between = narrower(from, site);
        let keys = [thread, from, between, narrower(between, busy.max(1).ilog2().into())];
        let keys = &keys[..if busy >= MIN_CLASSIFIED_STRETCH { 4 } else { 3 }];
        self.shares.learn(keys, &state.evidence);
        self.shares.learn_length(from, busy);
        if let Some(experiment) = self.causal.account.experiment() {
            let target = experiment.target.into();
            let share = match site {
                CUT_SITE => state.evidence.own_share(target),
                _ => self.shares.estimate(keys, &state.evidence, target),
            };
            state.debt.earn(experiment, busy.saturating_mul(share) / WHOLE, state.watch.began());
        }
        if state.evidence.samples > 0 {
            state.evidence = Evidence::NONE;
        }
        state.site = site;
        state.debt.withdraw();
    }

    /// Brings the stretch's time on a core up to now, and accounts for its time off it.
    fn measure(&self, state: &mut State<'a>) {
        let (lap, absence) = state.watch.lap(&self.host);
        state.busy += lap.busy;
        match absence {
            None => {}
            Some(Absence::Blocked) => state.debt.add_hidden(lap.absent, 0),
            Some(Absence::Preempted) => _ = self.causal.preempted.fetch_add(lap.absent, Relaxed),
            // It is imitated away, as a target's time is, so that a shared host gives an idle one's result.
            Some(Absence::Stolen) => {
                state.debt.make_up(lap.absent, state.watch.began());
                self.causal.stolen.fetch_add(lap.absent, Relaxed);
            }
        }
    }

    /// Pauses for what the thread owes. The pause is no part of the stretch.
    fn pay(&self, state: &mut State<'a>, is_mid_stretch: bool) {
        let phase = self.causal.phase.load(Relaxed);
        let due = state.debt.due(is_mid_stretch);
        if due >= SMALLEST_DEBT {
            let is_over = || self.causal.phase.load(Relaxed) != phase;
            let paused =
                state.watch.leave_out(&self.host, due >= LONG, || self.host.pause(due, is_over));
            state.resumed = self.host.now();
            if !is_over() {
                state.debt.paid(due);
                state.debt.make_up(paused.saturating_sub(due), state.resumed);
            }
            if paused >= due.saturating_add(LONG_ABSENCE) {
                self.causal.stolen.fetch_add(paused - due, Relaxed);
            }
        }
        self.settled_at.set(state.debt.delay.nanos());
    }
}
