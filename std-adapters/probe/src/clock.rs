//! A thread's clock: when it is sampled, and how much CPU time each sample stands for.

use core::{
    ffi::c_int,
    mem,
    ptr::{self, NonNull},
    sync::atomic::{AtomicBool, AtomicI32, AtomicI64, AtomicPtr, AtomicU64, Ordering::Relaxed},
};

use super::{
    perf,
    sys::{self, Errno, syscall},
};

/// Which kernel facilities send the signals.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// The thread CPU timer, which fires at most once per scheduler tick.
    Timer,
    /// A perf event for user time, and the timer for ticks that land in the kernel. The timer's
    /// signal arrives on the way back to user mode, at the call or fault that took the time.
    Perf,
}

#[derive(Clone, Copy)]
pub struct Settings {
    pub source: Source,
    /// Nanoseconds between samples.
    pub period: u64,
    /// Nanoseconds between scheduler ticks.
    tick: u64,
}

impl Settings {
    pub fn new(source: Source, period: u64) -> Self {
        let mut tick = sys::timespec(0);
        // SAFETY: `tick` is writable. The coarse clock advances once per tick.
        let _ = unsafe { syscall!(SYS_clock_getres, libc::CLOCK_MONOTONIC_COARSE, &raw mut tick) };
        Self { source, period: period.max(1), tick: sys::nanos(tick).max(1) }
    }

    /// The nanoseconds that a sample usually stands for.
    pub fn spacing(&self) -> u64 {
        if self.source == Source::Timer { self.period.max(self.tick) } else { self.period }
    }
}

/// Short system calls add up to a tick, on average, before one is hit, and to so many more once in a
/// thousand times.
const UNLUCKY_TICKS: u64 = 6;

/// What sent a signal.
#[derive(Clone, Copy)]
pub enum ClockSignal {
    Timer,
    Perf,
}

/// Its address marks our timers' signals.
static TIMER_MARK: u8 = 0;

impl ClockSignal {
    /// `None` for a signal that is the program's own.
    pub fn of(info: &libc::siginfo_t) -> Option<Self> {
        match info.si_code {
            perf::POLL_IN | perf::POLL_HUP => Some(Self::Perf),
            // SAFETY: a timer's signal carries a value.
            libc::SI_TIMER if ptr::eq(unsafe { info.si_value() }.sival_ptr.cast(), &TIMER_MARK) => {
                Some(Self::Timer)
            }
            _ => None,
        }
    }
}

/// The nanoseconds by which a process's short threads were charged too little, or too much.
///
/// A thread shorter than a tick meets one by chance, and on a busy machine less often than its time
/// deserves. The first samples of the threads after it make up the difference.
#[derive(Default)]
pub struct WeightCarry(AtomicI64);

impl WeightCarry {
    /// Changes `nanos` by as much of the carry as one sample can bear.
    fn add_to(&self, nanos: u64) -> u64 {
        let part = self.0.load(Relaxed).clamp(-(nanos as i64) / 2, 4 * nanos as i64);
        self.0.fetch_sub(part, Relaxed);
        nanos.saturating_add_signed(part)
    }
}

/// All-zero is a stopped clock. After `start`, only the thread's own handler changes it, so the
/// atomics order nothing.
#[cfg_attr(test, derive(Default))]
pub struct ThreadClock {
    /// What it sends, or zero while it is stopped.
    signal: AtomicI32,
    event: AtomicPtr<u8>,
    /// The kernel's timer id plus one.
    timer: AtomicI32,
    /// The CPU time at which an event that fires once is due, or zero.
    first_due: AtomicU64,
    /// The CPU time up to which samples have been charged.
    charged: AtomicU64,
    /// What that was at the last beat of the timer.
    charged_before: AtomicU64,
    /// How many perf beats to pass over. They also count time that a host or an interrupt took.
    surplus: AtomicU64,
    /// The CPU time at the start, plus what the timer's samples have stood for.
    credited: AtomicU64,
    /// The user time at the last beat of the timer.
    user: AtomicU64,
    /// The system time then, if the timer is there for system time.
    system: AtomicU64,
    /// Whether the timer has given a sample yet.
    timer_has_charged: AtomicBool,
}

