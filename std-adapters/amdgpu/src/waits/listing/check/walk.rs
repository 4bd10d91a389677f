//! Carries pending writes along every path.
//!
//! A wait retires a write by its age, and an older write is never worse off than a younger. So
//! where paths meet the least age decides, and the result is exactly the union over all paths.
//! Code outside loops is walked once, and a loop until nothing changes.

use std::collections::BTreeSet;

use super::pending::{Pending, Write};
use crate::{
    waitcnt::{Counter, Instruction, LateWrite},
    waits::{
        Error,
        listing::graph::{Crossing, Graph, Point},
    },
};

/// What a point adds to the pending writes, or takes from them other than by a wait.
#[derive(Clone, Copy)]
pub(super) enum Event {
    None,
    /// An operation to follow, which may write no register.
    Issue(Option<LateWrite>),
    /// `s_barrier_signal_isfirst`, with its barrier.
    Signal(LateWrite, i16),
    /// `s_barrier_wait`, after which the signal of that barrier has written SCC.
    BarrierWait(i16),
}

/// Calls `visit` once for each point that anything is pending at. `events` has each point's own.
pub(super) fn walk(
    graph: &Graph,
    events: &[Event],
    mut visit: impl FnMut(&Point, &Pending) -> Result<(), Error>,
) -> Result<(), Error> {
    let mut walker = Walker::new(graph, events);
    let mut start = 0;
    while start < graph.points.len() {
        let mut end = start + 1;
        if walker.loop_ends[start] > 0 {
            let mut at = start;
            while at < end {
                end = end.max(walker.loop_ends[at] as usize);
                at += 1;
            }
            walker.settle(start, end)?;
        }
        for head in start..end {
            if let Some(entering) = walker.entering[head].as_mut() {
                walker.pending = std::mem::take(entering);
                walker.block(head, head + 1, &mut visit, |_| ())?;
            }
        }
        start = end;
    }
    Ok(())
}

struct Walker<'a> {
    graph: &'a Graph,
    events: &'a [Event],
    /// What is pending at each point that starts a block.
    entering: Vec<Option<Pending>>,
    /// For each point, one past the last point that branches back to it, or 0.
    loop_ends: Vec<u32>,
    pending: Pending,
    survivors: Pending,
}

impl<'a> Walker<'a> {
    fn new(graph: &'a Graph, events: &'a [Event]) -> Self {
        let count = graph.points.len();
        let (mut entering, mut loop_ends) = (vec![None; count + 1], vec![0; count]);
        entering[0] = Some(Pending::default());
        for (at, point) in graph.points.iter().enumerate() {
            let mut goes_on = false;
            for next in graph.successors(point) {
                goes_on |= next == at + 1;
                if next != at + 1 {
                    entering[next] = Some(Pending::default());
                }
                if next <= at {
                    loop_ends[next] = at as u32 + 1;
                    entering[at + 1] = Some(Pending::default());
                }
            }
            if !goes_on {
                entering[at + 1] = Some(Pending::default());
            }
        }
        let (pending, survivors) = Default::default();
        Self { graph, events, entering, loop_ends, pending, survivors }
    }

    /// Walks the blocks of a nest of loops, round by round, until nothing changes.
    fn settle(&mut self, start: usize, end: usize) -> Result<(), Error> {
        let mut changed: BTreeSet<_> =
            (start..end).filter(|at| self.entering[*at].is_some()).collect();
        let mut last = start;
        while let Some(&head) = changed.range(last..).next().or(changed.first()) {
            changed.remove(&head);
            last = head + 1;
            self.entering[head].iter().for_each(|entering| entering.copy_to(&mut self.pending));
            self.block(head, 0, &mut |_, _| Ok(()), |next| {
                changed.extend((next < end).then_some(next))
            })?;
        }
        Ok(())
    }

    /// Walks one block, and hands what is pending to the blocks from point `first_open` on.
    fn block(
        &mut self,
        head: usize,
        first_open: usize,
        visit: &mut impl FnMut(&Point, &Pending) -> Result<(), Error>,
        mut on_change: impl FnMut(usize),
    ) -> Result<(), Error> {
        for (at, point) in self.graph.points.iter().enumerate().skip(head) {
            if !self.pending.all().is_empty() {
                visit(point, &self.pending)?;
            }
            self.step(at, point);
            for next in self.graph.successors(point).filter(|next| *next >= first_open) {
                if self.hand_to(next) {
                    on_change(next);
                }
            }
            if self.entering[at + 1].is_some() {
                break;
            }
        }
        Ok(())
    }

    /// Says whether that changed what enters a block.
    fn hand_to(&mut self, next: usize) -> bool {
        let Some(entering) = &mut self.entering[next] else { return false };
        let point = &self.graph.points[next];
        // `v_interp` waits on expcnt, and has operands.
        let waits = point.instruction.is_wait() && point.instruction.count(Counter::Exp).is_none();
        if !waits || point.first != point.statement || point.instruction.has_unknown_count() {
            return entering.join(&self.pending);
        }
        // Many paths often meet at a wait, and what it retires need not be merged first.
        self.pending.copy_to(&mut self.survivors);
        self.survivors.step(&point.instruction);
        entering.join(&self.survivors)
    }

    fn step(&mut self, at: usize, point: &Point) {
        if point.instruction != Instruction::default() {
            self.pending.step(&point.instruction);
        }
        let issued = match self.events[at] {
            Event::None => None,
            Event::Issue(write) => Some((write, None)),
            Event::Signal(write, barrier) => Some((Some(write), Some(barrier))),
            Event::BarrierWait(barrier) => {
                self.pending.pass_barrier(barrier);
                None
            }
        };
        if let Some((write, barrier)) = issued {
            // xcnt counts the reading of sources, and so does expcnt beside another counter.
            let is_result = |counter| match counter {
                Counter::X => false,
                Counter::Exp => point.instruction.lanes().count() == 1,
                Counter::Vs | Counter::Store | Counter::Async | Counter::Tensor => false,
                _ => true,
            };
            for lane in point.instruction.lanes().filter(|lane| is_result(lane.counter())) {
                let mut write = Write::new(point.statement, write, lane, self.graph.target);
                write.barrier = barrier;
                self.pending.add(write);
            }
        }
        match point.crossing {
            Crossing::Straight => {}
            Crossing::Uncertain | Crossing::Return => self.pending.cross_branch(),
            Crossing::Call => self.pending.clear(),
        }
    }
}
