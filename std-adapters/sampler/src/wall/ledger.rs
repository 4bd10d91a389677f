//! How much of one thread's life was spent in each state. It is only arithmetic on the kernel's accounts.
//!
//! The kernel counts the time on a core and the time waiting for one. The rest of a thread's life was
//! spent blocked, except for what a virtual machine's host or an interrupt took while it ran.

use sigring_probe::schedstat::SchedStat;

#[derive(Clone, Copy, Debug, Default)]
pub struct Reading {
    pub time: u64,
    pub stat: SchedStat,
}

impl Reading {
    /// Whether the kernel says that the thread has had no core since `earlier`.
    pub fn has_rested_since(&self, earlier: &Self) -> bool {
        self.stat == earlier.stat && self.stat.slices != 0
    }
}

/// How often a thread has left its core, by cause.
#[derive(Clone, Copy, Debug, Default)]
pub struct Switches {
    pub sleeps: u64,
    pub preemptions: u64,
}

/// Time spent waiting for a core.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Delay {
    /// At the end of a wait.
    pub woken: u64,
    /// In the middle of running.
    pub preempted: u64,
}

pub struct Ledger {
    pub first: Reading,
    pub last: Reading,
    is_blocked: bool,
    /// How much of the time that the kernel does not count has been charged.
    charged: u64,
    /// The uncharged time between readings in which the thread may have been blocked.
    may_be_blocked: u64,
    /// At the last split of the delay: the total, the switches, `may_be_blocked` and `is_blocked`.
    split: (u64, Switches, u64, bool),
    /// What a wake-up has cost, when no preemption was mixed in.
    wake_latency: Option<u64>,
}

impl Ledger {
    pub fn new(first: Reading, switches: Switches) -> Self {
        Self {
            first,
            last: first,
            is_blocked: true,
            charged: 0,
            may_be_blocked: 0,
            split: (first.stat.delay, switches, 0, false),
            wake_latency: None,
        }
    }

    pub fn age(&self) -> u64 {
        self.last.time - self.first.time
    }

    /// The time on a core.
    pub fn run(&self) -> u64 {
        self.last.stat.run.saturating_sub(self.first.stat.run)
    }

    pub fn advance(&mut self, now: Reading, is_blocked: bool) {
        let Some(elapsed) = now.time.checked_sub(self.last.time) else { return };
        let has_kept_core = now.stat.slices == self.last.stat.slices && now.stat.slices != 0;
        if is_blocked || self.is_blocked || !has_kept_core {
            self.may_be_blocked += elapsed;
        }
        (self.last, self.is_blocked) = (now, is_blocked);
    }

    fn uncharged(&self) -> u64 {
        let delay = self.last.stat.delay.saturating_sub(self.first.stat.delay);
        self.age().saturating_sub(self.run() + delay + self.charged)
    }

    /// Takes up to `most` of the blocked time.
    pub fn take_blocked(&mut self, most: u64) -> u64 {
        let blocked = most.min(self.uncharged()).min(self.may_be_blocked);
        self.charged += blocked;
        self.may_be_blocked -= blocked;
        blocked
    }

    /// Takes all of the blocked time, and the time that was stolen. It is exact while the thread is blocked.
    pub fn take_rest(&mut self) -> (u64, u64) {
        let (blocked, stolen) = (self.take_blocked(u64::MAX), self.uncharged());
        self.charged += stolen;
        (self.may_be_blocked, self.split.2) = (0, 0);
        (blocked, stolen)
    }

    pub fn unsplit_delay(&self) -> u64 {
        self.last.stat.delay.saturating_sub(self.split.0)
    }

    /// Takes the delay. `switches` are the thread's at the last reading, if they can be had.
    pub fn take_delay(&mut self, switches: Option<Switches>) -> Delay {
        let (delay, (_, before, may_be_blocked, was_blocked)) = (self.unsplit_delay(), self.split);
        let now = switches.unwrap_or(Switches { sleeps: before.sleeps + 1, ..before });
        let sleeps = now.sleeps.saturating_sub(before.sleeps) + u64::from(was_blocked);
        let preemptions = now.preemptions.saturating_sub(before.preemptions);
        if sleeps == 0 && !self.is_blocked && self.last.stat.slices != 0 {
            self.may_be_blocked = self.may_be_blocked.min(may_be_blocked);
        }
        let total = self.split.0 + delay;
        self.split = (total, switches.unwrap_or(before), self.may_be_blocked, self.is_blocked);
        let woken = match sleeps.saturating_sub(self.is_blocked.into()) {
            0 => 0,
            wakes if preemptions == 0 => {
                self.wake_latency = Some(delay / wakes);
                delay
            }
            wakes => delay.min(wakes * self.wake_latency.unwrap_or(delay / (wakes + preemptions))),
        };
        Delay { woken, preempted: delay - woken }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(time: u64, [run, delay, slices]: [u64; 3]) -> Reading {
        Reading { time, stat: SchedStat { run, delay, slices } }
    }

    fn new() -> Ledger {
        let mut ledger = Ledger::new(at(1000, [5, 5, 1]), Switches::default());
        ledger.advance(at(1000, [5, 5, 1]), false);
        ledger
    }

    #[test]
    fn what_is_neither_run_nor_delay_is_blocked_once() {
        let mut ledger = new();
        ledger.advance(at(1100, [35, 15, 4]), true);
        assert_eq!(ledger.take_rest(), (60, 0));
        // The thread seemed blocked for 100 more, but had been woken and had no core for 30 of them.
        ledger.advance(at(1200, [35, 15, 4]), true);
        ledger.advance(at(1210, [45, 45, 5]), false);
        assert_eq!((ledger.take_blocked(100), ledger.take_rest()), (70, (0, 0)));
    }

    #[test]
    fn time_that_a_host_takes_is_not_blocked() {
        let mut ledger = new();
        ledger.advance(at(2000, [905, 5, 1]), false);
        // Preempted, and never asleep.
        ledger.advance(at(3000, [1705, 105, 3]), false);
        let delay = ledger.take_delay(Some(Switches { sleeps: 0, preemptions: 2 }));
        assert_eq!(delay, Delay { woken: 0, preempted: 100 });
        ledger.advance(at(3010, [1705, 105, 3]), true);
        assert_eq!(ledger.take_rest(), (10, 200));
    }

    #[test]
    fn one_long_preemption_is_not_spread_over_many_wakes() {
        let mut ledger = new();
        ledger.advance(at(2000, [5, 105, 11]), false);
        let delay = ledger.take_delay(Some(Switches { sleeps: 10, preemptions: 0 }));
        assert_eq!(delay, Delay { woken: 100, preempted: 0 });
        ledger.advance(at(9000, [5, 5305, 32]), false);
        let delay = ledger.take_delay(Some(Switches { sleeps: 30, preemptions: 1 }));
        assert_eq!(delay, Delay { woken: 200, preempted: 5000 });
    }
}