impl ThreadClock {
    /// Starts signalling `tid`, and says whether it got the source asked for or the timer alone.
    ///
    /// A `phase` puts the first sample at that share of a period, so that threads shorter than a
    /// period get their due between them. Only a thread itself may start with one, because its
    /// handler then replaces the event.
    pub fn start(
        &self,
        tid: u32,
        signal: c_int,
        settings: &Settings,
        phase: Option<u32>,
    ) -> Result<bool, Errno> {
        self.signal.store(signal, Relaxed);
        let share = |phase| ((u128::from(settings.period) * u128::from(phase)) >> 32) as u64;
        let first = phase.map_or(settings.period, share);
        let now = cpu_time(tid, EXACT);
        self.charged.store(now, Relaxed);
        self.charged_before.store(now, Relaxed);
        self.surplus.store(0, Relaxed);
        self.credited.store(now, Relaxed);
        self.timer_has_charged.store(false, Relaxed);
        self.user.store(cpu_time(tid, USER), Relaxed);

        let has_perf = settings.source != Source::Timer
            && self.start_event(tid, first.max(1), phase.is_some()).is_ok();
        self.first_due.store(if has_perf && phase.is_some() { now + first } else { 0 }, Relaxed);
        if !has_perf {
            // The timer fires at the tick after it expires, so it expires a tick early.
            self.start_timer(tid, first - first % settings.tick, settings.period)?;
        } else {
            self.system.store(system_time(tid, self.user.load(Relaxed)), Relaxed);
            // Any interval shorter than a tick means every tick.
            self.start_timer(tid, 0, settings.tick / 16)?;
        }
        Ok(has_perf || settings.source == Source::Timer)
    }

    pub fn is_running(&self) -> bool {
        self.signal.load(Relaxed) != 0
    }

    pub fn stop(&self) {
        self.signal.store(0, Relaxed);
        self.stop_event();
        self.stop_timer();
    }

    fn stop_timer(&self) {
        let timer = self.timer.swap(0, Relaxed);
        if timer != 0 {
            // SAFETY: the timer is ours.
            let _ = unsafe { syscall!(SYS_timer_delete, timer - 1) };
        }
    }

    /// Whether it is time to [`repeat`](Self::repeat), on a beat or on a signal of the program's.
    /// The first perf beat is lost if another signal is pending, so that one has to stand in.
    #[inline]
    pub fn may_have_fired_once(&self, beat: Option<ClockSignal>) -> bool {
        let due = self.first_due.load(Relaxed);
        due != 0 && (!matches!(beat, Some(ClockSignal::Timer)) || cpu_time(CALLER, EXACT) >= due)
    }

    /// Replaces the event that fired once with a repeating one, or else with the timer. Says whether
    /// it got the event.
    #[cold]
    pub fn repeat(&self, tid: u32, settings: &Settings) -> Result<bool, Errno> {
        self.stop_event();
        if self.start_event(tid, settings.period, false).is_ok() {
            return Ok(true);
        }
        self.stop_timer();
        self.user.store(cpu_time(tid, USER), Relaxed);
        self.start_timer(tid, settings.period, settings.period).map(|()| false)
    }

    /// The nanoseconds that this beat stands for, or `None` if it needs no sample.
    #[inline]
    pub fn charge(
        &self,
        beat: ClockSignal,
        settings: &Settings,
        carry: &WeightCarry,
    ) -> Option<u64> {
        if !matches!(beat, ClockSignal::Timer) {
            return self.charge_period(settings);
        }
        let (user, now) = (cpu_time(CALLER, USER), cpu_time(CALLER, EXACT));
        let for_system_time = !self.event.load(Relaxed).is_null();
        self.count_surplus(now, settings);
        if self.was_blocked(user, for_system_time, settings) {
            // Where that time went is unknown, so it is left missing, and not charged to the call
            // that opened the signal.
            self.charged.store(now, Relaxed);
            return None;
        }
        if for_system_time {
            self.keep_system_time(system_time(CALLER, user), now, settings)?;
        }
        let owed = self.owed(now, for_system_time, settings, carry)?;
        self.charged.store(now, Relaxed);
        self.credited.fetch_add(owed, Relaxed);
        Some(owed)
    }

