//! Whether a change is larger than sampling noise. Each count of samples is taken to be Poisson,
//! which overstates the noise of a clock with a steady beat.

use crate::StackTotal;

/// A bound on the chance that noise alone marks any function. The true chance is near a fifth of it.
const FALSE_ALARMS: f64 = 0.05;
/// How much slower all of a run may be, from the machine's load or clock speed.
const DRIFT: f64 = 1.25;
/// In standard deviations. The error in the speed of the rest matters only beside the few largest
/// parts, so this bar need not rise with the number of parts.
const SCALE_THRESHOLD: f64 = 2.0;
/// One sample can stand for a whole system call. Where samples are not counted, that cannot be seen,
/// so any time is in doubt by this many periods, up to `MOST_DOUBT` nanoseconds.
const DOUBT: f64 = 12.0;
const MOST_DOUBT: f64 = 12e6;

/// Some time, and the size of the samples that it was measured in.
#[derive(Clone, Copy, Debug, Default)]
pub struct Measure {
    pub nanos: u64,
    /// The sum of each sample's nanoseconds squared.
    variance: f64,
}

impl Measure {
    /// For a part whose samples are like those of the whole.
    pub fn of(nanos: u64) -> Self {
        Self { nanos, variance: 0.0 }
    }

    pub(crate) fn add(&mut self, total: &StackTotal) {
        self.nanos = self.nanos.saturating_add(total.nanos);
        self.variance += (total.nanos as f64).powi(2) / total.samples.max(1) as f64;
    }

    /// The nanoseconds in a sample, with more weight for the long ones.
    pub fn period(self) -> f64 {
        self.variance / self.nanos.max(1) as f64
    }
}

#[derive(Debug)]
pub struct Test {
    wholes: [Measure; 2],
    /// In standard deviations.
    threshold: f64,
    /// In nanoseconds.
    doubt: f64,
}

impl Test {
    /// The more parts are tested, the further the worst of them strays by chance.
    pub fn new(wholes: [Measure; 2], parts: usize, has_estimated_counts: bool) -> Self {
        let threshold = (2.0 * (parts.max(1) as f64 / FALSE_ALARMS).ln()).sqrt();
        let period = wholes[0].period().max(wholes[1].period());
        let doubt = if has_estimated_counts { (DOUBT * period).min(MOST_DOUBT) } else { 0.0 };
        Self { wholes, threshold, doubt }
    }

    pub fn is_significant(&self, part: [Measure; 2]) -> bool {
        let [old, new] = part.map(|measure| measure.nanos as f64);
        let periods = [0, 1].map(|side| part[side].period().max(self.wholes[side].period()));
        // A profile without samples was probably sampled like the other.
        let periods = periods.map(|it| if it > 0.0 { it } else { periods[0] + periods[1] });
        let direction = (new - old).signum();
        // Whether `new` is too far from `scale` times `old`, where `scale` has an error of its own.
        let strays = |scale: f64, relative_variance: f64| {
            let expected = (old + new) / (1.0 + scale) * scale;
            let variance = expected * (periods[1] + scale * periods[0]) + self.doubt.powi(2);
            let with_scale = variance + expected.powi(2) * relative_variance;
            let bar = (self.threshold * variance.sqrt()).max(SCALE_THRESHOLD * with_scale.sqrt());
            direction * (new - scale * old) > bar
        };
        let rest =
            [0, 1].map(|side| self.wholes[side].nanos.saturating_sub(part[side].nanos) as f64);
        let strays_from_rest = rest[0] > 0.0
            && rest[1] > 0.0
            && strays(
                rest[1] / rest[0],
                self.wholes[0].period() / rest[0] + self.wholes[1].period() / rest[1],
            );
        strays(1.0, 0.0) && (strays_from_rest || strays(DRIFT.powf(direction), 0.0))
    }
}
