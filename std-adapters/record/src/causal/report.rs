//! What the experiments showed.

use std::fmt;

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

/// Why a gain is withheld. It displays as a few words.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Doubt {
    /// It depends on whether waits that the profiler cannot see are for other threads.
    HiddenWaits,
    /// It depends on whether spinning threads wait for other threads.
    Spinning,
    /// Threads waited for cores, so it depends on where the kernel puts them.
    SharedCores,
    /// The pauses slowed the program more than the speed-up explains, and were stopped.
    SlowedTooMuch,
    /// The experiments disagree too much.
    Noise,
    /// There were too few experiments to tell.
    TooFewExperiments,
}

impl Doubt {
    /// A sentence on the cause, and on how to get an answer.
    pub fn advice(self) -> &'static str {
        match self {
            Self::HiddenWaits => {
                "threads block in calls that sigring cannot see, such as an inline futex, and the gain depends on who wakes them. \
                Mark those hand-overs with SIGRING_BEFORE_WAIT, SIGRING_AFTER_WAIT and SIGRING_BEFORE_WAKE, or Rust's sigring::marks"
            }
            Self::Spinning => {
                "threads spin, and the gain depends on whom they wait for. \
                Mark those hand-overs with SIGRING_BEFORE_WAIT, SIGRING_AFTER_WAIT and SIGRING_BEFORE_WAKE, or Rust's sigring::marks"
            }
            Self::SharedCores => {
                "threads waited for a core, behind each other or competing load, and a real speed-up would change who waits. \
                Use an idle machine and no more busy threads than cores, or pin the threads"
            }
            Self::SlowedTooMuch => {
                "the program ran slower than the experiment explains, so its pauses were stopped. \
                Give it a steady load, and mark the waits that sigring cannot see"
            }
            Self::Noise => {
                "the experiments disagree too much. Run for longer under a steady load, or name fewer targets"
            }
            Self::TooFewExperiments => {
                "there were too few experiments. Run for longer, or name fewer targets"
            }
        }
    }
}

impl fmt::Display for Doubt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::HiddenWaits => "hidden waits",
            Self::Spinning => "spinning",
            Self::SharedCores => "shared cores",
            Self::SlowedTooMuch => "too slow",
            Self::Noise => "too noisy",
            Self::TooFewExperiments => "too few",
        })
    }
}

/// A speed-up that was tried, and whose gain may be too far off to state.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Withheld {
    /// The percentage of the target's time that is cut.
    pub speedup: u8,
    /// Why there is no number.
    pub reason: Doubt,
}

/// A function or a source line.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Target {
    /// As the user wrote it, or as the symbols have it.
    pub name: String,
    /// The percentage of the CPU time in which it is on the stack.
    pub cpu_share: f64,
    /// The gains that can be stated, by speed-up.
    pub points: Vec<Point>,
    /// The other speed-ups that were tried. Both lists are empty if it was never sampled.
    pub withheld: Vec<Withheld>,
    /// Its number in the trials.
    pub(super) id: u16,
    /// Its first sampled line, as `FILE:LINE`.
    pub(super) line: Option<String>,
}

impl Target {
    /// The point at this speed-up, if its gain can be stated.
    pub fn at(&self, speedup: u8) -> Option<&Point> {
        self.points.iter().find(|point| point.speedup == speedup)
    }

    /// Why the gain at this speed-up is withheld, if it is.
    pub fn doubt_at(&self, speedup: u8) -> Option<Doubt> {
        self.withheld.iter().find(|it| it.speedup == speedup).map(|it| it.reason)
    }

    /// Whether it has a point, stated or withheld.
    pub fn was_tried(&self) -> bool {
        !self.points.is_empty() || !self.withheld.is_empty()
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
        let withheld =
            |it: &Withheld| json!({"speedup": it.speedup, "reason": it.reason.to_string()});
        let target = |it: &Target| {
            let points = Vec::from_iter(it.points.iter().map(point));
            let withheld = Vec::from_iter(it.withheld.iter().map(withheld));
            json!({"name": it.name, "cpu_share": rounded(it.cpu_share), "points": points, "withheld": withheld})
        };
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
