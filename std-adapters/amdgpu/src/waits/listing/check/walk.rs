//! Carries pending writes along every path.
//!
//! A wait retires a write by its age, and an older write is never worse off than a younger. So
//! where paths meet the least age decides, and the result is exactly the union over all paths.
//! Code outside loops is walked once, and a loop until nothing changes.
//!
//! With [`Conditions`], paths that differ both in what is pending and in what is known of the
//! scalar registers are kept apart, so that a later branch can be decided for each. The literature
//! calls this property simulation.

use std::collections::BTreeSet;

use super::{
    conditions::{Conditions, Facts},
    pending::{Pending, Write},
};
use crate::{
    waitcnt::{Counter, Instruction, LateWrite},
    waits::{
        Error,
        listing::graph::{Graph, Point, Terminator},
    },
};

/// How many states are kept apart at the start of a block. Further ones are merged into these.
const MAX_STATES: usize = 8;
/// How often a branch back may loosen a state's facts before they are widened.
const WIDEN_AFTER: u8 = 2;
/// How many levels of dead code inside dead code are pruned, counting the live code as one.
const MAX_DEAD_CODE_DEPTH: usize = 4;

/// What a point adds to the pending writes, or takes from them other than by a wait.
#[derive(Clone, Copy)]
pub(super) enum Event {
    None,
    /// An operation to follow, which may write no register.
    Issue(Option<LateWrite>),
    /// Nothing, but if this is a wait, its visit sees what it retires.
    Observe,
    /// An operation that writes LDS.
    LdsWrite,
    /// `s_barrier_signal_isfirst`, with its barrier.
    Signal(LateWrite, i16),
    /// `s_barrier_wait`, after which the signal of that barrier has written SCC.
    BarrierWait(i16),
}

/// Calls `visit` with the index of each point that anything is pending at: once or, with
/// `conditions`, once for each state. `events` has each point's own.
pub(super) fn walk(
    graph: &Graph,
    events: &[Event],
    mut conditions: Option<&mut Conditions>,
    mut visit: impl FnMut(usize, &Pending) -> Result<(), Error>,
) -> Result<(), Error> {
    // Code that the conditions rule out on every path is walked on its own, as unreached code is.
    let mut scope = vec![true; graph.points.len()];
    for depth in 0..=MAX_DEAD_CODE_DEPTH {
        if scope.contains(&true) {
            // The last round prunes nothing, and so leaves nothing out.
            let conditions = conditions.as_deref_mut().filter(|_| depth < MAX_DEAD_CODE_DEPTH);
            scope = Walker::new(graph, events, conditions, &scope).run(&mut visit)?;
        }
    }
    Ok(())
}

/// What some of the paths bring to a block.
#[derive(Clone, Default)]
struct State {
    pending: Pending,
    facts: Facts,
    /// Whether the block has been walked since this last changed.
    is_walked: bool,
    loosened: u8,
}

struct Walker<'a> {
    graph: &'a Graph,
    events: &'a [Event],
    conditions: Option<&'a mut Conditions>,
    /// The points to walk.
    scope: &'a [bool],
    /// Those of them that no state has come to.
    is_dead: Vec<bool>,
    /// The states at each point that starts a block.
    entering: Vec<Option<Vec<State>>>,
    /// For each point, one past the last point that branches back to it, or 0.
    loop_ends: Vec<u32>,
    pending: Pending,
    facts: Facts,
    survivors: Pending,
}

impl<'a> Walker<'a> {
    fn new(
        graph: &'a Graph,
        events: &'a [Event],
        conditions: Option<&'a mut Conditions>,
        scope: &'a [bool],
    ) -> Self {
        let count = graph.points.len();
        let (mut entering, mut loop_ends) = (vec![None; count + 1], vec![0; count]);
        for (at, point) in graph.points.iter().enumerate() {
            let mut goes_on = false;
            for next in graph.successors(point) {
                goes_on |= next == at + 1;
                if next != at + 1 {
                    entering[next] = Some(Vec::new());
                }
                if next <= at {
                    loop_ends[next] = at as u32 + 1;
                    entering[at + 1] = Some(Vec::new());
                }
            }
            if !goes_on || (scope[at] && scope.get(at + 1) == Some(&false)) {
                entering[at + 1] = Some(Vec::new());
            }
        }
        for (at, point) in graph.points.iter().enumerate() {
            let is_entry = graph.entries.contains(&(at as u32))
                || (!point.is_reached && entering[at].is_some());
            let from_outside = graph.successors(point).filter(|_| !scope[at]);
            for start in from_outside.chain(is_entry.then_some(at)).filter(|start| scope[*start]) {
                entering[start] = Some(vec![State::default()]);
            }
        }
        let (pending, facts, survivors) = Default::default();
        let is_dead = scope.to_vec();
        Self {
            graph,
            events,
            conditions,
            scope,
            is_dead,
            entering,
            loop_ends,
            pending,
            facts,
            survivors,
        }
    }

    /// Returns the points of the scope that it never came to.
    fn run(
        mut self,
        visit: &mut impl FnMut(usize, &Pending) -> Result<(), Error>,
    ) -> Result<Vec<bool>, Error> {
        let mut start = 0;
        while start < self.graph.points.len() {
            let mut end = start + 1;
            if self.loop_ends[start] > 0 {
                let mut at = start;
                while at < end {
                    end = end.max(self.loop_ends[at] as usize);
                    at += 1;
                }
                self.settle(start, end)?;
            }
            for head in start..end {
                for state in self.entering[head].as_mut().map(std::mem::take).unwrap_or_default() {
                    (self.pending, self.facts) = (state.pending, state.facts);
                    self.block(head, head + 1, visit, |_| ())?;
                }
            }
            start = end;
        }
        Ok(self.is_dead)
    }

