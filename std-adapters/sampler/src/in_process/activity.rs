//! How often the collector looks for new threads. Nothing tells of one, so it has to poll, but only
//! a program that runs can start threads.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    time::{Duration, Instant},
};

use sigring_probe::{
    clock::{kernel::KernelThread, weights::CpuTimes},
    sys,
};

const BUSY_PAUSE: Duration = Duration::from_millis(2);
/// A program is busy while it takes over one part in this many of a core.
const BUSY_SHARE: u32 = 50;
/// The least CPU time by which that is judged.
const LEAST_WORK: Duration = Duration::from_millis(1);
/// It counts as busy for this long afterwards: other threads' time shows only at scheduler ticks.
const STAYS_BUSY: Duration = Duration::from_millis(20);
/// A program that is never busy has its threads listed after this much of its CPU time.
const WORK_BETWEEN_LISTINGS: Duration = Duration::from_millis(20);
/// Waking up in an idle program takes one part in this many of a core, within the pauses below.
const IDLE_SHARE: u32 = 1000;
const SHORTEST_IDLE_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_IDLE_PAUSE: Duration = Duration::from_millis(250);

/// What is cheap to ask the kernel, however many threads there are.
#[derive(Clone, Copy)]
pub struct Reading {
    at: Instant,
    /// CPU times: the collector's, and that of all other threads.
    own: Duration,
    others: Duration,
    /// It differs from the number of threads by a constant.
    threads: u64,
}

impl Reading {
    /// `poller` is the thread that samples waits, whose time is not the program's.
    pub fn now(poller: Option<u32>) -> Self {
        let threads = fs::metadata("/proc/self/task").map_or(0, |it| it.nlink());
        let all = sys::time(libc::CLOCK_PROCESS_CPUTIME_ID).unwrap_or(0);
        let all = all.saturating_sub(poller.map_or(0, |tid| KernelThread(tid).exact()));
        let own = sys::own_cpu_time();
        let [own, others] = [own, all.saturating_sub(own)].map(Duration::from_nanos);
        Self { at: Instant::now(), own, others, threads }
    }
}

pub struct Activity {
    last: Reading,
    /// The readings at which the program was last judged, and at which its threads were last listed.
    judged: Reading,
    listed: Reading,
    busy_at: Instant,
    /// A moving average of the CPU time that it takes to wake up and do nothing.
    wake_cost: Duration,
}

impl Activity {
    /// The program counts as busy at first.
    pub fn new(now: Reading) -> Self {
        let wake_cost = 2 * SHORTEST_IDLE_PAUSE / IDLE_SHARE;
        Self { last: now, judged: now, listed: now, busy_at: now.at, wake_cost }
    }

    /// Call after each pause. Says whether to list the threads.
    pub fn update(&mut self, now: Reading) -> bool {
        if self.listed.at != self.last.at {
            let cost = now.own.saturating_sub(self.last.own).min(4 * self.wake_cost);
            self.wake_cost = (3 * self.wake_cost + cost) / 4 + Duration::from_nanos(1);
        }
        let work = now.others.saturating_sub(self.judged.others);
        let is_working = work >= LEAST_WORK && work * BUSY_SHARE >= now.at - self.judged.at;
        if is_working || now.threads != self.last.threads {
            self.busy_at = now.at;
        }
        if work >= LEAST_WORK || now.at - self.judged.at > LEAST_WORK * BUSY_SHARE {
            self.judged = now;
        }
        self.last = now;
        let lists = self.is_busy() || now.others >= self.listed.others + WORK_BETWEEN_LISTINGS;
        if lists {
            self.listed = now;
        }
        lists
    }

    pub fn is_busy(&self) -> bool {
        self.last.at - self.busy_at < STAYS_BUSY
    }

    /// It grows with the time that the program has been idle.
    pub fn pause(&self) -> Duration {
        if self.is_busy() {
            return BUSY_PAUSE;
        }
        let longest = (self.wake_cost * IDLE_SHARE).clamp(SHORTEST_IDLE_PAUSE, LONGEST_IDLE_PAUSE);
        longest.min((self.last.at - self.busy_at) / 2)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Wake-ups and listings in ten seconds of a program that takes `share` of a core.
    fn run(activity: &mut Activity, share: f64, wake_micros: u64) -> (u32, u32) {
        let (mut now, mut counts) = (activity.last, (0, 0));
        let end = now.at + Duration::from_secs(10);
        while now.at < end {
            let pause = activity.pause();
            now.at += pause;
            now.others += pause.mul_f64(share);
            now.own += Duration::from_micros(wake_micros);
            counts = (counts.0 + 1, counts.1 + u32::from(activity.update(now)));
        }
        counts
    }

    #[test]
    fn polling_follows_the_programs_work_and_the_cost_of_waking() {
        let mut activity = Activity::new(Reading::now(None));
        assert_eq!(run(&mut activity, 1.0, 50), (5000, 5000));
        assert!(matches!(run(&mut activity, 0.0, 50), (200..=230, ..=10)));
        assert!(matches!(run(&mut activity, 0.0, 200), (45..=60, 0)));
        assert!(matches!(run(&mut activity, 0.01, 50), (..=210, 4..=5)));
        assert!(matches!(run(&mut activity, 0.1, 50), (4900.., 4900..)));
    }

    #[test]
    fn a_new_thread_ends_the_idle_time() {
        let mut activity = Activity::new(Reading::now(None));
        run(&mut activity, 0.0, 50);
        let Reading { at, threads, .. } = activity.last;
        let now = Reading { at: at + activity.pause(), threads: threads + 1, ..activity.last };
        assert!(activity.update(now) && activity.pause() == BUSY_PAUSE);
    }
}
