//! Turns the solver's answers into a function's waits.

use super::{describe::Describer, graph::Graph, solve};
use crate::waits::{Dependency, Error, Line, Wait, error::within_limit};

const MAX_PAIRS: usize = 20_000_000;

/// A function's waits. Its memory operations are added to `operations`, and the number of its
/// dependencies to `pairs`.
pub(super) fn find(
    describer: Describer,
    graph: &Graph,
    operations: &mut Vec<Line>,
    pairs: &mut usize,
) -> Result<Vec<Wait>, Error> {
    let (mut waits, mut wait_runs) = (Vec::new(), Vec::new());
    // For each point, its position in `waits` or in `operations`.
    let mut positions = Vec::with_capacity(graph.points.len());
    for point in &graph.points[..graph.own] {
        let at = point.statement as usize;
        if point.instruction.is_operation() {
            positions.push(operations.len() as u32);
            operations.push(describer.line(at));
        } else {
            positions.push(waits.len() as u32);
            if point.instruction.is_wait() {
                waits.push(Wait { line: describer.line(at), waits_for: Vec::new() });
                wait_runs.push(graph.runs(at));
            }
        }
    }
    for copy in &graph.points[graph.own..] {
        let own = graph.point_at(copy.statement as usize).unwrap_or_default();
        positions.push(positions[own as usize]);
    }

    solve::solve(graph, &positions, waits.len(), |point, counter, ends| {
        *pairs += ends.len();
        let operation = positions[point];
        let dependency =
            Dependency { line: operations[operation as usize].number, counter, operation };
        for &wait in ends {
            if graph.points[point].is_reached || !wait_runs[wait as usize] {
                waits[wait as usize].waits_for.push(dependency);
            }
        }
        within_limit(*pairs, MAX_PAIRS, "pairs of a wait and an operation")
    })?;
    for wait in &mut waits {
        wait.waits_for.sort();
        wait.waits_for.dedup();
    }
    Ok(waits)
}
