//! A thread's clock: the perf event and the CPU timer that signal it.
//!
//! No signal may be raised inside a system call, which would then fail with `EINTR` or come back
//! short. The perf event fires only in user mode. [`TimerSafety`] says what the timer may do.

pub mod kernel;
pub mod weights;

use core::{
    ffi::c_int,
    ptr::{self, NonNull},
    sync::atomic::{AtomicBool, AtomicI32, AtomicPtr, AtomicU64, Ordering::Relaxed},
};

use crate::{perf, sys::Errno};
use kernel::{CpuClock, KernelThread};
use weights::{Charge, CpuTimes, TimerRole, WeightCarry, Weights};

/// Which kernel facilities send the signals.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// The thread CPU timer, which fires at most once per scheduler tick.
    Timer,
    /// A perf event for user time, and the timer for ticks that land in the kernel. The timer's
    /// signal arrives on the way back to user mode, at the call or fault that took the time.
    Perf,
}

/// Which CPU timers this kernel keeps out of system calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimerSafety {
    /// All: it defers their signals to the return to user mode.
    Deferred,
    /// Those on the user-time clock, which expire only on a tick that interrupts user mode.
    UserTimeOnly,
    /// None.
    Unsafe,
}

#[derive(Clone, Copy)]
pub struct Settings {
    pub source: Source,
    pub safety: TimerSafety,
    /// Nanoseconds between samples.
    pub period: u64,
    /// Nanoseconds between scheduler ticks.
    tick: u64,
}

impl Settings {
    pub fn new(source: Source, safety: TimerSafety, period: u64) -> Self {
        Self { source, safety, period: period.max(1), tick: kernel::tick() }
    }

    /// The nanoseconds that a sample usually stands for.
    pub fn spacing(&self) -> u64 {
        if self.source == Source::Timer { self.period.max(self.tick) } else { self.period }
    }
}

/// What sent a signal.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ClockSignal {
    Timer,
    Perf,
}

impl ClockSignal {
    /// `None` for a signal that is the program's own.
    #[inline]
    pub fn of(info: &libc::siginfo_t) -> Option<Self> {
        match info.si_code {
            perf::POLL_IN | perf::POLL_HUP => Some(Self::Perf),
            _ => kernel::is_our_timers(info).then_some(Self::Timer),
        }
    }
}

