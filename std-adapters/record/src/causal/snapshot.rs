//! Reading the program's shared counters.

use std::sync::atomic::Ordering::Relaxed;

use sigring_core::progress::Point;
use sigring_probe::shm::causal::Causal;

use super::Measurement;

/// The counters at one moment of the virtually sped-up run. Times are nanoseconds.
#[derive(Clone)]
pub struct Snapshot {
    /// The clock less all delay.
    pub time: f64,
    pub visits: Vec<u64>,
    /// The time that threads have run or slept.
    pub work: u64,
    busy: u64,
    preempted: u64,
    stolen: u64,
    owed_in_hidden_waits: u64,
    owed_in_spins: u64,
}

impl Snapshot {
    pub fn of(causal: &Causal, now: u64) -> Self {
        let busy = causal.busy.load(Relaxed);
        Self {
            time: (i128::from(now) - i128::from(causal.account.total())) as f64,
            visits: causal.points.iter().map(Point::visits).collect(),
            work: busy.saturating_add(causal.asleep.load(Relaxed)),
            busy,
            preempted: causal.preempted.load(Relaxed),
            stolen: causal.stolen.load(Relaxed),
            owed_in_hidden_waits: causal.owed_in_hidden_waits.load(Relaxed),
            owed_in_spins: causal.owed_in_spins.load(Relaxed),
        }
    }

    /// The time since `earlier`, and what disturbed it. It has no visits.
    pub fn since(&self, earlier: &Self) -> Measurement {
        let added = |count: fn(&Self) -> u64| count(self).saturating_sub(count(earlier)) as f64;
        let nanos = self.time - earlier.time;
        // In a program that mostly sleeps, a wait for a core is long beside its work but changes little.
        let busy = added(|it| it.busy).max(nanos).max(1.0);
        let crowding = added(|it| it.preempted) / busy;
        Measurement {
            nanos,
            crowding,
            disturbance: crowding + added(|it| it.stolen) / busy,
            owed_in_hidden_waits: added(|it| it.owed_in_hidden_waits),
            owed_in_spins: added(|it| it.owed_in_spins),
            ..Measurement::default()
        }
    }
}
