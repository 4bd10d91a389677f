//! How threads have spent their time in all, for a recording that does not sample waits.

use std::time::Duration;

use hashbrown::HashMap;
use sigring_probe::sys;
use sigring_profile::ThreadStates;

use super::{ledger::Reading, task::Task};
use crate::{procfs, throttle::CpuThrottle};

/// The readings take one part in this many of a core.
const SHARE: u32 = 2000;
const BETWEEN_READINGS: Duration = Duration::from_millis(50);

/// The time after a thread's last reading is left out, so the shares are what to go by.
pub struct StateTotals {
    /// Each thread's last reading, by its process and its id.
    threads: HashMap<(u32, u32), Reading>,
    began: u64,
    totals: [u64; 3],
    throttle: CpuThrottle,
}

impl StateTotals {
    /// Counts from `began`, on the monotonic clock.
    pub fn new(began: u64) -> Self {
        Self { threads: HashMap::new(), began, totals: [0; 3], throttle: CpuThrottle::new(SHARE) }
    }

    /// Reads the accounts of these processes' threads, if that is due.
    pub fn update(&mut self, processes: impl Iterator<Item = u32>) {
        let Self { threads, began, totals: [life, run, delay], throttle } = self;
        throttle.run(|| {
            let mut before = std::mem::take(threads);
            for pid in processes {
                for tid in procfs::threads(&format!("/proc/{pid}")).unwrap_or_default() {
                    let mut task = Task::new(pid, tid);
                    // Without a count of slices, there is none of the delay either.
                    let Some(now) = task.reading().filter(|it| it.stat.slices != 0) else {
                        continue;
                    };
                    let first = || {
                        let born = task.stat().map_or(0, |it| it.started_by());
                        let born = born.min(now.time.saturating_sub(now.stat.run + now.stat.delay));
                        if born < *began {
                            now
                        } else {
                            Reading { time: born, ..Reading::default() }
                        }
                    };
                    let last = before.remove(&(pid, tid)).unwrap_or_else(first);
                    threads.insert((pid, tid), now);
                    // A main thread that has ended stays for as long as the others.
                    if tid == pid
                        && now.stat == last.stat
                        && task.stat().is_some_and(|it| it.state == 'Z')
                    {
                        continue;
                    }
                    *life += now.time.saturating_sub(last.time);
                    *run += now.stat.run.saturating_sub(last.stat.run);
                    *delay += now.stat.delay.saturating_sub(last.stat.delay);
                }
            }
            // A listing can skip a thread, whose life must not count again.
            threads.extend(
                before.into_iter().filter(|((pid, tid), _)| !Task::new(*pid, *tid).is_gone()),
            );
            BETWEEN_READINGS.min(Duration::from_nanos(sys::now().saturating_sub(*began)))
        });
    }

    /// `None` if too little was seen.
    pub fn states(&self) -> Option<ThreadStates> {
        let [life, running, runnable] = self.totals.map(Duration::from_nanos);
        let blocked = life.saturating_sub(running + runnable);
        (life >= BETWEEN_READINGS).then(|| ThreadStates::new(running, blocked, runnable))
    }
}
