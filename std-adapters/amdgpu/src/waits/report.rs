//! The results of an analysis.

use std::{collections::BTreeMap, sync::Arc};

use serde::Serialize;

use super::{Check, Line};
use crate::waitcnt::{Counter, Target};

/// An operation that a wait retires, and the counter on which it does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Dependency {
    /// The operation's line.
    pub line: u32,
    /// The counter.
    pub counter: Counter,
    /// Its position in [`ListingReport::operations`]; 0 in a trace.
    pub(super) operation: u32,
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
    /// The processor that its code object names.
    pub processor: Option<&'static str>,
    /// Every wait in it, in order.
    pub waits: Vec<Wait>,
    /// Whether all of it was understood. If not, a note says where.
    pub is_complete: bool,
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
    /// The missing waits, if [asked for](super::Options::check).
    pub check: Option<Check>,
    /// Whether it was assembled, so that operations may share a line.
    pub(super) is_expanded: bool,
    /// Whether one of the file's code objects could not be read.
    pub(super) has_left_out: bool,
    /// The last line with an instruction.
    pub(super) lines: u32,
}

impl ListingReport {
    /// The operation that one of this report's dependencies is on.
    pub fn operation_of(&self, dependency: &Dependency) -> Option<&Line> {
        self.operations.get(dependency.operation as usize)
    }

    /// Whether everything was understood. If not, the notes say what was not.
    pub fn is_complete(&self) -> bool {
        !self.has_left_out && self.functions.iter().all(|function| function.is_complete)
    }

    pub(super) fn for_each_line(&mut self, mut change: impl FnMut(&mut Line)) {
        let waits = self.functions.iter_mut().flat_map(|function| &mut function.waits);
        waits.map(|wait| &mut wait.line).chain(&mut self.operations).for_each(&mut change);
        if let Some(check) = &mut self.check {
            let missing = check.missing.iter_mut().flat_map(|m| [&mut m.user, &mut m.operation]);
            missing.chain(&mut check.retire_nothing).for_each(change);
        }
    }

    /// Adds the report of another code object, as if its disassembly followed.
    pub(super) fn append(&mut self, mut other: Self) {
        let (lines, operations) = (self.lines, self.operations.len() as u32);
        other.for_each_line(|line| line.number = line.number.saturating_add(lines));
        let waits = other.functions.iter_mut().flat_map(|function| &mut function.waits);
        for dependency in waits.flat_map(|wait| &mut wait.waits_for) {
            dependency.line = dependency.line.saturating_add(lines);
            dependency.operation += operations;
        }
        if let (Some(ours), Some(mut theirs)) = (&mut self.check, other.check) {
            theirs.not_modelled.retain(|what| !ours.not_modelled.contains(what));
            theirs.missing.iter_mut().for_each(|missing| missing.cause += ours.missing.len());
            ours.missing.extend(theirs.missing);
            ours.retire_nothing.extend(theirs.retire_nothing);
            ours.not_modelled.extend(theirs.not_modelled);
        }
        self.lines = lines.saturating_add(other.lines);
        self.functions.extend(other.functions);
        self.operations.extend(other.operations);
        self.notes.extend(other.notes);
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

/// Wave time by kind, in cycles. The parts add up to [`TraceReport::wave_cycles`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct WaveTime {
    /// An instruction was issuing or executing.
    pub issuing: u64,
    /// Stalled in waits, by the counters on which they retired something.
    pub waiting: BTreeMap<Counter, u64>,
    /// Stalled in waits that retired nothing.
    pub unattributed: u64,
    /// Stalled at barriers.
    pub barriers: u64,
    /// Stalled at any other instruction, as when its unit is busy or its counter full.
    pub other_stalls: u64,
    /// In `s_endpgm`.
    pub ending: u64,
    /// No instruction was under way.
    pub idle: u64,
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
    /// The same, by kind.
    pub time: WaveTime,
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
    /// The missing waits of its code, from [`check_trace`](super::check_trace).
    pub check: Option<Check>,
    /// Set for a folder of PC samples. Each stall is then a count of samples, and all that is about
    /// waves, cycles and executions is zero.
    pub samples: Option<Samples>,
}

/// The PC samples of a whole listing.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Samples {
    /// How many there are.
    pub total: u64,
    /// How many `issued`, and how many stalled for each reason. Empty for host-trap sampling.
    pub states: BTreeMap<String, u64>,
}

impl TraceReport {
    /// The cycles stalled in all waits.
    pub fn stall(&self) -> u64 {
        self.waits.iter().map(|wait| wait.stall).sum()
    }
}

pub(super) fn unknown_count(instruction: &str) -> String {
    format!("the count of `{instruction:.80}` is unknown, so it retires nothing")
}
