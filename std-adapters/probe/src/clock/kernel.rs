//! The kernel's CPU clocks, and timers on them.

use core::{ffi::c_int, mem, ptr};

use super::weights::CpuTimes;
use crate::sys::{self, Errno, syscall};

/// The kernel's three CPU clocks. The first two advance by whole scheduler ticks.
#[derive(Clone, Copy)]
pub enum CpuClock {
    UserAndSystem = 0,
    User = 1,
    Exact = 2,
}

/// A thread of this process, by its id.
#[derive(Clone, Copy)]
pub struct KernelThread(pub u32);

impl KernelThread {
    pub const CALLER: Self = Self(0);

    fn clock_id(self, clock: CpuClock) -> libc::clockid_t {
        const PER_THREAD: c_int = 4;
        (!self.0 << 3) as c_int | PER_THREAD | clock as c_int
    }

    fn read(self, clock: CpuClock) -> u64 {
        sys::time(self.clock_id(clock)).unwrap_or(0)
    }

    /// Its user and its system time. The split is by whole ticks.
    pub fn user_and_system_times(self) -> [u64; 2] {
        let (exact, user) = (self.exact(), self.user());
        let system = self.user_and_system().saturating_sub(user).min(exact);
        [exact - system, system]
    }

    /// Starts a timer that sends this thread `signal`, and returns its id.
    pub fn start_timer(
        self,
        clock: CpuClock,
        signal: c_int,
        first: u64,
        interval: u64,
    ) -> Result<c_int, Errno> {
        // SAFETY: `sigevent` is plain data.
        let mut event: libc::sigevent = unsafe { mem::zeroed() };
        event.sigev_notify = libc::SIGEV_THREAD_ID;
        event.sigev_signo = signal;
        event.sigev_notify_thread_id = self.0 as c_int;
        event.sigev_value.sival_ptr = (&raw const TIMER_MARK).cast_mut().cast();
        let times = libc::itimerspec {
            it_interval: sys::timespec(interval),
            it_value: sys::timespec(first.max(1)),
        };
        let mut timer: c_int = 0;
        // SAFETY: each pointer is to a live value of the type that the call takes.
        unsafe {
            syscall!(SYS_timer_create, self.clock_id(clock), &raw const event, &raw mut timer)?;
            syscall!(SYS_timer_settime, timer, 0, &raw const times, 0)
                .inspect_err(|_| stop_timer(timer))?;
        }
        Ok(timer)
    }
}

impl CpuTimes for KernelThread {
    fn exact(&self) -> u64 {
        self.read(CpuClock::Exact)
    }

    fn user(&self) -> u64 {
        self.read(CpuClock::User)
    }

    fn user_and_system(&self) -> u64 {
        self.read(CpuClock::UserAndSystem)
    }

    /// Only the calling thread's can be had.
    fn sleeps(&self) -> u64 {
        sys::own_usage().ru_nvcsw as u64
    }
}

/// Its address marks our timers' signals.
static TIMER_MARK: u8 = 0;

pub(super) fn is_our_timers(info: &libc::siginfo_t) -> bool {
    // SAFETY: a timer's signal carries a value.
    info.si_code == libc::SI_TIMER
        && ptr::eq(unsafe { info.si_value() }.sival_ptr.cast(), &TIMER_MARK)
}

/// `timer` came from [`KernelThread::start_timer`].
pub fn stop_timer(timer: c_int) {
    // SAFETY: the call takes an integer.
    let _ = unsafe { syscall!(SYS_timer_delete, timer) };
}

/// The CPU time of all of a process's threads, or `None` if there is no such process.
pub fn process_cpu_time(pid: u32) -> Option<u64> {
    sys::time((!pid << 3) as c_int | CpuClock::Exact as c_int).ok()
}

/// The nanoseconds between scheduler ticks.
pub fn tick() -> u64 {
    // gVisor's CPU clocks advance by the longest tick that Linux has.
    stated_tick().unwrap_or(10_000_000)
}

/// `None` under gVisor, which has no scheduler ticks of its own.
pub fn stated_tick() -> Option<u64> {
    let mut tick = sys::timespec(0);
    // SAFETY: `tick` is writable. The coarse clock advances once per tick.
    let _ = unsafe { syscall!(SYS_clock_getres, libc::CLOCK_MONOTONIC_COARSE, &raw mut tick) };
    Some(sys::nanos(tick)).filter(|nanos| *nanos > 1)
}
