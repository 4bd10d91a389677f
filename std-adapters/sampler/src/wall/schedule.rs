//! When to look at each thread.
//!
//! A look charges the wait that it finds with all the blocked time since the last such look. That is
//! unbiased if the gaps between looks are exponential, since a gap's length then says nothing about where
//! it ends. A thread of which little is to be learnt has longer gaps.

use std::{cmp::Reverse, collections::BinaryHeap, hash::Hash};

use fastrand::Rng;
use hashbrown::HashMap;

/// The mean gap is at least this, and at most so many times the shortest, unless there is a crowd.
const SHORTEST_GAP: u64 = 1_000_000;
const MAX_STRETCH: u64 = 64;
/// The end of a long wait is found to within one part in this many of its length.
const GAPS_PER_WAIT: u64 = 40;
/// A thread whose waits are all long has at least this many looks in a usual one, and in its life.
const GAPS_PER_USUAL_WAIT: u64 = 5;
const GAPS_PER_LIFE: u64 = 200;

/// What decides a thread's gaps. Times are in nanoseconds.
pub struct WaitStats {
    pub age: u64,
    /// For how long it has been seen in the wait that it is in, and a hash of that one's stack.
    pub present_wait: (u64, u64),
    pub usual_wait: u64,
    /// The share of the recent looks that found it blocked.
    pub blocked_share: f32,
}

/// Threads that share a budget of looks. So a pool of idle threads costs little, whatever its size, and
/// takes no looks from a thread that waits for something else.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Group {
    New,
    Active,
    /// By the hash of their stack.
    Resting(u64),
}

pub struct Schedule<K> {
    /// The gap that was asked for.
    shortest: u64,
    /// By due time. It may still have threads that were removed.
    queue: BinaryHeap<Reverse<(u64, K)>>,
    /// With their gaps.
    threads: HashMap<K, (Group, u64)>,
    members: HashMap<Group, u64>,
    /// How many threads have a gap of each power of two.
    gaps: [u32; 64],
    random: Rng,
}

impl<K: Ord + Hash + Copy> Schedule<K> {
    /// `period` is the nanoseconds between samples that were asked for.
    pub fn new(period: u64, random: Rng) -> Self {
        let (queue, threads, members) = Default::default();
        Self { shortest: period.max(SHORTEST_GAP), queue, threads, members, gaps: [0; 64], random }
    }

    /// `wait_stats` are `None` for a thread that has not been looked at.
    pub fn add(&mut self, key: K, wait_stats: Option<&WaitStats>, now: u64) {
        let (group, gap) = wait_stats.map_or((Group::New, SHORTEST_GAP), |it| self.classify(it));
        let groups = self.members.len() as u64;
        let members = self.members.entry(group).or_default();
        *members += 1;
        let gap = gap.max(match group {
            Group::New | Group::Active => *members * 250_000,
            Group::Resting(_) => (*members * 3_000_000).max(groups * 500_000),
        });
        self.gaps[gap.ilog2() as usize] += 1;
        // The wait for the next round adds the shortest gap.
        let rest = (gap - SHORTEST_GAP) as f64 * (0.5 + self.uniform());
        self.queue.push(Reverse((now + rest as u64, key)));
        self.threads.insert(key, (group, gap));
    }

    fn classify(&self, wait_stats: &WaitStats) -> (Group, u64) {
        let (in_wait, stack) = wait_stats.present_wait;
        let by_wait = in_wait / GAPS_PER_WAIT;
        let by_usual_wait =
            (wait_stats.usual_wait / GAPS_PER_USUAL_WAIT).min(wait_stats.age / GAPS_PER_LIFE);
        let by_share = SHORTEST_GAP as f32 * (0.35 / wait_stats.blocked_share).min(8.0);
        let gap = by_wait.max(by_usual_wait).max(by_share as u64);
        let group = if by_wait > self.shortest { Group::Resting(stack) } else { Group::Active };
        // A short life has several looks, whatever the rate.
        let least = self.shortest.min(wait_stats.age / 8).max(SHORTEST_GAP);
        (group, gap.min(MAX_STRETCH * SHORTEST_GAP).max(least))
    }

