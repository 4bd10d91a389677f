//! From a function's statements to its graph.

use std::ops::Range;

use super::{
    Notes, calls,
    describe::Describer,
    flows::{Flows, Transfer},
    functions, gaps,
    graph::{Graph, MAX_POINTS, Point, Terminator, within},
    scan::Statement,
};
use crate::{
    waitcnt::{DecodeError, Instruction, Target},
    waits::{
        Error,
        error::{undecodable, within_limit},
        report::unknown_count,
    },
};

impl Graph {
    pub fn new(
        describer: Describer,
        flows: &Flows,
        function: Range<usize>,
        target: Target,
        notes: &mut Notes,
    ) -> Result<Self, Error> {
        let second_entry = functions::second_entry(describer.scan, flows, &function);
        let mut is_destination = vec![false; function.len() + 1];
        let jumps = within(&flows.jumps, &function, |(from, _)| *from).iter().map(|(_, j)| j.to);
        let taken =
            within(&flows.taken, &function, |taken| taken.statement).iter().map(|t| t.jump.to);
        for to in jumps.chain(taken).chain(second_entry).filter(|to| function.contains(to)) {
            is_destination[to - function.start] = true;
        }
        is_destination[function.len()] = true;

        let (mut points, mut point_of) = (Vec::new(), Vec::with_capacity(function.len()));
        let mut first = function.start as u32;
        for (at, ends_run) in function.clone().zip(&is_destination[1..]) {
            let instruction = decode(describer, at, target, notes)?;
            point_of.push(points.len() as u32);
            let statement = &describer.scan.statements[at];
            let is_straight = instruction.is_some_and(|it| !it.has_unknown_count())
                && flows.transfers[at] == Transfer::Next
                && !changes_what_follows(statement);
            let instruction = instruction.unwrap_or_default();
            let is_event =
                instruction != Instruction::default() || statement.starts_with("s_barrier");
            if is_event || !is_straight || *ends_run {
                let terminator =
                    if is_straight { Terminator::Straight } else { Terminator::Uncertain };
                let (statement, next) = (at as u32, [None; 2]);
                points.push(Point {
                    instruction,
                    first,
                    statement,
                    next,
                    terminator,
                    is_reached: false,
                });
                first = statement + 1;
            }
        }
        let what = "memory operations, waits and branches in one function";
        within_limit(points.len(), MAX_POINTS, what)?;

        let (own, entries, runs) = (points.len(), Vec::new(), Vec::new());
        let is_callable = calls::is_callable(describer.scan, flows, &function, target);
        let mut graph = Self {
            target,
            statements: function,
            points,
            own,
            entries,
            is_callable,
            point_of,
            runs,
        };
        graph.link(flows);
        calls::enter_routines(&mut graph, describer.scan, flows);
        graph.mark_reached([Some(graph.statements.start), second_entry]);
        gaps::note(&graph, describer.scan, flows, notes);
        Ok(graph)
    }

    fn link(&mut self, flows: &Flows) {
        for index in 0..self.own {
            let at = self.points[index].statement as usize;
            let jump = match flows.transfers[at] {
                Transfer::Next | Transfer::Call | Transfer::End => None,
                _ => flows.jump(at).map(|jump| jump.to),
            };
            let following = flows.falls_through(at).then_some(at + 1);
            self.points[index].next = [following, jump].map(|to| self.point_at(to?));
        }
    }

    fn mark_reached(&mut self, entries: [Option<usize>; 2]) {
        self.runs = vec![false; self.own];
        self.entries = entries.into_iter().filter_map(|entry| self.point_at(entry?)).collect();
        let mut open = self.entries.clone();
        while let Some(point) = open.pop() {
            let point = &mut self.points[point as usize];
            if !std::mem::replace(&mut point.is_reached, true) {
                open.extend(point.next.into_iter().flatten());
                let own = self.point_of[point.statement as usize - self.statements.start];
                self.runs[own as usize] = true;
            }
        }
    }
}

/// `None` if the statement is not understood.
fn decode(
    describer: Describer,
    at: usize,
    target: Target,
    notes: &mut Notes,
) -> Result<Option<Instruction>, Error> {
    let statement = &describer.scan.statements[at];
    if !statement.is_read() {
        return Ok(None);
    }
    let text = statement.text;
    let gap = match Instruction::decode(text, target) {
        Ok(instruction) if instruction.has_unknown_count() => {
            notes.gap(at, unknown_count(text));
            return Ok(Some(instruction));
        }
        Ok(instruction) if instruction == Instruction::default() && is_memory(statement) => {
            format!("`{text:.80}` is no known memory operation, and counts as nothing")
        }
        Ok(instruction) => return Ok(Some(instruction)),
        // Data in a code object can disassemble to anything.
        Err(error) if describer.object.is_some() => {
            undecodable(error, target) + ", and counts as nothing"
        }
        Err(error) => {
            notes.wants_assembler |= matches!(error, DecodeError::Unevaluated(_));
            return Err(describer.error(at, undecodable(error, target)));
        }
    };
    notes.gap(at, gap);
    Ok(None)
}

/// Whether the instructions after it may be skipped, or use other registers than they name.
fn changes_what_follows(statement: &Statement) -> bool {
    statement.starts_with("s_setvskip") || statement.starts_with("s_set_gpr_idx_on")
}

/// Whether its name says that it should raise a counter.
fn is_memory(statement: &Statement) -> bool {
    let is = |prefixes: &[&str]| prefixes.iter().any(|prefix| statement.starts_with(prefix));
    !is(&["v_", "s_", "buffer_gl0_inv", "buffer_gl1_inv", "buffer_wbinvl1", "buffer_invl2"])
}
