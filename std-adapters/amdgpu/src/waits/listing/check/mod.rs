//! Missing waits: uses of a register that a memory operation may still be writing.

mod banks;
mod barriers;
mod causes;
mod conditions;
mod convention;
mod limits;
mod pending;
mod sources;
mod walk;

use hashbrown::HashSet;

use self::{
    banks::Setting,
    conditions::Conditions,
    pending::{Pending, Write},
    walk::Event,
};
use super::{
    Notes,
    describe::Describer,
    flows::Flows,
    graph::{Graph, Point, Terminator},
    lexer,
};
use crate::{
    waitcnt::{Counter, DecodeError, Instruction, Operands, Registers, Target},
    waits::{Check, Error, Function, Hazard, Line, error::within_limit},
};

const MAX_FINDINGS: usize = 2_000_000;
const WHAT: &str = "missing waits";
/// How many operations one instruction is reported against, for each operand.
const MAX_PER_OPERAND: usize = 32;

struct Finding {
    hazard: Hazard,
    user: u32,
    operation: u32,
    registers: Option<Registers>,
    counter: Counter,
    count: u8,
    is_certain: bool,
    distance: u32,
}

impl Finding {
    /// `write` is pending at the start of `point`, which holds `user`.
    fn new(hazard: Hazard, point: &Point, user: u32, write: &Write) -> Self {
        Self {
            hazard,
            user,
            operation: write.statement,
            registers: write.registers(),
            counter: write.lane.counter(),
            count: if write.lane.is_ordered() { write.age } else { 0 },
            is_certain: false,
            distance: write.distance.saturating_add(user + 1 - point.first),
        }
    }
}

struct Checker<'s, 'a> {
    describer: Describer<'s, 'a>,
    flows: &'s Flows<'a>,
    graph: &'s Graph,
    /// For each of the function's statements, if it switches banks.
    banks: Option<Vec<Setting>>,
    notes: &'s mut Notes,
    findings: Vec<Finding>,
    /// How many findings earlier functions have.
    earlier: usize,
}

/// Adds a function's missing waits to `check`.
pub(super) fn find_missing<'a>(
    describer: Describer<'_, 'a>,
    flows: &Flows<'a>,
    graph: &Graph,
    name: &str,
    check: &mut Check,
    notes: &mut Notes,
) -> Result<(), Error> {
    limits::declare(describer.scan, graph, &mut check.not_modelled, notes);
    let banks = banks::follow(graph, describer.scan, flows);
    let (findings, earlier) = (Vec::new(), check.missing.len());
    let mut checker = Checker { describer, flows, graph, banks, notes, findings, earlier };
    let events = graph.points.iter().map(|point| checker.event(point));
    let events = events.collect::<Result<Vec<_>, _>>()?;
    checker.search(&events, |checker, at, pending| checker.visit(&graph.points[at], pending))?;
    checker.check_barriers()?;
    if graph.is_callable {
        checker.check_entry()?;
    }
    if graph.target == Target::Gfx1250 {
        checker.check_sources()?;
    }
    check.missing.extend(checker.into_missing(name.into(), earlier));
    Ok(())
}

