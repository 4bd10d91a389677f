//! The clocks of the accounting, and pausing a thread for as long as it owes and hardly longer.

use core::sync::atomic::Ordering::Relaxed;

use sigring_probe::{
    causal::{Host, Switches},
    shm::Channel,
    sys::{self, syscall},
};

use crate::state;

/// A program is never held up for long at a time, whatever the account says.
const LONGEST: u64 = sys::NANOS_PER_SECOND;
/// A sleep overshoots by about this much.
const OVERSHOOT: u64 = 120_000;
/// A core that goes idle wakes slowly and cold, which would show as the target's doing.
const LONGEST_SPIN: u64 = 3_000_000;
/// Between looks at whether the experiment and the profiler are still there.
const LONGEST_SLEEP: u64 = 10_000_000;

pub struct Kernel(pub &'static Channel<'static>);

impl Host for Kernel {
    #[inline]
    fn now(&self) -> u64 {
        sys::now()
    }

    // A wait may outlast the attachment, and a seccomp filter may forbid these two by then.
    fn cpu_time(&self) -> u64 {
        state::probe().map_or(0, |_| sys::own_cpu_time())
    }

    fn switches(&self) -> Switches {
        state::probe().map_or(Switches::default(), |_| {
            let usage = sys::own_usage();
            Switches { voluntary: usage.ru_nvcsw, forced: usage.ru_nivcsw }
        })
    }

    fn thread_id(&self) -> u32 {
        sys::thread_id()
    }

    fn pause(&self, nanos: u64, is_over: impl Fn() -> bool) {
        let (_sampling, start) = (state::enter(), self.now());
        let is_crowded = self.0.causal.is_crowded.load(Relaxed) != 0;
        let spin = if is_crowded { OVERSHOOT } else { LONGEST_SPIN };
        loop {
            let left = nanos.min(LONGEST).saturating_sub(self.now().saturating_sub(start));
            if left == 0 || is_over() || self.0.control.is_stopped() || state::probe().is_none() {
                return;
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
}
