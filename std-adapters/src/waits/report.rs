//! The results of an analysis.

use std::sync::Arc;

use serde::Serialize;

use crate::waitcnt::{Counter, Target};

/// One instruction of a listing or a trace.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Line {
    /// The line of a listing, from 1, or a trace's own line number.
    #[serde(rename = "line")]
    pub number: u32,
    /// Its text, without the comment.
    pub instruction: String,
    /// `file:line` in the kernel's source, if there is debug information.
    pub source: Option<String>,
}

/// An operation that a wait retires, and the counter on which it does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Dependency {
    /// The operation's line.
    pub line: u32,
    /// The counter.
    pub counter: Counter,
}

/// A wait, with all that it retires on any path or in any wave.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Wait {
    /// The wait itself.
    pub line: Line,
    /// Sorted by line.
    pub waits_for: Vec<Dependency>,
}

impl Wait {
    /// The lines of [`waits_for`](Self::waits_for), each once.
    pub fn operation_lines(&self) -> Vec<u32> {
        let mut lines: Vec<_> = self.waits_for.iter().map(|dependency| dependency.line).collect();
        lines.dedup();
        lines
    }
}

/// A kernel or other function of a listing.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Function {
    /// Its symbol. Code before the first one has an empty name.
    pub name: String,
    /// What it was read as.
    pub target: Target,
    /// Every wait in it, in order.
    pub waits: Vec<Wait>,
}

/// What each wait of a listing waits for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ListingReport {
    /// In the order of the listing.
    pub functions: Vec<Function>,
    /// Every memory operation, in order.
    pub operations: Vec<Line>,
    /// What the analysis could not follow or had to assume.
    pub notes: Vec<String>,
}

impl ListingReport {
    /// The memory operation on a line.
    pub fn operation(&self, line: u32) -> Option<&Line> {
        let found = self.operations.binary_search_by_key(&line, |operation| operation.number);
        self.operations.get(found.ok()?)
    }
}

/// A wait that some wave executed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TracedWait {
    /// The wait and its operations.
    pub wait: Wait,
    /// The kernel that it is in.
    pub kernel: Arc<str>,
    /// How often it ran, over all waves.
    pub executions: u64,
    /// The cycles that it stalled, over all waves.
    pub stall: u64,
}

/// The part of one wait's stall that an operation was charged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Payment {
    /// The wait's line.
    pub line: u32,
    /// Cycles.
    pub stall: u64,
}

/// The stall charged to one memory operation.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Blame {
    /// The operation.
    #[serde(flatten)]
    pub operation: Line,
    /// Cycles, over all waves.
    pub stall: u64,
    /// The waits that retired it, the costliest first.
    pub paid_at: Vec<Payment>,
}

/// The stall charged to the operations of one source line.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct SourceBlame {
    /// `file:line`, or `None` for the operations that have no debug information.
    pub source: Option<String>,
    /// Cycles, over all waves.
    pub stall: u64,
    /// The operations' lines, the costliest first.
    pub operations: Vec<u32>,
}

/// A wave that is not part of the result.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct LeftOut {
    /// Its file, as `filenames.json` names it.
    pub file: String,
    /// What is wrong with it.
    pub reason: String,
}

/// Where the waves of a trace stalled, and on what.
///
/// The stall of one executed wait is split evenly among the counters on which it retired
/// something, and each counter's part evenly among the operations retired there.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TraceReport {
    /// What the code was read as.
    pub target: Target,
    /// How many waves were analysed.
    pub waves: u64,
    /// The instructions that they executed.
    pub instructions: u64,
    /// Their lifetimes, summed.
    pub wave_cycles: u64,
    /// Every wait that ran, by line.
    pub waits: Vec<TracedWait>,
    /// Every operation that a wait retired, the costliest first.
    pub blame: Vec<Blame>,
    /// The same, summed by source line.
    pub sources: Vec<SourceBlame>,
    /// Cycles stalled in waits that retired nothing. With `blame` it adds up to
    /// [`stall`](Self::stall).
    pub unattributed_stall: u64,
    /// Operations forgotten because 1,024 younger ones were pending on their counter.
    pub dropped_operations: u64,
    /// The waves that could not be analysed.
    pub left_out: Vec<LeftOut>,
    /// What else limits the result.
    pub notes: Vec<String>,
}

impl TraceReport {
    /// The cycles stalled in all waits.
    pub fn stall(&self) -> u64 {
        self.waits.iter().map(|wait| wait.stall).sum()
    }
}

pub(super) fn unknown_count_note(line: &Line) -> String {
    let Line { number, instruction, .. } = line;
    format!("line {number}: the count of `{instruction:.80}` is unknown, so it retires nothing")
}