impl<'a> Checker<'_, 'a> {
    /// Adds what `visit` finds on the paths that a wave can take. Most functions have no finding on
    /// any path, and their conditions are never evaluated.
    fn search(
        &mut self,
        events: &[Event],
        mut visit: impl FnMut(&mut Self, usize, &Pending) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let (graph, others) = (self.graph, std::mem::take(&mut self.findings));
        let mut compact_at = MAX_FINDINGS / 8;
        let mut visit = |checker: &mut Self, at, pending: &Pending| {
            visit(checker, at, pending)?;
            // Each state of a point may report the same pair.
            if checker.findings.len() > compact_at {
                checker.merge_repeats();
                compact_at = compact_at.max(2 * checker.findings.len());
                within_limit(checker.earlier + checker.findings.len(), MAX_FINDINGS, WHAT)?;
            }
            Ok(())
        };
        walk::walk(graph, events, None, |at, pending| visit(self, at, pending))?;
        if self.findings.iter().any(|finding| !finding.is_certain)
            && let Some(mut conditions) = Conditions::new(graph, self.describer.scan, self.flows)
        {
            self.findings.retain(|finding| finding.is_certain);
            walk::walk(graph, events, Some(&mut conditions), |at, pending| {
                visit(self, at, pending)
            })?;
            self.merge_repeats();
        }
        self.findings.extend(others);
        within_limit(self.earlier + self.findings.len(), MAX_FINDINGS, WHAT)
    }

    fn merge_repeats(&mut self) {
        let key = |finding: &Finding| (finding.operation, finding.user, finding.counter);
        self.findings.sort_by_key(key);
        self.findings.dedup_by(|later, earlier| {
            let is_repeat = key(later) == key(earlier);
            if is_repeat {
                earlier.count = earlier.count.min(later.count);
                earlier.distance = earlier.distance.min(later.distance);
                earlier.is_certain |= later.is_certain;
            }
            is_repeat
        });
    }

    fn event(&mut self, point: &Point) -> Result<Event, Error> {
        let statement = &self.describer.scan.statements[point.statement as usize];
        // A disassembler prints -1 as 0xffff in one of the two.
        let barrier = |mnemonic| {
            let named = statement.is_read() && statement.starts_with(mnemonic);
            named.then(|| lexer::number(lexer::name(statement.text).1))?.map(|id| id as i16)
        };
        if !point.instruction.is_operation() {
            return Ok(barrier("s_barrier_wait").map_or(Event::None, Event::BarrierWait));
        }
        let write = self.operands(point.statement)?.and_then(|operands| operands.late_write());
        let must_finish = || self.graph.is_callable && convention::must_finish(statement.text);
        Ok(match (write, barrier("s_barrier_signal_isfirst")) {
            (Some(write), Some(barrier)) => Event::Signal(write, barrier),
            _ if write.is_some() || must_finish() => Event::Issue(write),
            _ => Event::None,
        })
    }

    fn operands(&mut self, at: u32) -> Result<Option<Operands<'a>>, Error> {
        let statement = &self.describer.scan.statements[at as usize];
        let decoded = match &self.banks {
            _ if !statement.is_read() => return Ok(None),
            Some(banks) => banks[at as usize - self.graph.statements.start].decode(statement.text),
            None => Operands::decode(statement.text, self.graph.target).map(Some),
        };
        match decoded {
            Ok(None) => {
                self.notes.wants_assembler |= statement.extent.is_none();
                let text = statement.text;
                let note =
                    format_args!("`{text:.80}` is not checked: its register bank is unknown");
                self.notes.gap(at as usize, note);
                Ok(None)
            }
            Ok(operands) => Ok(operands),
            Err(error) => self.unreadable(at, error).map(|()| None),
        }
    }

    /// In a source the assembler can work the register out. In a disassembly nothing can.
    fn unreadable(&mut self, at: u32, error: DecodeError) -> Result<(), Error> {
        let at = at as usize;
        if self.describer.scan.statements[at].extent.is_none() {
            self.notes.wants_assembler = true;
            return Err(self.describer.error(at, error.to_string()));
        }
        self.notes.gap(at, format_args!("{error}, and is not checked"));
        Ok(())
    }

    fn visit(&mut self, point: &Point, pending: &Pending) -> Result<(), Error> {
        for at in point.first..=point.statement {
            let Some(operands) = self.operands(at)? else { continue };
            if operands.is_indexed() {
                let text = self.describer.scan.statements[at as usize].text;
                let note =
                    format_args!("`{text:.80}` indexes registers; only those named are checked");
                self.notes.gap(at as usize, note);
            }
            let can_be_certain = point.is_reached && !operands.is_indexed();
            let own =
                if at == point.statement { point.instruction } else { Instruction::default() };
            let pending_to = |used| pending.to(used).filter(|(it, _)| !it.finishes_before(&own));
            for used in operands.uses() {
                match used {
                    Ok(used) => self.report(point, at, can_be_certain, pending_to(used)),
                    Err(error) => self.unreadable(at, error)?,
                }
            }
            if let Some(later) = operands.late_write() {
                let overwritten = pending_to(later.registers());
                let may_race = |(earlier, _): &(&Write, _)| {
                    earlier.write.is_some_and(|write| !later.arrives_after(write, earlier.lane))
                };
                self.report(point, at, can_be_certain, overwritten.filter(may_race));
            }
        }
        if point.terminator == Terminator::Return {
            let all = pending
                .all()
                .iter()
                .map(|write| Finding::new(Hazard::Return, point, point.statement, write));
            self.findings.extend(all);
        }
        Ok(())
    }

    fn report<'w>(
        &mut self,
        point: &Point,
        user: u32,
        can_be_certain: bool,
        writes: impl Iterator<Item = (&'w Write, Registers)>,
    ) {
        let first = self.findings.len();
        self.findings.extend(writes.map(|(write, registers)| Finding {
            registers: Some(registers),
            is_certain: can_be_certain && write.is_straight,
            ..Finding::new(Hazard::Result, point, user, write)
        }));
        if self.findings.len() > first + MAX_PER_OPERAND {
            self.findings[first..].sort_by_key(|finding| (!finding.is_certain, finding.count));
            self.findings.truncate(first + MAX_PER_OPERAND);
        }
    }
}

/// The waits that retire nothing on any path, in any expansion of their line.
pub(super) fn waits_for_nothing(
    graph: &Graph,
    function: &Function,
    describer: Describer,
) -> Vec<Line> {
    // Stores may be pending from a caller, or from a callee.
    let has_unseen_stores =
        graph.is_callable || graph.points.iter().any(|point| point.terminator == Terminator::Call);
    let points = graph.points[..graph.own].iter().filter(|point| point.instruction.is_wait());
    let mut idle = Vec::new();
    for ((rank, point), wait) in points.enumerate().zip(&function.waits) {
        let at = point.statement as usize;
        let is_for_the_caller = graph.is_callable && at == graph.statements.start + rank;
        let is_for_stores =
            [Counter::Vs, Counter::Store].map(|c| point.instruction.count(c)) != [None; 2];
        let is_built_in = describer.scan.statements[at].starts_with("v_");
        let is_excused = is_for_the_caller || (is_for_stores && has_unseen_stores) || is_built_in;
        if wait.waits_for.is_empty() && !is_excused && graph.runs(at) {
            idle.push(&wait.line);
        }
    }
    fn location(line: &Line) -> (Option<&str>, u32) {
        match &line.expanded_from {
            Some(body) => (Some(body), 0),
            None => (line.file.as_deref(), line.number),
        }
    }
    let busy = function.waits.iter().filter(|wait| !idle.is_empty() && !wait.waits_for.is_empty());
    let mut seen: HashSet<_> = busy.map(|wait| location(&wait.line)).collect();
    idle.into_iter().filter(|line| seen.insert(location(line))).cloned().collect()
}
