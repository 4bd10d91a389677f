//! Tasks that repeat, and in the long run take no more than a set share of a core.

use std::time::{Duration, Instant};

use sigring_probe::sys;

/// How far ahead of its share a task may get. One expensive run, such as the first, then delays nothing.
const CREDIT: Duration = Duration::from_secs(1);

pub struct CpuThrottle {
    due: Instant,
    /// When its runs so far will have been within its share.
    repaid: Instant,
    /// The task takes at most one part in this many of the time.
    share: u32,
}

impl CpuThrottle {
    /// It is due at once.
    pub fn new(share: u32) -> Self {
        let now = Instant::now();
        Self { due: now, repaid: now, share }
    }

    pub fn due(&self) -> Instant {
        self.due
    }

    /// Does the task if it is due, and says whether it was. The task returns the least pause.
    pub fn run(&mut self, task: impl FnOnce() -> Duration) -> bool {
        if Instant::now() < self.due {
            return false;
        }
        let before = sys::own_cpu_time();
        let pause = task();
        let cost = Duration::from_nanos(sys::own_cpu_time().saturating_sub(before));
        self.rest(Instant::now(), cost, pause);
        true
    }

    fn rest(&mut self, now: Instant, cost: Duration, pause: Duration) {
        self.repaid = self.repaid.max(now) + cost * self.share;
        self.due = now + pause.max((self.repaid - now).saturating_sub(CREDIT));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_expensive_run_delays_nothing_and_many_keep_to_the_share() {
        let (cost, pause) = (Duration::from_millis(5), Duration::from_millis(30));
        let mut throttle = CpuThrottle::new(100);
        let start = throttle.repaid;
        throttle.rest(start, cost, pause);
        assert_eq!(throttle.due - start, pause);
        (1..10).for_each(|_| throttle.rest(throttle.due, cost, pause));
        assert_eq!(throttle.due - start, 10 * cost * 100 - CREDIT);
    }
}
