//! Estimating how much one sample stands for, where a profile does not count them: the rarest stacks
//! were seen once.

/// In nanoseconds, a little over the longest scheduler tick.
const SLOWEST_CLOCK: u64 = 12_000_000;
/// That of `record`.
const DEFAULT_PERIOD: u64 = 1_000_000_000 / 997;
/// So many stacks of about the least time are no coincidence.
const MIN_SEEN_ONCE: usize = 8;

/// From the stacks' nanoseconds, none of which is zero.
pub fn of_times(times: &[u64]) -> u64 {
    let rare: Vec<_> = times.iter().copied().filter(|time| *time <= SLOWEST_CLOCK).collect();
    if let Some(time) = lower_quartile(rare) {
        // One stack alone may well have been seen several times.
        return if count_near(times, time) > 1 { time } else { time.min(DEFAULT_PERIOD) };
    }
    // A slower clock shows as many stacks of about the least time, beside some of several times that.
    let least = times.iter().copied().min().unwrap_or(DEFAULT_PERIOD);
    let seen_once = count_near(times, least);
    let is_slow =
        seen_once >= MIN_SEEN_ONCE && (times.len() / 4..times.len() - 2).contains(&seen_once);
    if is_slow { least } else { DEFAULT_PERIOD }
}

pub fn lower_quartile(mut values: Vec<u64>) -> Option<u64> {
    let quartile = values.len() / 4;
    (!values.is_empty()).then(|| *values.select_nth_unstable(quartile).1)
}

fn count_near(times: &[u64], time: u64) -> usize {
    times.iter().filter(|other| other.abs_diff(time) <= time / 8).count()
}
