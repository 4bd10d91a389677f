//! Whether a change is larger than sampling noise. Each count of samples is taken to be Poisson,
//! which overstates the noise of a clock with a fixed period.

use crate::{Profile, Unit, ValueType, model::StackTotal, period};

/// A bound on the chance that noise alone marks any function. The true chance is near a fifth of it.
const FALSE_ALARMS: f64 = 0.05;
/// How much slower all of a run may be, from the machine's load or clock speed.
const DRIFT: f64 = 1.25;
/// In standard deviations. The error in the speed of the rest matters only beside the few largest
/// parts, so this bar need not rise with the number of parts.
const SCALE_THRESHOLD: f64 = 2.0;
/// One sample can stand for a whole system call. Where samples are not counted, that cannot be seen,
/// so any time may be off by this many periods, up to `MAX_ERROR_NANOS` nanoseconds.
const ERROR_PERIODS: f64 = 12.0;
const MAX_ERROR_NANOS: f64 = 12e6;

/// How many samples each stack of a profile has.
pub enum Counts<'a> {
    /// By row.
    Stored(&'a [u64]),
    /// One for each so much of its value, as the file says.
    PerPeriod(u64),
    /// One for each so much as its rare stacks have.
    PerEstimate(u64),
}

impl<'a> Counts<'a> {
    pub fn of(profile: &'a Profile) -> Self {
        let values = || profile.totals().map(|total| total.value).collect();
        match (profile.column(&ValueType::samples()), profile.columns[profile.selected].period) {
            (Some(counts), _) => Self::Stored(&counts.values),
            (None, 0) => Self::PerEstimate(period::lower_quartile(values()).unwrap_or(1)),
            (None, period) => Self::PerPeriod(period),
        }
    }

    pub fn get(&self, total: &StackTotal) -> u64 {
        match self {
            Self::Stored(counts) => counts[total.row],
            Self::PerPeriod(period) | Self::PerEstimate(period) => total.value / period,
        }
    }
}

/// Some value, and the size of the samples that it was measured in.
#[derive(Clone, Copy, Debug, Default)]
pub struct Measure {
    pub value: u64,
    /// The sum of each sample's value squared.
    variance: f64,
}

impl Measure {
    /// For a part whose samples are like those of the whole.
    pub fn of(value: u64) -> Self {
        Self { value, variance: 0.0 }
    }

    pub fn add(&mut self, value: u64, samples: u64) {
        self.value = self.value.saturating_add(value);
        self.variance += (value as f64).powi(2) / samples.max(1) as f64;
    }

    /// The value of a sample, with more weight for the large ones.
    pub fn period(self) -> f64 {
        self.variance / self.value.max(1) as f64
    }
}

#[derive(Debug)]
pub struct Test {
    wholes: [Measure; 2],
    /// In standard deviations.
    threshold: f64,
    /// In nanoseconds.
    doubt: f64,
    /// By what factor all values may differ between runs for no fault of the program.
    drift: f64,
}

impl Test {
    /// The more parts are tested, the further the worst of them deviates by chance.
    pub fn new(
        wholes: [Measure; 2],
        parts: usize,
        value_type: &ValueType,
        has_estimated_counts: bool,
    ) -> Self {
        let threshold = (2.0 * (parts.max(1) as f64 / FALSE_ALARMS).ln()).sqrt();
        let period = wholes[0].period().max(wholes[1].period());
        // A slow machine allocates no more.
        let drift = if value_type.unit == Unit::Bytes { 1.0 } else { DRIFT };
        let doubt = if has_estimated_counts && value_type.is_time() {
            (ERROR_PERIODS * period).min(MAX_ERROR_NANOS)
        } else {
            0.0
        };
        Self { wholes, threshold, doubt, drift }
    }

    pub fn is_significant(&self, part: [Measure; 2]) -> bool {
        let [old, new] = part.map(|measure| measure.value as f64);
        let periods = [0, 1].map(|side| part[side].period().max(self.wholes[side].period()));
        // A profile without samples was probably sampled like the other.
        let periods = periods.map(|it| if it > 0.0 { it } else { periods[0] + periods[1] });
        let direction = (new - old).signum();
        // Whether `new` is too far from `scale` times `old`, where `scale` has an error of its own.
        let deviates = |scale: f64, relative_variance: f64| {
            let expected = (old + new) / (1.0 + scale) * scale;
            let variance = expected * (periods[1] + scale * periods[0]) + self.doubt.powi(2);
            let with_scale = variance + expected.powi(2) * relative_variance;
            let bar = (self.threshold * variance.sqrt()).max(SCALE_THRESHOLD * with_scale.sqrt());
            direction * (new - scale * old) > bar
        };
        let rest =
            [0, 1].map(|side| self.wholes[side].value.saturating_sub(part[side].value) as f64);
        let deviates_from_rest = rest[0] > 0.0
            && rest[1] > 0.0
            && deviates(
                rest[1] / rest[0],
                self.wholes[0].period() / rest[0] + self.wholes[1].period() / rest[1],
            );
        deviates(1.0, 0.0) && (deviates_from_rest || deviates(self.drift.powf(direction), 0.0))
    }
}
