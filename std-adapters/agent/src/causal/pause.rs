//! Pausing a thread for as long as it owes, and hardly longer.

use core::sync::atomic::Ordering::Relaxed;

use sigring_probe::{
    shm::Channel,
    sys::{self, syscall},
};

/// A program is never held up for long at a time, whatever the account says.
const LONGEST: u64 = sys::NANOS_PER_SECOND;
/// A sleep overshoots by about this much.
const OVERSHOOT: u64 = 120_000;
/// A core that goes idle wakes slowly and cold, which would show as the target's doing.
const LONGEST_SPIN: u64 = 3_000_000;
/// Between looks at whether the profiler is still there.
const LONGEST_SLEEP: u64 = 20_000_000;

/// Through the vDSO, because a wrapper reads it twice.
#[inline]
pub fn now() -> u64 {
    let mut time = sys::timespec(0);
    // SAFETY: `time` is writable.
    unsafe { crate::next::clock_gettime(libc::CLOCK_MONOTONIC, &raw mut time) };
    sys::nanos(time)
}

/// Returns how long it took.
pub fn pause(channel: &Channel<'_>, nanos: u64) -> u64 {
    let (_sampling, start) = (crate::state::enter(), now());
    let spin = if channel.causal.is_crowded.load(Relaxed) == 0 { LONGEST_SPIN } else { OVERSHOOT };
    loop {
        let passed = now().saturating_sub(start);
        let left = nanos.min(LONGEST).saturating_sub(passed);
        if left == 0 || channel.control.is_stopped() || crate::state::probe().is_none() {
            return passed;
        }
        let sleep = sys::timespec(left.saturating_sub(OVERSHOOT).min(LONGEST_SLEEP));
        // SAFETY: the time is only read.
        let _ = unsafe {
            if left > spin {
                syscall!(SYS_nanosleep, &raw const sleep, 0)
            } else {
                syscall!(SYS_sched_yield)
            }
        };
    }
}