    /// Above zero, and at most one.
    fn uniform(&mut self) -> f64 {
        1.0 - self.random.f64()
    }

    pub fn take_due(&mut self, now: u64) -> Option<K> {
        loop {
            let Reverse((_, key)) = *self.queue.peek().filter(|it| it.0.0 <= now)?;
            self.queue.pop();
            if self.remove(key) {
                return Some(key);
            }
        }
    }

    /// Says whether it was there.
    pub fn remove(&mut self, key: K) -> bool {
        let Some((group, gap)) = self.threads.remove(&key) else { return false };
        self.gaps[gap.ilog2() as usize] -= 1;
        self.members.entry(group).and_replace_entry_with(|_, count| (count > 1).then(|| count - 1));
        true
    }

    /// When to wake next. It is a while after a thread is due, so that others share the round.
    pub fn next_round(&mut self, now: u64) -> Option<u64> {
        let Reverse((due, ..)) = *self.queue.peek()?;
        let least_gap = 1 << self.gaps.iter().position(|count| *count > 0)?;
        let mean = SHORTEST_GAP.max(least_gap.min(MAX_STRETCH * SHORTEST_GAP) / 2);
        Some(due.max(now) + (-self.uniform().ln() * mean as f64) as u64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Looks at thread 0, at the pool, and rounds, in the ten seconds after the first ten.
    fn run(pool: u32, is_busy: bool) -> [u32; 3] {
        let (mut schedule, mut now, mut counts) = (Schedule::new(0, Rng::with_seed(1)), 0, [0; 3]);
        (0..=pool).for_each(|key| schedule.add(key, None, 0));
        while now < 20_000_000_000 {
            now = schedule.next_round(now).unwrap();
            let step = u32::from(now > 10_000_000_000);
            counts[2] += step;
            for key in Vec::from_iter(std::iter::from_fn(|| schedule.take_due(now))) {
                counts[usize::from(key != 0)] += step;
                let present_wait = (if key == 0 && is_busy { 0 } else { now }, (key != 0).into());
                let wait_stats =
                    WaitStats { age: now, present_wait, usual_wait: 0, blocked_share: 1.0 };
                schedule.add(key, Some(&wait_stats), now);
            }
        }
        counts
    }

    #[test]
    fn the_gaps_between_rounds_are_exponential_whatever_the_seed() {
        for seed in 0..200 {
            let mut schedule = Schedule::new(0, Rng::with_seed(seed));
            schedule.add(0, None, 0);
            let gaps = Vec::from_iter((0..10_000).map(|_| schedule.next_round(0).unwrap()));
            for means in [0.25, 1.0, 3.0] {
                let is_longer = |gap: u64| gap as f64 > means * SHORTEST_GAP as f64;
                let share = |count: usize| count as f64 / gaps.len() as f64;
                let longer = share(gaps.iter().filter(|gap| is_longer(**gap)).count());
                let twice = share(gaps.windows(2).filter(|it| is_longer(it[0].min(it[1]))).count());
                assert!((longer - f64::exp(-means)).abs() < 0.025, "{seed}: {longer}");
                // One gap says nothing about the next.
                assert!((twice - longer * longer).abs() < 0.025, "{seed}: {twice}");
            }
        }
    }

    #[test]
    fn a_pool_costs_no_more_as_it_grows_and_takes_nothing_from_another_thread() {
        for pool in [1000, 10_000] {
            let counts = run(pool, true);
            assert!(matches!(counts, [9000..11_000, 1500..6000, _]), "{counts:?}");
            let counts = run(pool, false);
            assert!(matches!(counts, [70..160, 1500..6000, ..700]), "{counts:?}");
        }
    }
}