/// All-zero is a stopped clock. After `start`, only the thread's own handler changes it, so the
/// atomics order nothing.
pub struct ThreadClock {
    /// What it sends, or zero while it is stopped.
    signal: AtomicI32,
    event: AtomicPtr<u8>,
    /// The kernel's timer id plus one.
    timer: AtomicI32,
    /// The CPU time at which an event that fires once is due, or zero.
    first_due: AtomicU64,
    /// Whether the thread waits in io_uring, which runs deferred timers early.
    uses_io_uring: AtomicBool,
    pub weights: Weights,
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
        let now = self.weights.reset(&KernelThread(tid));
        let has_perf = settings.source != Source::Timer
            && self.start_event(tid, first.max(1), phase.is_some()).is_ok();
        self.first_due.store(if has_perf && phase.is_some() { now + first } else { 0 }, Relaxed);
        // The timer fires at the tick after it expires, so it expires a tick early.
        self.start_timer(tid, first - first % settings.tick, settings)?;
        Ok(has_perf || settings.source == Source::Timer)
    }

    /// The signal that it sends, unless it is stopped.
    #[inline]
    pub fn signal(&self) -> Option<c_int> {
        Some(self.signal.load(Relaxed)).filter(|signal| *signal != 0)
    }

    pub fn stop(&self) {
        self.signal.store(0, Relaxed);
        self.stop_event();
        self.stop_timer();
    }

    /// For a new thread.
    pub fn forget_io_uring(&self) {
        self.uses_io_uring.store(false, Relaxed);
    }

    #[inline]
    pub fn may_fire_in_kernel(&self, settings: &Settings) -> bool {
        settings.safety == TimerSafety::Deferred && !self.uses_io_uring.load(Relaxed)
    }

    /// Moves the calling thread's timer to the user-time clock for good. Its signal must be blocked.
    #[cold]
    pub fn keep_out_of_kernel(&self, tid: u32, settings: &Settings) -> Result<(), Errno> {
        self.uses_io_uring.store(true, Relaxed);
        if self.signal().is_some() { self.restart_timer(tid, settings) } else { Ok(()) }
    }

    /// Whether it is time to [`repeat`](Self::repeat), on a clock's signal or on one of the program's.
    /// The first perf signal is lost if another is pending, so that one has to stand in.
    #[inline]
    pub fn may_have_fired_once(&self, sender: Option<ClockSignal>) -> bool {
        let due = self.first_due.load(Relaxed);
        due != 0 && (sender != Some(ClockSignal::Timer) || KernelThread::CALLER.exact() >= due)
    }

    /// Replaces the event that fired once with a repeating one, or else with the timer. Says whether
    /// it got the event.
    #[cold]
    pub fn repeat(&self, tid: u32, settings: &Settings) -> Result<bool, Errno> {
        self.stop_event();
        if self.start_event(tid, settings.period, false).is_ok() {
            return Ok(true);
        }
        self.restart_timer(tid, settings).map(|()| false)
    }

    #[inline]
    pub fn charge(
        &self,
        sender: ClockSignal,
        is_after_call: bool,
        settings: &Settings,
        carry: &WeightCarry,
    ) -> Charge {
        match sender {
            ClockSignal::Perf => {
                Charge { sample: self.weights.charge_period(settings), unattributed: 0 }
            }
            ClockSignal::Timer => {
                let role = self.timer_role(settings);
                self.weights.charge_timer(
                    role,
                    is_after_call,
                    &KernelThread::CALLER,
                    settings,
                    carry,
                )
            }
        }
    }

    /// Called by a thread as it ends.
    pub fn settle(&self, settings: &Settings, carry: &WeightCarry) {
        if settings.source == Source::Timer
            && self.may_fire_in_kernel(settings)
            && self.timer.load(Relaxed) != 0
        {
            self.weights.settle(&KernelThread::CALLER, settings, carry);
        }
    }

    fn timer_role(&self, settings: &Settings) -> TimerRole {
        match (!self.event.load(Relaxed).is_null(), self.may_fire_in_kernel(settings)) {
            (false, true) => TimerRole::AllTime,
            (false, false) => TimerRole::UserTime,
            (true, true) => TimerRole::SystemTime,
            (true, false) => TimerRole::Nothing,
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

    /// `first` matters only to a timer that has no perf event beside it.
    fn start_timer(&self, tid: u32, first: u64, settings: &Settings) -> Result<(), Errno> {
        let role = self.timer_role(settings);
        let (clock, first, interval) = match role {
            TimerRole::Nothing if settings.safety == TimerSafety::Unsafe => return Ok(()),
            _ if settings.safety == TimerSafety::Unsafe => return Err(libc::ENOTSUP),
            TimerRole::AllTime => (CpuClock::Exact, first, settings.period),
            TimerRole::UserTime => (CpuClock::User, first, settings.period),
            // Any interval shorter than a tick means every tick.
            TimerRole::SystemTime => (CpuClock::Exact, 0, settings.tick / 16),
            TimerRole::Nothing => (CpuClock::User, 0, settings.tick / 16),
        };
        let signal = self.signal.load(Relaxed);
        let timer = KernelThread(tid).start_timer(clock, signal, first, interval)?;
        self.timer.store(timer + 1, Relaxed);
        Ok(())
    }

    fn restart_timer(&self, tid: u32, settings: &Settings) -> Result<(), Errno> {
        self.stop_timer();
        self.weights.reset(&KernelThread(tid));
        self.start_timer(tid, settings.period, settings)
    }

    fn stop_timer(&self) {
        if let timer @ 1.. = self.timer.swap(0, Relaxed) {
            kernel::stop_timer(timer - 1);
        }
    }
}
