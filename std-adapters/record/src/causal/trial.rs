//! What was measured in each experiment, and the gains that follow from that.

use sigring_core::delay::Experiment;

/// A trial counts unless it was disturbed by this much more than the least disturbed quarter of its kind. Some
/// programs always wait for cores, so no fixed limit will do.
const TOLERATED_DISTURBANCE: f64 = 0.08;

/// One window of a running program, or one whole run, in the time of the faster program.
#[derive(Clone, Copy, Debug, Default)]
pub struct Measurement {
    pub nanos: f64,
    pub visits: u64,
    /// For a latency: the nanoseconds that requests were in flight, all told.
    pub waited: Option<f64>,
    /// How long threads were kept from a core, as a share of how long they ran.
    pub disturbance: f64,
    /// The same without what a virtual machine's host took, which is made up for.
    pub crowding: f64,
    /// The nanoseconds of delay that threads came to owe while they may have been waiting for another.
    pub owed_in_hidden_waits: f64,
    pub owed_in_spins: f64,
    /// Whether it slowed the program too much, so that its pauses were stopped.
    pub was_cut_short: bool,
}

impl Measurement {
    /// The time per unit of progress.
    pub(super) fn cost(&self) -> f64 {
        self.waited.unwrap_or(self.nanos) / self.visits as f64
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Trial {
    pub block: usize,
    pub experiment: Option<Experiment>,
    pub forgives_hidden: bool,
    pub measurement: Measurement,
}

/// In percent, each against the baselines of its own block, or else of the nearest that has any.
/// `trials` are in the order of their blocks.
pub fn gains(trials: &[Trial], experiment: Experiment) -> Vec<(f64, &Trial)> {
    let baselines = undisturbed(trials, None);
    let by_block = baselines.chunk_by(|a, b| a.block == b.block).map(|block| {
        let costs = block.iter().map(|it| it.measurement.cost());
        (block[0].block, costs.sum::<f64>() / block.len() as f64)
    });
    let by_block = Vec::from_iter(by_block);
    let gain = |trial: &Trial| {
        let later = by_block.partition_point(|(block, _)| *block < trial.block);
        let around = by_block[later.saturating_sub(1)..].iter().take(2);
        let (_, baseline) = around.min_by_key(|(block, _)| block.abs_diff(trial.block))?;
        Some(100.0 * (1.0 - trial.measurement.cost() / baseline))
    };
    undisturbed(trials, Some(experiment))
        .into_iter()
        .filter_map(|it| Some((gain(it)?, it)))
        .collect()
}

pub fn undisturbed(trials: &[Trial], experiment: Option<Experiment>) -> Vec<&Trial> {
    let mut trials = Vec::from_iter(trials.iter().filter(|it| it.experiment == experiment));
    let mut levels = Vec::from_iter(trials.iter().map(|it| it.measurement.disturbance));
    levels.sort_by(f64::total_cmp);
    let usual = levels.get(levels.len() / 4).copied().unwrap_or(0.0);
    trials.retain(|it| it.measurement.disturbance <= usual + TOLERATED_DISTURBANCE);
    trials
}

#[cfg(test)]
mod tests {
    use super::*;

    const HALVED: Experiment = Experiment { target: 0, speedup: 50 };

    /// Each block has a baseline and an experiment: their times and their disturbances.
    fn gains_of(blocks: &[[(f64, f64); 2]]) -> Vec<f64> {
        let trials = blocks.iter().enumerate().flat_map(|(block, pair)| {
            [None, Some(HALVED)].into_iter().zip(*pair).map(
                move |(experiment, (nanos, disturbance))| {
                    let measurement =
                        Measurement { nanos, visits: 1, disturbance, ..Default::default() };
                    Trial { block, experiment, forgives_hidden: false, measurement }
                },
            )
        });
        gains(&Vec::from_iter(trials), HALVED).into_iter().map(|(gain, _)| gain).collect()
    }

    #[test]
    fn disturbed_windows_are_left_out_and_the_nearest_baseline_stands_in() {
        let blocks = [
            [(100.0, 0.0), (75.0, 0.0)],
            [(160.0, 0.5), (75.0, 0.0)],
            [(160.0, 0.5), (120.0, 0.5)],
            [(300.0, 0.5), (150.0, 0.0)],
            [(200.0, 0.0), (150.0, 0.0)],
        ];
        assert_eq!(gains_of(&blocks), [25.0; 4]);
    }

    #[test]
    fn a_program_that_always_waits_for_cores_keeps_its_windows() {
        assert_eq!(gains_of(&[[(100.0, 0.9), (75.0, 0.4)]; 5]), [25.0; 5]);
    }
}
