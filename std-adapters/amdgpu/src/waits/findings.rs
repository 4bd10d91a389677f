//! The results of the check for missing waits.

use std::sync::Arc;

use hashbrown::HashMap;
use serde::Serialize;

use super::Line;
use crate::waitcnt::{Counter, Registers, Target};

/// Why a wait is needed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Hazard {
    /// The user reads or overwrites registers that the operation may still be writing.
    Result,
    /// The user overwrites registers that the operation may still read, on gfx1250.
    Source,
    /// The user is the first to touch a register in a function that LLVM's convention has start with
    /// its caller's loads pending. The function's first instruction stands for the operation.
    Entry,
    /// The user returns to a caller that, under that convention, takes the operation as finished.
    Return,
    /// The user is a barrier after which LDS is read, and the operation may still be writing LDS.
    Barrier,
}

impl Hazard {
    /// Its name in JSON.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Result => "result",
            Self::Source => "source",
            Self::Entry => "entry",
            Self::Return => "return",
            Self::Barrier => "barrier",
        }
    }
}

/// A wait that is missing between a memory operation and a later instruction.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Missing {
    /// The function that it is in.
    pub kernel: Arc<str>,
    /// The processor of its code object, if it comes from one.
    pub processor: Option<&'static str>,
    /// Why it is needed.
    pub hazard: Hazard,
    /// The instruction that comes too early.
    pub user: Line,
    /// The operation.
    pub operation: Line,
    /// The registers at stake. A store before a return or a barrier has none.
    pub registers: Option<Registers>,
    /// The counter to wait on. A `flat_` load has a finding for each of its two.
    pub counter: Counter,
    /// The largest count that cures it on every path.
    pub count: u8,
    /// Whether it is a [`Hazard::Result`] with only straight code that is understood between the
    /// two. If not, perhaps no wave takes that path.
    pub is_certain: bool,
    /// How many instructions after the operation the user runs, on the shortest path: 1 if it is
    /// the next.
    pub distance: u32,
    /// The rank of its cause, from 0. See [`Check::causes`].
    pub cause: usize,
    pub(super) target: Target,
}

impl Missing {
    /// The instruction that cures it, when put before [`user`](Self::user).
    pub fn wait(&self) -> String {
        let Self { counter, count, .. } = self;
        match self.target {
            Target::Gfx9 | Target::Gfx10 | Target::Gfx11 => format!("s_waitcnt {counter}({count})"),
            _ => format!("s_wait_{counter} {count}"),
        }
    }
}

/// What the check for missing waits found.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Check {
    /// By cause. Among causes and within each, what is certain comes first, and then what has the
    /// least distance.
    pub missing: Vec<Missing>,
    /// How many more a [`Baseline`](super::Baseline) has taken out.
    pub suppressed: usize,
    /// Waits that retire nothing on any path. Such a wait may still be needed as a delay.
    pub retire_nothing: Vec<Line>,
    /// The hazards that this code can have and that the check does not look for.
    pub not_modelled: Vec<String>,
}

impl Check {
    /// The findings of each cause: operations that are issued together, or that have the same
    /// nearest use, with all their early uses.
    pub fn causes(&self) -> impl Iterator<Item = &[Missing]> {
        self.missing.chunk_by(|a, b| a.cause == b.cause)
    }

    /// Sorts the findings, and numbers their causes in that order.
    pub(super) fn rank(&mut self) {
        let urgency = |missing: &Missing| (!missing.is_certain, missing.distance);
        let mut most_urgent = HashMap::<usize, (bool, u32)>::new();
        for missing in &self.missing {
            let known = most_urgent.entry(missing.cause).or_insert(urgency(missing));
            *known = urgency(missing).min(*known);
        }
        self.missing.sort_by_cached_key(|it| (most_urgent[&it.cause], it.cause, urgency(it)));
        for (rank, cause) in self.missing.chunk_by_mut(|a, b| a.cause == b.cause).enumerate() {
            cause.iter_mut().for_each(|missing| missing.cause = rank);
        }
    }
}
