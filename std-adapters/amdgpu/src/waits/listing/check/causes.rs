//! From a function's findings to its missing waits, each with its cause.

use std::sync::Arc;

use hashbrown::{HashMap, HashSet};

use super::{Checker, Finding};
use crate::waits::{Hazard, Line, Missing, listing::graph::Terminator};

impl Checker<'_, '_> {
    /// One for each use, operation and counter, however often its lines are expanded. Causes are
    /// numbered from `first_cause`, below it plus the number of the missing waits.
    pub(super) fn into_missing(mut self, kernel: Arc<str>, first_cause: usize) -> Vec<Missing> {
        self.findings.sort_by_key(|it| (it.operation, it.user, it.counter, it.hazard));
        let causes = self.causes();
        let (mut missing, mut positions) = (Vec::<Missing>::new(), HashMap::new());
        let (mut locations, mut numbers) = (HashMap::new(), HashMap::new());
        let mut location_of =
            |line: &Line| match self.describer.object.and_then(|object| object.origins) {
                None => line.number,
                Some(_) => {
                    let next = locations.len() as u32;
                    *locations.entry((line.location(), line.expanded_from.clone())).or_insert(next)
                }
            };
        for (finding, cause) in self.findings.iter().zip(causes) {
            let &Finding { hazard, registers, counter, count, is_certain, distance, .. } = finding;
            let [user, operation] =
                [finding.user, finding.operation].map(|at| self.describer.line(at as usize));
            let key = (location_of(&user), location_of(&operation), counter);
            let position = *positions.entry(key).or_insert(missing.len());
            match missing.get_mut(position) {
                Some(same) => {
                    same.count = same.count.min(count);
                    same.distance = same.distance.min(distance);
                    same.is_certain |= is_certain;
                }
                None => missing.push(Missing {
                    kernel: kernel.clone(),
                    processor: None,
                    hazard,
                    user,
                    operation,
                    registers,
                    counter,
                    count,
                    is_certain,
                    distance,
                    cause: *numbers.entry(cause).or_insert(first_cause + position),
                    target: self.graph.target,
                }),
            }
        }
        missing
    }

    /// The cause of each finding. Operations share one if they are issued together, with no wait on
    /// their counter, branch or early use between them, or if their nearest early use is the same.
    fn causes(&self) -> Vec<usize> {
        let mut sets = DisjointSets(Vec::from_iter(0..self.findings.len()));
        let users: HashSet<_> = self.findings.iter().map(|it| (it.user, it.counter)).collect();
        let (mut previous, mut by_nearest, mut first) = (HashMap::new(), HashMap::new(), 0);
        for uses in self.findings.chunk_by(|a, b| a.operation == b.operation) {
            let mut own = HashMap::<Hazard, usize>::new();
            for (at, finding) in (first..).zip(uses) {
                sets.merge(at, *own.entry(finding.hazard).or_insert(at));
                let Some(before) = previous.insert((finding.hazard, finding.counter), at) else {
                    continue;
                };
                let separates = |statement: u32| {
                    let point = self.graph.point_at(statement as usize).unwrap_or(0);
                    let point = &self.graph.points[point as usize];
                    users.contains(&(statement, finding.counter))
                        || (point.statement == statement
                            && (point.terminator != Terminator::Straight
                                || point.instruction.count(finding.counter).is_some()))
                };
                if !(self.findings[before].operation + 1..=finding.operation).any(separates) {
                    sets.merge(at, before);
                }
            }
            if let Some((at, nearest)) = (first..).zip(uses).min_by_key(|(_, it)| it.distance) {
                sets.merge(at, *by_nearest.entry((nearest.hazard, nearest.user)).or_insert(at));
            }
            first += uses.len();
        }
        (0..self.findings.len()).map(|at| sets.root(at)).collect()
    }
}

/// Each member's parent. A root is its own, and the least of its set.
struct DisjointSets(Vec<usize>);

impl DisjointSets {
    fn root(&mut self, mut member: usize) -> usize {
        while self.0[member] != member {
            self.0[member] = self.0[self.0[member]];
            member = self.0[member];
        }
        member
    }

    fn merge(&mut self, a: usize, b: usize) {
        let (a, b) = (self.root(a), self.root(b));
        self.0[a.max(b)] = a.min(b);
    }
}
