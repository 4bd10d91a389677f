//! Causal profiling: what would the program gain if this code were faster?
//!
//! [`causal`] runs the experiments on a program, and gives a [`Report`].

mod candidates;
mod coz;
mod experiments;
mod output;
mod plan;
mod plot;
mod report;
#[cfg(test)]
mod simulation;
mod snapshot;
mod statistics;
mod study;
mod target;
mod trial;
mod verdict;

use std::time::Duration;

pub use experiments::{Findings, causal};
pub use output::Output;
pub use report::{Doubt, Measure, Point, Report, Target, Withheld};
pub use sigring_profile::OutputError;
pub(crate) use study::{Samples, Study};
pub(crate) use target::{SourceFrame, TargetName};
pub(crate) use trial::Measurement;

/// What to find out. The default picks its own targets, and has no time limit.
#[derive(Clone, Debug, Default)]
pub struct Setup {
    targets: Vec<TargetName>,
    pub(crate) duration: Option<Duration>,
    pub(crate) progress: Option<String>,
    pub(crate) may_rerun: bool,
    pub(crate) follows: bool,
}

impl Setup {
    /// Targets past this many are left out, with a warning.
    pub const MAX_TARGETS: usize = 64;

    /// Adds a function with all that it calls, or as `FILE:LINE` a source line. A function's
    /// namespaces, template arguments and parameters may be left out, and so may a file's folders.
    #[must_use]
    pub fn target(mut self, name: &str) -> Self {
        let target = TargetName::parse(name);
        if !self.targets.contains(&target) {
            self.targets.push(target);
        }
        self
    }

    /// Ends the experiments after this long. A program that still runs then runs on.
    #[must_use]
    pub fn duration(self, duration: Duration) -> Self {
        Self { duration: Some(duration), ..self }
    }

    /// Lets a program that has no progress point, or is too short for its own, be run again and again.
    /// Otherwise a program is started only once.
    #[must_use]
    pub fn rerun(self) -> Self {
        Self { may_rerun: true, ..self }
    }

    /// Goes on until the last of the program's processes has ended, as for a daemon.
    #[must_use]
    pub fn follow(self) -> Self {
        Self { follows: true, ..self }
    }

    /// Goes by the progress point of this name, and not by the busiest.
    #[must_use]
    pub fn progress(self, name: &str) -> Self {
        Self { progress: Some(name.into()), ..self }
    }
}
