//! What the experiments showed.

use serde_json::json;

use super::trial::Trial;

/// What a gain is a gain in.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Measure {
    /// The time between visits to the progress point of this name.
    Throughput(String),
    /// The time from the beginning of this name to its end.
    Latency(String),
    /// The program's time from start to end.
    Runs,
    /// Nothing could be measured, and a warning says why.
    Nothing,
}

/// What one speed-up of a target gains. All are percentages.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Point {
    /// How much of the target's time is cut.
    pub speedup: u8,
    /// How much that saves of the time per unit of progress. A loss is negative.
    pub gain: f64,
    /// The bottom of the gain's 95% interval.
    pub low: f64,
    /// Its top.
    pub high: f64,
    /// The number of experiments behind it.
    pub tries: usize,
}

/// A function or a source line.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Target {
    /// As the user wrote it, or as the symbols have it.
    pub name: String,
    /// The percentage of the CPU time in which it is on the stack.
    pub cpu_share: f64,
    /// By speed-up. Empty if it was never sampled.
    pub points: Vec<Point>,
    /// Its number in the trials.
    pub(super) id: u16,
    /// Its first sampled line, as `FILE:LINE`.
    pub(super) line: Option<String>,
}

impl Target {
    /// The point at this speed-up, if it was measured.
    pub fn at(&self, speedup: u8) -> Option<&Point> {
        self.points.iter().find(|point| point.speedup == speedup)
    }
}

/// The targets, ranked. Names are the program's own text, so escape them where you print them.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Report {
    /// What the gains are in.
    pub measure: Measure,
    /// By the gain of a 50% speed-up, largest first.
    pub targets: Vec<Target>,
    /// A sentence for each thing that is missing or may have bent the result. The wording may change.
    pub warnings: Vec<String>,
    pub(super) trials: Vec<Trial>,
}

impl Report {
    /// How many experiments were made, baselines included.
    pub fn experiments(&self) -> usize {
        self.trials.len()
    }

    pub(super) fn to_json(&self) -> serde_json::Value {
        let rounded = |value: f64| (value * 10.0).round() / 10.0 + 0.0;
        let point = |it: &Point| {
            let [gain, low, high] = [it.gain, it.low, it.high].map(rounded);
            json!({"speedup": it.speedup, "gain": gain, "low": low, "high": high, "tries": it.tries})
        };
        let target = |it: &Target| json!({"name": it.name, "cpu_share": rounded(it.cpu_share), "points": Vec::from_iter(it.points.iter().map(point))});
        let (measure, progress) = match &self.measure {
            Measure::Throughput(name) => ("throughput", Some(name)),
            Measure::Latency(name) => ("latency", Some(name)),
            Measure::Runs => ("runs", None),
            Measure::Nothing => ("nothing", None),
        };
        let targets = Vec::from_iter(self.targets.iter().map(target));
        json!({"measure": measure, "progress": progress, "targets": targets, "warnings": self.warnings})
    }
}
