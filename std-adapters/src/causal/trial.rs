//! One experiment, and what was measured in it.

use sigring_core::delay::Experiment;

/// One window of a running program, or one whole run, in the time of the faster program.
#[derive(Clone, Copy, Debug)]
pub struct Measurement {
    pub nanos: f64,
    pub visits: u64,
    /// For a latency: the nanoseconds that requests were in flight, all told.
    pub waited: Option<f64>,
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
    pub measurement: Measurement,
}
