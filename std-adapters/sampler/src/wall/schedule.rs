//! When to look at each thread.
//!
//! A look charges the wait that it finds with all the blocked time since the last such look. That is
//! unbiased if the gaps between looks are exponential, since a gap's length then says nothing about where
//! it ends. Threads of which little is to be learnt have a higher *level*, which doubles their gaps.

use std::{cmp::Reverse, collections::BinaryHeap, hash::BuildHasher};

use hashbrown::DefaultHashBuilder;

/// No thread is looked at more often, on average.
const SHORTEST_GAP: u64 = 1_000_000;
const LEVELS: usize = 7;
/// The end of a long wait is found to within one part in this many of its length.
const GAPS_PER_WAIT: u64 = 64;
/// The threads of one level are together looked at no more than once in this time. So a crowd of idle
/// threads costs little, and takes no looks from the others.
const SPACING: [u64; 2] = [250_000, 1_000_000];

pub struct Schedule<K> {
    gap: u64,
    /// By due time, with their levels.
    queue: BinaryHeap<Reverse<(u64, K, usize)>>,
    counts: [u64; LEVELS],
    random: (DefaultHashBuilder, u64),
}

impl<K: Ord + Copy> Schedule<K> {
    /// `period` is the nanoseconds between samples that were asked for.
    pub fn new(period: u64) -> Self {
        let (queue, counts, random) = Default::default();
        Self { gap: period.max(SHORTEST_GAP), queue, counts, random }
    }

    /// For a thread that has been in one wait for `nanos`.
    pub fn level_in_wait(&self, nanos: u64) -> usize {
        ((nanos / GAPS_PER_WAIT / self.gap).max(1).ilog2() as usize).min(LEVELS - 1)
    }

    /// For a thread that this share of the recent looks found blocked.
    pub fn level_at_work(share: f32) -> usize {
        [0.25, 0.1, 0.03].into_iter().filter(|least| share < *least).count()
    }

    fn gap(&self, level: usize) -> u64 {
        (self.gap << level).max(self.counts[level] * SPACING[level.min(1)])
    }

    /// Above zero, and at most one.
    fn uniform(&mut self) -> f64 {
        self.random.1 += 1;
        ((self.random.0.hash_one(self.random.1) >> 11) + 1) as f64 / (1_u64 << 53) as f64
    }

    pub fn add(&mut self, key: K, level: usize, now: u64) {
        self.counts[level] += 1;
        let rest = (self.gap(level) - self.gap) as f64 * (0.5 + self.uniform());
        self.queue.push(Reverse((now + rest as u64, key, level)));
    }

    pub fn take_due(&mut self, now: u64) -> Option<K> {
        let Reverse((_, key, level)) = *self.queue.peek().filter(|it| it.0.0 <= now)?;
        self.queue.pop();
        self.counts[level] -= 1;
        Some(key)
    }

    /// When to wake next. It is after a thread is due, so that others share the round.
    pub fn next_round(&mut self, now: u64) -> Option<u64> {
        let Reverse((due, _, level)) = *self.queue.peek()?;
        let mean = self.gap.max(self.gap(level) / 8);
        Some(due.max(now) + (-self.uniform().ln() * mean as f64) as u64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Looks at thread 0, at the others, and rounds, in the ten seconds after the first five.
    fn run(idle_threads: u32, has_busy_thread: bool) -> [u32; 3] {
        let (mut schedule, mut now, mut counts) = (Schedule::new(0), 0, [0; 3]);
        (u32::from(!has_busy_thread)..=idle_threads).for_each(|key| schedule.add(key, 0, 0));
        while now < 15_000_000_000 {
            now = schedule.next_round(now).unwrap();
            let step = u32::from(now > 5_000_000_000);
            counts[2] += step;
            for key in Vec::from_iter(std::iter::from_fn(|| schedule.take_due(now))) {
                counts[usize::from(key != 0)] += step;
                schedule.add(key, if key == 0 { 0 } else { schedule.level_in_wait(now) }, now);
            }
        }
        counts
    }

    #[test]
    fn idle_threads_cost_no_more_as_they_multiply_and_take_nothing_from_a_busy_one() {
        for idle_threads in [1000, 10_000] {
            let counts = run(idle_threads, true);
            assert!(matches!(counts, [9000..11_000, 5000..15_000, _]), "{counts:?}");
            let counts = run(idle_threads, false);
            assert!(matches!(counts, [0, 5000..15_000, ..300]), "{counts:?}");
        }
    }
}