    #[inline]
    fn charge_period(&self, settings: &Settings) -> Option<u64> {
        if let Some(surplus) = self.surplus.load(Relaxed).checked_sub(1) {
            self.surplus.store(surplus, Relaxed);
            return None;
        }
        self.charged.store(self.charged.load(Relaxed) + settings.period, Relaxed);
        Some(settings.period)
    }

    fn count_surplus(&self, now: u64, settings: &Settings) {
        // A first beat that comes early is rightly up to a period ahead.
        let ahead = self.charged.load(Relaxed).saturating_sub(now + settings.period);
        self.surplus.store(ahead / settings.period, Relaxed);
    }

    /// Whether more user time has passed since the timer's last beat than an open signal allows.
    fn was_blocked(&self, user: u64, for_system_time: bool, settings: &Settings) -> bool {
        let mut slack = 4 * settings.tick;
        if for_system_time {
            // Here every tick beats, and an open signal would have let perf beats through too.
            let charged = self.charged.load(Relaxed);
            let between = charged.saturating_sub(self.charged_before.swap(charged, Relaxed));
            slack = slack.min(2 * settings.tick + between);
        }
        user.saturating_sub(self.user.swap(user, Relaxed)) > settings.period + slack
    }

    /// `None` if no tick has landed in the kernel since the last beat. Otherwise it drops what is
    /// uncharged beyond what such ticks can explain: that is from perf beats that merged, elsewhere.
    fn keep_system_time(&self, system: u64, now: u64, settings: &Settings) -> Option<()> {
        let ticked = system.checked_sub(self.system.swap(system, Relaxed)).filter(|it| *it > 0)?;
        let earliest = now.saturating_sub(ticked + settings.period + UNLUCKY_TICKS * settings.tick);
        self.charged.store(self.charged.load(Relaxed).max(earliest), Relaxed);
        Some(())
    }

    /// The weight of a timer's sample. Taking it from the exact clock keeps the total right when
    /// signals merge.
    fn owed(
        &self,
        now: u64,
        for_system_time: bool,
        settings: &Settings,
        carry: &WeightCarry,
    ) -> Option<u64> {
        let owed = now.saturating_sub(self.charged.load(Relaxed));
        if self.timer_has_charged.swap(true, Relaxed) {
            return (!for_system_time || owed >= settings.period / 2).then_some(owed);
        }
        // The first sample also stands for the time after the thread's last one.
        let owed = owed.max(settings.tick);
        Some(if for_system_time { owed } else { carry.add_to(owed.max(settings.period)) })
    }

    /// Called by a thread as it ends.
    pub fn settle(&self, settings: &Settings, carry: &WeightCarry) {
        if settings.source != Source::Timer || self.timer.load(Relaxed) == 0 {
            return;
        }
        let now = cpu_time(CALLER, EXACT);
        // What a long thread leaves unsampled is unlike the start of the next one.
        if now < 2 * settings.tick.max(settings.period) {
            carry.0.fetch_add(now as i64 - self.credited.load(Relaxed) as i64, Relaxed);
        }
    }

    fn start_event(&self, tid: u32, period: u64, once: bool) -> Result<(), Errno> {
        let event = perf::start(tid, self.signal.load(Relaxed), period, once)?;
        self.event.store(event.as_ptr(), Relaxed);
        Ok(())
    }

    fn stop_event(&self) {
        self.first_due.store(0, Relaxed);
        if let Some(event) = NonNull::new(self.event.swap(ptr::null_mut(), Relaxed)) {
            // SAFETY: it came from `perf::start`, and the swap makes this its only stop.
            unsafe { perf::stop(event) };
        }
    }