    /// Walks the blocks of a nest of loops, round by round, until nothing changes.
    fn settle(&mut self, start: usize, end: usize) -> Result<(), Error> {
        let mut changed: BTreeSet<_> =
            (start..end).filter(|at| self.entering[*at].is_some()).collect();
        let mut last = start;
        while let Some(&head) = changed.range(last..).next().or(changed.first()) {
            changed.remove(&head);
            last = head + 1;
            while let Some(state) = self.entering[head].iter_mut().flatten().find(|s| !s.is_walked)
            {
                state.is_walked = true;
                state.pending.copy_to(&mut self.pending);
                self.facts.clone_from(&state.facts);
                self.block(head, 0, &mut |_, _| Ok(()), |next| {
                    changed.extend((next < end).then_some(next))
                })?;
            }
        }
        Ok(())
    }

    /// Walks one block, and hands its state to the blocks from point `first_open` on.
    fn block(
        &mut self,
        head: usize,
        first_open: usize,
        visit: &mut impl FnMut(usize, &Pending) -> Result<(), Error>,
        mut on_change: impl FnMut(usize),
    ) -> Result<(), Error> {
        for (at, point) in self.graph.points.iter().enumerate().skip(head) {
            self.is_dead[at] = false;
            if !self.pending.all().is_empty() {
                visit(at, &self.pending)?;
            }
            self.step(at, point);
            for next in self.graph.successors(point).filter(|next| *next >= first_open) {
                if self.scope[next] && self.hand_over(at, next) {
                    on_change(next);
                }
            }
            if self.entering[at + 1].is_some() {
                break;
            } else if let Some(conditions) = &mut self.conditions
                && !conditions.follow(&mut self.facts, at, point.next[0] != Some(at as u32 + 1))
            {
                break;
            }
        }
        Ok(())
    }

    /// Says whether that changed what enters a block.
    fn hand_over(&mut self, from: usize, next: usize) -> bool {
        let Some(states) = &mut self.entering[next] else { return false };
        let mut facts = self.facts.clone();
        if let Some(conditions) = &mut self.conditions {
            let is_taken = self.graph.points[from].next[0] != Some(next as u32);
            if !conditions.follow(&mut facts, from, is_taken) {
                return false;
            }
            conditions.enter(&mut facts, next);
        }
        let (point, mut pending) = (&self.graph.points[next], &self.pending);
        // Many paths often meet at a wait, and what it retires need not be merged first.
        let waits = point.instruction.is_wait() && !point.instruction.has_unknown_count();
        if waits && point.first == point.statement && !matches!(self.events[next], Event::Observe) {
            pending.copy_to(&mut self.survivors);
            self.survivors.step(&point.instruction);
            pending = &self.survivors;
        }

        let mut alike = states.iter().position(|state| state.facts == facts);
        if let (None, Some(conditions)) = (alike, &mut self.conditions) {
            alike = states.iter().position(|state| state.pending.is_like(pending));
            if alike.is_none() && states.len() == MAX_STATES {
                let kept = |at: &usize| conditions.join(&states[*at].facts, &facts, false).count();
                alike = (0..MAX_STATES).max_by_key(kept);
            }
        }
        let Some(state) = alike.map(|at| &mut states[at]) else {
            states.push(State { pending: pending.clone(), facts, ..State::default() });
            return true;
        };
        let mut is_changed = state.pending.join(pending);
        if let Some(conditions) = self.conditions.as_mut().filter(|_| state.facts != facts) {
            let is_back = next <= from;
            let joined =
                conditions.join(&state.facts, &facts, is_back && state.loosened >= WIDEN_AFTER);
            if joined != state.facts {
                (state.facts, is_changed) = (joined, true);
                state.loosened = state.loosened.saturating_add(is_back.into());
            }
        }
        state.is_walked &= !is_changed;
        is_changed
    }

    fn step(&mut self, at: usize, point: &Point) {
        if let Some(conditions) = &mut self.conditions {
            conditions.step(&mut self.facts, at);
        }
        self.pending.advance(point.statement + 1 - point.first);
        if point.instruction != Instruction::default() {
            self.pending.step(&point.instruction);
        }
        let new = |write, lane| Write::new(point.statement, write, lane, self.graph.target);
        // xcnt counts the reading of sources, and so does expcnt beside another counter.
        let results = point.instruction.lanes().filter(|lane| match lane.counter() {
            Counter::X => false,
            Counter::Exp => point.instruction.lanes().count() == 1,
            Counter::Vs | Counter::Store | Counter::Async | Counter::Tensor => false,
            _ => true,
        });
        match self.events[at] {
            Event::None | Event::Observe => {}
            Event::Issue(write) => results.for_each(|lane| self.pending.add(new(write, lane))),
            Event::LdsWrite => {
                point.instruction.lanes().take(1).for_each(|lane| self.pending.add(new(None, lane)))
            }
            Event::Signal(write, barrier) => {
                results.for_each(|lane| self.pending.add(new(Some(write), lane).until(barrier)))
            }
            Event::BarrierWait(barrier) => self.pending.pass_barrier(barrier),
        }
        match point.terminator {
            Terminator::Straight => {}
            Terminator::Uncertain | Terminator::Return => self.pending.cross_branch(),
            Terminator::Call => self.pending.clear(),
        }
    }
}
