//! When a thread has ended, which no look sees exactly.

use sigring_probe::schedstat::SchedStat;

use super::ledger::Reading;

/// A sampler in the process finds the end of a thread within twice this time.
const NOTICE_DELAY: u64 = 100_000_000;

/// What is known of a thread's end.
#[derive(Default)]
pub struct Exit {
    /// What it has said of itself as it ended.
    reported: Option<Reading>,
    /// What was read of it as a zombie. That is complete, but does not say when it ended.
    pub zombie: Option<SchedStat>,
    /// By then it had ended.
    pub gone_at: Option<u64>,
    /// Whether another thread has found that by polling for it.
    was_noticed: bool,
}

impl Exit {
    pub fn has_ended(&self) -> bool {
        self.reported.is_some() || self.gone_at.is_some()
    }

    /// Takes the thread's own `report`, unless that cannot follow its `first` reading: it comes from the
    /// program's memory. Says whether it did.
    pub fn accept(&mut self, first: &Reading, report: Reading) -> bool {
        let limit = report.time.saturating_sub(first.time).saturating_add(NOTICE_DELAY);
        let is_possible = report.stat.run.saturating_sub(first.stat.run) <= limit
            && report.stat.delay.saturating_sub(first.stat.delay) <= limit;
        if is_possible {
            self.reported = Some(report);
        }
        is_possible
    }

    /// Another thread has found it gone at `time`.
    pub fn notice(&mut self, time: u64) {
        self.gone_at = self.gone_at.into_iter().chain([time]).min();
        self.was_noticed = true;
    }

    /// Its likely time, and the final reading if there is one. The thread was there at `seen_at`.
    /// `process_end` is the last time at which its process was seen, if that has ended.
    pub fn estimate(&self, seen_at: u64, process_end: Option<u64>) -> (u64, Option<Reading>) {
        let noticed =
            self.gone_at.filter(|_| self.was_noticed).map(|it| it.saturating_sub(NOTICE_DELAY));
        let midway = self.gone_at.map(|gone| seen_at.midpoint(gone)).max(noticed);
        // A thread that ends its process was there for longer than the last look shows.
        let process_end = process_end.map(|end| end.max(midway.unwrap_or(0).min(end + 1_000_000)));
        let time = process_end.or(midway).unwrap_or(0).max(seen_at);
        (time, self.reported.or(self.zombie.map(|stat| Reading { time, stat })))
    }
}
