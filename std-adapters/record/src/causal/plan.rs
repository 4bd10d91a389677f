//! Which experiments the next block holds. Each block has its own baselines and a shuffled order, so
//! that a machine or a program that drifts favours none.

use std::time::Duration;

use sigring_core::delay::Experiment;

use super::statistics::Estimate;

/// Targets are screened and ranked at this speed-up.
pub const RANKING_SPEEDUP: u8 = 50;
/// These take turns, for the shape of a target's curve.
const OTHER_SPEEDUPS: [u8; 8] = [75, 10, 40, 70, 20, 60, 30, 80];
const SCREENINGS: usize = 3;
/// Only this many targets get further speed-ups, and only if their upper bound is half of the best's.
const MAX_PROMISING: usize = 3;
/// The others are looked at again once in so many blocks.
const REVISIT_BLOCKS: usize = 3;
const EXPERIMENTS_PER_BASELINE: usize = 3;

/// How long work that usually takes `usual` may last in an experiment, before its pauses are stopped.
/// Imitating a speed-up by *s* takes at most 1 / (1 − *s*) times as long, and the rest allows for noise.
pub fn slowdown_limit(usual: Duration, experiment: Option<Experiment>) -> Duration {
    const ALLOWANCE: (f64, Duration) = (1.5, Duration::from_millis(50));
    let speedup = f64::from(experiment.map_or(0, |it| it.speedup)) / 100.0;
    usual.mul_f64(ALLOWANCE.0 / (1.0 - speedup)) + ALLOWANCE.1
}

/// What is known of a target that has been sampled.
pub struct TargetStats {
    pub target: u16,
    /// At the ranking speed-up.
    pub tries: usize,
    pub estimate: Option<Estimate>,
}

/// `None` is a baseline. Named targets are all promising. A block of whole runs is kept short.
pub fn block(
    number: usize,
    all_stats: &[TargetStats],
    are_named: bool,
    is_windowed: bool,
) -> Vec<Option<Experiment>> {
    let upper_bound =
        |it: &TargetStats| it.estimate.map_or(f64::MAX, |it| it.gain + it.margin.min(5.0));
    let mut ranked: Vec<_> = all_stats.iter().collect();
    ranked.sort_by(|a, b| upper_bound(b).total_cmp(&upper_bound(a)));
    let best = ranked.first().map_or(0.0, |it| upper_bound(it));
    let is_screening = !are_named && all_stats.iter().all(|it| it.tries < SCREENINGS);
    let mut block = Vec::new();
    for (rank, stats @ TargetStats { target, tries, .. }) in ranked.into_iter().enumerate() {
        let is_promising = are_named
            || !is_screening
                && (rank == 0 || rank < MAX_PROMISING && upper_bound(stats) >= best / 2.0);
        let has_other = is_promising && (is_windowed && (are_named || rank == 0) || number >= 8);
        let speedups = [
            (is_promising || *tries < SCREENINGS || (number + rank).is_multiple_of(REVISIT_BLOCKS))
                .then_some(RANKING_SPEEDUP),
            is_promising.then_some(25),
            has_other.then_some(OTHER_SPEEDUPS[number % OTHER_SPEEDUPS.len()]),
        ];
        block.extend(
            speedups
                .into_iter()
                .flatten()
                .map(|speedup| Some(Experiment { target: *target, speedup })),
        );
    }
    block.extend(vec![None; block.len().div_ceil(EXPERIMENTS_PER_BASELINE)]);
    fastrand::Rng::with_seed(number as u64).shuffle(&mut block);
    block
}
