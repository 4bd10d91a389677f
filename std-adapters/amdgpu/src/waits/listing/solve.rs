//! The fixed point: which waits can retire each operation.
//!
//! What becomes of a pending operation depends only on its lane, where the wave is, and how many
//! younger operations the lane holds. Call the last two a *state*. For each lane, the waits that a
//! state can end in are the least solution of
//!
//! ```text
//! ends(state) = {the instruction}              if that retires the operation
//!             = union of ends(following state) otherwise
//! ```
//!
//! States on a cycle have the same solution, so Tarjan's algorithm for strongly connected
//! components finds it in one visit per state. The result is exactly the union over all paths.

use std::collections::BTreeSet;

use super::{
    graph::Graph,
    sets::{SetId, Sets},
};
use crate::{
    waitcnt::{Counter, Fate, Lane},
    waits::Error,
};

/// Calls `found` with each operation's point, a counter, and the waits that can retire it there.
/// A wait is named by its point's entry in `names`, which is below `waits`.
pub(super) fn solve(
    graph: &Graph,
    names: &[u32],
    waits: usize,
    mut found: impl FnMut(usize, Counter, &[u32]) -> Result<(), Error>,
) -> Result<(), Error> {
    let lanes: BTreeSet<_> = graph.points.iter().flat_map(|p| p.instruction.lanes()).collect();
    for lane in lanes {
        let Some(mut solver) = Solver::new(graph, names, waits, lane) else { continue };
        // Neighbouring operations mostly end in the same waits.
        let (mut last, mut waits) = (Sets::EMPTY, Vec::new());
        for (at, point) in graph.points.iter().enumerate() {
            if let Some(next) = point.next[0]
                && point.instruction.lanes().any(|joined| joined == lane)
            {
                let ends = solver.ends(solver.state(next, 0));
                if ends != last {
                    last = ends;
                    solver.sets.list(ends, &mut waits);
                }
                found(at, lane.counter(), &waits)?;
            }
        }
    }
    Ok(())
}

/// A point in the high bits, and the younger operations in the low: at most 64 million.
type State = u32;

/// A mark is 0 for a state not seen yet, a position in `unsolved` from 1, or this bit and a set.
const SOLVED: u32 = 1 << 31;

struct Solver<'a> {
    graph: &'a Graph,
    names: &'a [u32],
    lane: Lane,
    /// The largest count of any wait. More younger operations than that make no difference.
    enough: u8,
    /// How many low bits a state has.
    age_bits: u32,
    marks: Vec<u32>,
    unsolved: Vec<State>,
    sets: Sets,
    path: Vec<Visit>,
}

/// A state on the path of the depth-first search.
struct Visit {
    state: State,
    /// Following states that are still to be looked at.
    following: [Option<State>; 2],
    /// The lowest position in `unsolved` that it leads back to.
    lowest: u32,
}

impl<'a> Solver<'a> {
    /// `None` if nothing waits on the lane's counter.
    fn new(graph: &'a Graph, names: &'a [u32], waits: usize, lane: Lane) -> Option<Self> {
        let enough =
            graph.points.iter().filter_map(|p| p.instruction.count(lane.counter())).max()?;
        let age_bits = u8::BITS - enough.leading_zeros();
        let marks = vec![0; graph.points.len() << age_bits];
        let (unsolved, sets, path) = (Vec::new(), Sets::new(waits), Vec::new());
        Some(Self { graph, names, lane, enough, age_bits, marks, unsolved, sets, path })
    }

    fn state(&self, point: u32, younger: u8) -> State {
        point << self.age_bits | u32::from(younger.min(self.enough))
    }

    /// The states that follow one, or else the wait that it ends in.
    fn step(&self, state: State) -> Result<[Option<State>; 2], u32> {
        let (at, younger) = (state >> self.age_bits, (state & !(!0 << self.age_bits)) as u8);
        let point = &self.graph.points[at as usize];
        match point.instruction.fate(self.lane, younger) {
            Fate::Pending(younger) => Ok(point.next.map(|next| Some(self.state(next?, younger)))),
            Fate::Drained => Ok([None; 2]),
            Fate::Retired => Err(self.names[at as usize]),
        }
    }

    fn ends(&mut self, start: State) -> SetId {
        let mut path = std::mem::take(&mut self.path);
        if self.marks[start as usize] == 0 {
            path.push(self.enter(start));
        }
        while let Some(visit) = path.last_mut() {
            if let Some(next) = visit.following.iter_mut().find_map(Option::take) {
                match self.marks[next as usize] {
                    0 => path.push(self.enter(next)),
                    // A solved state's mark is above every position.
                    mark => visit.lowest = visit.lowest.min(mark),
                }
                continue;
            }
            let (state, lowest) = (visit.state, visit.lowest);
            path.pop();
            if lowest == self.marks[state as usize] {
                self.solve_component(lowest as usize - 1);
            } else if let Some(parent) = path.last_mut() {
                parent.lowest = parent.lowest.min(lowest);
            }
        }
        self.path = path;
        self.marks[start as usize] & !SOLVED
    }

    fn enter(&mut self, state: State) -> Visit {
        self.unsolved.push(state);
        let position = self.unsolved.len() as u32;
        self.marks[state as usize] = position;
        Visit { state, following: self.step(state).unwrap_or_default(), lowest: position }
    }

    /// Solves `unsolved[first..]`, which all lead to each other, and otherwise to solved states.
    fn solve_component(&mut self, first: usize) {
        let mut ends = Sets::EMPTY;
        for &state in &self.unsolved[first..] {
            match self.step(state) {
                Ok(following) => {
                    let marks = following.into_iter().flatten().map(|s| self.marks[s as usize]);
                    let parts = marks.filter_map(|mark| mark.checked_sub(SOLVED));
                    ends = parts.fold(ends, |ends, part| self.sets.union(ends, part));
                }
                // It leads nowhere, so it is alone in its component.
                Err(wait) => ends = self.sets.single(wait),
            }
        }
        for state in self.unsolved.drain(first..) {
            self.marks[state as usize] = SOLVED | ends;
        }
    }
}
