//! A function's control-flow graph, reduced to the instructions that matter.

use std::ops::Range;

use crate::waitcnt::{Instruction, Target};

pub(super) const MAX_POINTS: usize = 1_000_000;

/// What a point means for pending operations, apart from its instruction.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Terminator {
    Straight,
    /// A branch, or something that is not understood.
    Uncertain,
    /// A call under LLVM's convention: the callee waits for everything.
    Call,
    /// A return under that convention: the caller will use the results.
    Return,
}

/// A run of statements that ends in a memory operation, a wait, a barrier, a branch or an exit, or
/// just before a branch's destination.
#[derive(Clone, Copy)]
pub(super) struct Point {
    pub instruction: Instruction,
    pub first: u32,
    /// The last of the run. It is before `first` in a point that only forks.
    pub statement: u32,
    /// The points that can come next.
    pub next: [Option<u32>; 2],
    pub terminator: Terminator,
    /// Whether a path leads here from an entry of the function.
    pub is_reached: bool,
}

pub(super) struct Graph {
    pub target: Target,
    pub statements: Range<usize>,
    /// The function's own points in order, then a copy of each routine for each call of it.
    pub points: Vec<Point>,
    /// How many are the function's own.
    pub own: usize,
    /// The points that a wave can start at.
    pub entries: Vec<u32>,
    /// Whether it is a function that is called under LLVM's convention.
    pub is_callable: bool,
    /// For each statement, its own point.
    pub point_of: Vec<u32>,
    /// For each own point, whether it or a copy is reached.
    pub runs: Vec<bool>,
}

impl Graph {
    /// The own point that holds a statement, if that is in this function.
    pub fn point_at(&self, statement: usize) -> Option<u32> {
        self.point_of.get(statement.checked_sub(self.statements.start)?).copied()
    }

    /// The points that can follow one. Code that nothing reaches does not lead to code that runs.
    pub fn successors(&self, point: &Point) -> impl Iterator<Item = usize> {
        let next = point.next.into_iter().flatten().map(|next| next as usize);
        next.filter(|next| point.is_reached || !self.points[*next].is_reached)
    }

    /// Whether a path leads to a statement of this function.
    pub fn runs(&self, statement: usize) -> bool {
        self.point_at(statement).is_some_and(|point| self.runs[point as usize])
    }
}

/// The part of `items`, which rise by `statement`, that is in `function`.
pub(super) fn within<'i, T>(
    items: &'i [T],
    function: &Range<usize>,
    statement: fn(&T) -> usize,
) -> &'i [T] {
    let before = |end| items.partition_point(|item| statement(item) < end);
    &items[before(function.start)..before(function.end)]
}
