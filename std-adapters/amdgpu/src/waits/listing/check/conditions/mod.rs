//! Branch conditions, to prune the paths that no wave can take.
//!
//! This is abstract interpretation of the scalar registers. Each holds an expression of others, or
//! a few intervals of values. A branch narrows them, and an edge is pruned if nothing is left.

mod decode;
mod facts;
mod terms;
mod values;

use std::ops::Range;

pub(super) use self::facts::Facts;
use self::{
    decode::{EVERYTHING, Effect},
    terms::{ScalarSet, TermId, Terms},
};
use crate::waits::listing::{
    flows::{Flows, Transfer},
    graph::Graph,
    reachability::Edges,
    scan::Scan,
};

/// What one point of the graph does.
struct Summary {
    effects: Range<usize>,
    /// When its second successor is taken, and not its first.
    condition: Option<TermId>,
    /// The registers whose values before it can decide a later branch.
    live: ScalarSet,
}

pub(super) struct Conditions {
    terms: Terms,
    effects: Vec<Effect>,
    points: Vec<Summary>,
}

impl Conditions {
    /// `None` if the function has no branch whose condition is evaluated.
    pub fn new(graph: &Graph, scan: &Scan, flows: &Flows) -> Option<Self> {
        let (mut terms, mut effects, mut points) = (Terms::default(), Vec::new(), Vec::new());
        for point in &graph.points {
            let (start, mut condition) = (effects.len(), None);
            for at in point.first as usize..=point.statement as usize {
                let (statement, transfer) = (&scan.statements[at], flows.transfers[at]);
                if !statement.is_read() || (transfer == Transfer::Call && point.next[1].is_none()) {
                    effects.push(Effect::Clobber(EVERYTHING));
                    continue;
                }
                decode::decode(&mut terms, statement.text, &mut effects);
                effects.pop_if(|last| matches!(last, Effect::Clobber(0)));
                if transfer == Transfer::Conditional && point.next[0] != point.next[1] {
                    condition = decode::branch_condition(&mut terms, statement.text);
                }
            }
            points.push(Summary { effects: start..effects.len(), condition, live: 0 });
        }
        points.iter().find(|point| point.condition.is_some())?;
        let mut conditions = Self { terms, effects, points };
        conditions.find_live(graph);
        Some(conditions)
    }

    /// Solves for liveness, and then leaves unevaluated the assignments that decide no branch.
    fn find_live(&mut self, graph: &Graph) {
        let edges = Edges::of(graph);
        let mut open = Vec::from_iter(0..graph.points.len());
        while let Some(at) = open.pop() {
            let live = self.live_before(graph, at, |_| ());
            if std::mem::replace(&mut self.points[at].live, live) != live {
                open.extend(edges.predecessors(at));
            }
        }
        for at in 0..graph.points.len() {
            self.live_before(graph, at, |dead| {
                if let Effect::Assign(register, _) = *dead {
                    *dead = Effect::Clobber(1 << register);
                }
            });
        }
    }

    fn live_before(&mut self, graph: &Graph, at: usize, on_dead: fn(&mut Effect)) -> ScalarSet {
        let Summary { effects, condition, .. } = &self.points[at];
        let following = graph.points[at].next.into_iter().flatten();
        let mut live = following.fold(0, |live, next| live | self.points[next as usize].live)
            | condition.map_or(0, |condition| self.terms.registers(condition));
        for effect in self.effects[effects.clone()].iter_mut().rev() {
            match *effect {
                Effect::Clobber(registers) => live &= !registers,
                Effect::Assign(register, _) if live & 1 << register == 0 => on_dead(effect),
                Effect::Assign(register, formula) => {
                    live = live & !(1 << register) | self.terms.registers(formula);
                }
            }
        }
        live
    }

    /// Runs the instructions of point `at`.
    pub fn step(&mut self, facts: &mut Facts, at: usize) {
        for effect in &self.effects[self.points[at].effects.clone()] {
            match *effect {
                Effect::Clobber(registers) => facts.forget(&mut self.terms, registers),
                Effect::Assign(register, formula) => {
                    facts.assign(&mut self.terms, register, formula)
                }
            }
        }
    }

    /// Follows one edge of point `at`. Returns whether a wave can.
    pub fn follow(&mut self, facts: &mut Facts, at: usize, is_taken: bool) -> bool {
        let condition = self.points[at].condition;
        condition.is_none_or(|condition| facts.assume(&mut self.terms, condition, is_taken))
    }

    /// Drops what decides no branch from point `at` on, so that more paths compare equal.
    pub fn enter(&mut self, facts: &mut Facts, at: usize) {
        facts.forget(&mut self.terms, !self.points[at].live);
    }

    /// See [`Facts::join`].
    pub fn join(&mut self, ours: &Facts, theirs: &Facts, widens: bool) -> Facts {
        ours.join(&mut self.terms, theirs, widens)
    }
}
