//! The results of the check for missing waits.

use std::sync::Arc;

use serde::Serialize;

use super::Line;
use crate::waitcnt::{Counter, Registers, Target};

/// Why a wait is needed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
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
    /// The registers at stake. A store before a return has none.
    pub registers: Option<Registers>,
    /// The counter to wait on. A `flat_` load has a finding for each of its two.
    pub counter: Counter,
    /// The largest count that cures it on every path.
    pub count: u8,
    /// Whether it is a [`Hazard::Result`] with no branch between the two. If there is one, perhaps
    /// no wave takes that path.
    pub is_certain: bool,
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
    /// By function, then by operation, then by use.
    pub missing: Vec<Missing>,
    /// Waits that retire nothing on any path. Such a wait may still be needed as a delay.
    pub retire_nothing: Vec<Line>,
    /// The hazards that this code can have and that the check does not look for.
    pub not_modelled: Vec<String>,
}
