//! Whether the trials of one experiment give a gain that can be stated, and within what interval.

use sigring_core::delay::Experiment;

use super::{
    report::Doubt,
    statistics::{Estimate, estimate},
    trial::{self, Measurement, Trial},
};

/// With fewer trials, a wide interval is put down to their number.
pub const MIN_TRIES: usize = 3;
/// In percentage points: the widest margin that is stated, and the most of it that may be bias.
const MAX_MARGIN: f64 = 20.0;
const MAX_BIAS: f64 = 6.0;
/// The points by which a gain may be off, if threads wait for cores for as long as they run.
const BIAS_OF_CROWDING: f64 = 40.0;
/// Less than this cannot show in a result.
const NEGLIGIBLE_POINTS: f64 = 1.0;

/// Each trial's gain in percent.
type Gains<'a> = [(f64, &'a Trial)];

fn mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len().max(1) as f64;
    values.sum::<f64>() / count
}

/// The number of trials that count, and their result. `None` if there are none.
pub fn judge(trials: &[Trial], experiment: Experiment) -> Option<(usize, Result<Estimate, Doubt>)> {
    let gains = trial::gains(trials, experiment);
    let pooled = estimate(gains.iter().map(|(gain, _)| *gain).collect())?;
    let average =
        |of: fn(&Measurement) -> f64| mean(gains.iter().map(|(_, it)| of(&it.measurement)));
    let baselines = trial::undisturbed(trials, None);
    let crowding =
        mean(baselines.iter().map(|it| it.measurement.crowding)).max(average(|it| it.crowding));
    let crowding = BIAS_OF_CROWDING * crowding;

    // The most that the delay owed in hidden waits and in spins can have changed the gain.
    let [waits, spins] = [
        average(|it| it.owed_in_hidden_waits / it.nanos),
        average(|it| it.owed_in_spins / it.nanos),
    ];
    let (Estimate { gain, margin }, hidden) =
        between_both_ways(&gains, pooled, (100.0 - pooled.gain).abs() * (waits + spins));
    let margin = (margin + hidden).max(crowding);
    // A queue can make a latency fall by more than the work does.
    let is_impossible =
        gain - margin > experiment.speedup.into() && gains[0].1.measurement.waited.is_none();

    let doubts = [
        (hidden > MAX_BIAS && waits >= spins, Doubt::HiddenWaits),
        (hidden > MAX_BIAS, Doubt::Spinning),
        (gains.len() < MIN_TRIES && margin > MAX_MARGIN, Doubt::TooFewExperiments),
        (average(|it| u8::from(it.was_cut_short).into()) > 0.25, Doubt::SlowedTooMuch),
        (crowding > MAX_BIAS, Doubt::SharedCores),
        (margin > MAX_MARGIN || is_impossible, Doubt::Noise),
    ];
    let doubt = doubts.into_iter().find_map(|(holds, doubt)| holds.then_some(doubt));
    Some((gains.len(), doubt.map_or(Ok(Estimate { gain, margin }), Err)))
}

/// Half the trials took hidden waits for hand-overs, and half did not. The truth lies between their
/// results. Gives the middle, and how far the truth can be from it, which is half of `bound` at most.
fn between_both_ways(gains: &Gains<'_>, pooled: Estimate, bound: f64) -> (Estimate, f64) {
    if bound < NEGLIGIBLE_POINTS {
        return (pooled, 0.0);
    }
    let centre_of = |forgives: bool| {
        let side = gains.iter().filter(|(_, trial)| trial.forgives_hidden == forgives);
        let side = Vec::from_iter(side.map(|(gain, _)| *gain));
        estimate(Some(side).filter(|side| side.len() >= 2)?).map(|it| it.gain)
    };
    let Some((strict, lenient)) = centre_of(false).zip(centre_of(true)) else {
        return (pooled, bound / 2.0);
    };
    let half = (lenient - strict) / 2.0;
    let centred = gains
        .iter()
        .map(|(gain, trial)| if trial.forgives_hidden { gain - half } else { gain + half });
    (estimate(centred.collect()).unwrap_or(pooled), half.abs().min(bound / 2.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    const HALVED: Experiment = Experiment { target: 0, speedup: 50 };

    /// Ten blocks with a baseline of 100. `measure` is told whether hidden waits are forgiven.
    fn verdict(measure: impl Fn(bool) -> Measurement) -> Result<(f64, f64), Doubt> {
        let trials = (0..10).flat_map(|block| {
            let forgives_hidden = block % 2 == 1;
            [(None, lasting(100.0)), (Some(HALVED), measure(forgives_hidden))].map(
                |(experiment, measurement)| Trial {
                    block,
                    experiment,
                    forgives_hidden,
                    measurement,
                },
            )
        });
        judge(&Vec::from_iter(trials), HALVED)
            .unwrap()
            .1
            .map(|it| (it.gain.round(), it.margin.round()))
    }

    fn lasting(nanos: f64) -> Measurement {
        Measurement { nanos, visits: 1, ..Measurement::default() }
    }

    #[test]
    fn a_hidden_wait_counts_for_as_much_as_it_changes_the_result() {
        let with_hidden = |lenient: f64| {
            verdict(|forgives| Measurement {
                owed_in_hidden_waits: 40.0,
                ..lasting(if forgives { lenient } else { 80.0 })
            })
        };
        assert_eq!(with_hidden(80.0), Ok((20.0, 3.0)));
        assert_eq!(with_hidden(72.0), Ok((24.0, 7.0)));
        assert_eq!(with_hidden(60.0), Err(Doubt::HiddenWaits));
        let spinning = |forgives| Measurement {
            owed_in_spins: 40.0,
            ..lasting(if forgives { 60.0 } else { 80.0 })
        };
        assert_eq!(verdict(spinning), Err(Doubt::Spinning));
    }

    #[test]
    fn crowding_widens_the_interval_and_then_withholds_the_gain() {
        let crowded = |crowding| verdict(|_| Measurement { crowding, ..lasting(80.0) });
        assert_eq!(
            [0.02, 0.12, 0.4].map(crowded),
            [Ok((20.0, 3.0)), Ok((20.0, 5.0)), Err(Doubt::SharedCores)]
        );
    }

    #[test]
    fn what_no_speed_up_explains_is_withheld() {
        assert_eq!(verdict(|_| lasting(-225.0)), Err(Doubt::Noise));
        assert_eq!(verdict(|_| lasting(30.0)), Err(Doubt::Noise));
        assert_eq!(
            verdict(|_| Measurement { was_cut_short: true, ..lasting(90.0) }),
            Err(Doubt::SlowedTooMuch)
        );
    }
}
