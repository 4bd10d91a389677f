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

/// Calls `found` with each operation's point, a counter, and the points of the waits that can
/// retire it there.
pub(super) fn solve(
    graph: &Graph,
    mut found: impl FnMut(usize, Counter, &[u32]) -> Result<(), Error>,
) -> Result<(), Error> {
    let lanes: BTreeSet<_> = graph.points.iter().flat_map(|p| p.instruction.lanes()).collect();
    for lane in lanes {
        let Some(mut solver) = Solver::new(graph, lane) else { continue };
        // Neighbouring operations mostly end in the same waits.
        let (mut last, mut waits) = (Sets::EMPTY, Vec::new());
        for (at, point) in graph.points.iter().enumerate() {
            if let Some(next) = point.next[0]
                && point.instruction.lanes().any(|joined| joined == lane)
            {
                let ends = solver.ends(solver.state(next, 0));
                if ends != last {
                    (last, waits) = (ends, solver.sets.members(ends));
                }
                found(at, lane.counter(), &waits)?;
            }
        }
    }
    Ok(())
}

/// `younger * points + point`: at most 63 million.
type State = u32;

/// A mark is 0 for a state not seen yet, a position in `unsolved` from 1, or this bit and a set.
const SOLVED: u32 = 1 << 31;

struct Solver<'a> {
    graph: &'a Graph,
    lane: Lane,
    /// The largest count of any wait. More younger operations than that make no difference.
    enough: u8,
    marks: Vec<u32>,
    unsolved: Vec<State>,
    sets: Sets,
    parts: Vec<SetId>,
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
    fn new(graph: &'a Graph, lane: Lane) -> Option<Self> {
        let enough =
            graph.points.iter().filter_map(|p| p.instruction.count(lane.counter())).max()?;
        let marks = vec![0; graph.points.len() * (usize::from(enough) + 1)];
        let (unsolved, sets, parts) = (Vec::new(), Sets::new(), Vec::new());
        Some(Self { graph, lane, enough, marks, unsolved, sets, parts })
    }

    fn state(&self, point: u32, younger: u8) -> State {
        u32::from(younger.min(self.enough)) * self.graph.points.len() as u32 + point
    }

    /// The states that follow one, or else the wait that it ends in.
    fn step(&self, state: State) -> Result<[Option<State>; 2], u32> {
        let points = self.graph.points.len() as u32;
        let (at, younger) = (state % points, (state / points) as u8);
        let point = &self.graph.points[at as usize];
        match point.instruction.fate(self.lane, younger) {
            Fate::Pending(younger) => Ok(point.next.map(|next| Some(self.state(next?, younger)))),
            Fate::Drained => Ok([None; 2]),
            Fate::Retired => Err(at),
        }
    }

    fn ends(&mut self, start: State) -> SetId {
        let mut path = Vec::new();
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
        self.parts.clear();
        for &state in &self.unsolved[first..] {
            match self.step(state) {
                Ok(following) => {
                    let marks = following.into_iter().flatten().map(|s| self.marks[s as usize]);
                    self.parts.extend(marks.filter_map(|mark| mark.checked_sub(SOLVED)));
                }
                Err(wait) => self.parts.push(self.sets.of(&[wait])),
            }
        }
        let ends = self.sets.union(&mut self.parts);
        for state in self.unsolved.drain(first..) {
            self.marks[state as usize] = SOLVED | ends;
        }
    }
}