    fn start_timer(&self, tid: u32, first: u64, interval: u64) -> Result<(), Errno> {
        // SAFETY: `sigevent` is plain data.
        let mut event: libc::sigevent = unsafe { mem::zeroed() };
        event.sigev_notify = libc::SIGEV_THREAD_ID;
        event.sigev_signo = self.signal.load(Relaxed);
        event.sigev_notify_thread_id = tid as c_int;
        event.sigev_value.sival_ptr = (&raw const TIMER_MARK).cast_mut().cast();
        let times = libc::itimerspec {
            it_interval: sys::timespec(interval),
            it_value: sys::timespec(first.max(1)),
        };
        let mut timer: c_int = 0;
        // SAFETY: each pointer is to a live value of the type that the call takes.
        unsafe {
            syscall!(SYS_timer_create, clock_id(tid, EXACT), &raw const event, &raw mut timer)?;
            self.timer.store(timer + 1, Relaxed);
            syscall!(SYS_timer_settime, timer, 0, &raw const times, 0).map(drop)
        }
    }
}

const CALLER: u32 = 0;
// The kernel's three CPU clocks. The first two advance by whole ticks.
const USER_AND_SYSTEM: c_int = 0;
const USER: c_int = 1;
const EXACT: c_int = 2;

fn clock_id(tid: u32, kind: c_int) -> libc::clockid_t {
    const PER_THREAD: c_int = 4;
    (!tid << 3) as c_int | PER_THREAD | kind
}

fn cpu_time(tid: u32, kind: c_int) -> u64 {
    sys::time(clock_id(tid, kind)).unwrap_or(0)
}

/// The CPU time of all of a process's threads, or `None` if there is no such process.
pub fn process_cpu_time(pid: u32) -> Option<u64> {
    sys::time((!pid << 3) as c_int | EXACT).ok()
}

/// The user and system time of a thread of this process. The split is by whole ticks.
pub fn thread_times(tid: u32) -> [u64; 2] {
    let (exact, user) = (cpu_time(tid, EXACT), cpu_time(tid, USER));
    let system = system_time(tid, user).min(exact);
    [exact - system, system]
}

fn system_time(tid: u32, user: u64) -> u64 {
    cpu_time(tid, USER_AND_SYSTEM).saturating_sub(user)
}

#[cfg(test)]
mod tests {
    use super::*;

    const SETTINGS: Settings = Settings { source: Source::Perf, period: 1000, tick: 4000 };

    fn beats(clock: &ThreadClock, count: usize) -> u64 {
        (0..count).filter_map(|_| clock.charge_period(&SETTINGS)).sum()
    }

    #[test]
    fn beats_for_time_that_the_thread_never_had_are_taken_back() {
        let clock = ThreadClock::default();
        assert_eq!(beats(&clock, 10), 10_000);
        clock.count_surplus(9_000, &SETTINGS);
        assert_eq!(beats(&clock, 10), 10_000);
        clock.count_surplus(15_000, &SETTINGS);
        assert_eq!(beats(&clock, 10), 6_000);
    }

    #[test]
    fn a_system_call_is_not_charged_with_a_backlog_of_merged_beats() {
        let (clock, carry) = (ThreadClock::default(), WeightCarry::default());
        let charge = |system, now| {
            clock.keep_system_time(system, now, &SETTINGS)?;
            let owed = clock.owed(now, true, &SETTINGS, &carry);
            clock.charged.store(now, Relaxed);
            owed
        };
        assert_eq!(charge(100_000, 100_000), Some(100_000));
        assert_eq!(charge(100_000, 196_000), None);
        assert_eq!(charge(104_000, 200_000), Some(29_000));
    }

    #[test]
    fn three_ticks_were_blocked_only_if_no_perf_beat_came_in_them() {
        let clock = ThreadClock::default();
        beats(&clock, 12);
        assert!(!clock.was_blocked(12_000, true, &SETTINGS));
        assert!(clock.was_blocked(24_000, true, &SETTINGS));
        assert!(!clock.was_blocked(36_000, false, &SETTINGS));
        assert!(clock.was_blocked(56_000, false, &SETTINGS));
    }
}
