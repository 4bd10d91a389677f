//! Chores that come round, and never take more than a set share of a core.

use std::time::{Duration, Instant};

use super::probe::sys;

pub struct Pace {
    due: Instant,
    /// The chore takes at most one part in this many of the time.
    share: u32,
}

impl Pace {
    /// It is due at once.
    pub fn new(share: u32) -> Self {
        Self { due: Instant::now(), share }
    }

    pub fn due(&self) -> Instant {
        self.due
    }

    /// Does the chore if it is due, and says whether it was. The chore returns the least pause.
    pub fn run(&mut self, chore: impl FnOnce() -> Duration) -> bool {
        if Instant::now() < self.due {
            return false;
        }
        let before = sys::own_cpu_time();
        let pause = chore();
        let cost = Duration::from_nanos(sys::own_cpu_time().saturating_sub(before));
        self.due = Instant::now() + pause.max(cost * self.share);
        true
    }
}
