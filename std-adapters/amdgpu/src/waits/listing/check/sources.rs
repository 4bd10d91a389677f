//! On gfx1250 a memory operation may be replayed, so it holds its sources until xcnt falls.
//!
//! A change between vector and scalar memory releases them. Nothing is followed across a branch, so
//! this is one pass over straight code.

use std::collections::VecDeque;

use super::{Checker, Finding};
use crate::{
    waitcnt::{Counter, Instruction, Lane, Registers},
    waits::{Error, Hazard, listing::graph::Terminator},
};

/// xcnt is full with this many, so an older one has been translated.
const MAX_HELD: usize = 63;

struct Held {
    statement: u32,
    instruction: Instruction,
    lane: Lane,
    sources: Vec<Registers>,
}

impl Held {
    fn raises(&self, counter: Counter) -> bool {
        self.instruction.lanes().any(|lane| lane.counter() == counter)
    }
}

impl Checker<'_, '_> {
    pub(super) fn check_sources(&mut self) -> Result<(), Error> {
        // The youngest is first.
        let mut held = VecDeque::<Held>::new();
        for point in &self.graph.points[..self.graph.own] {
            let lane = point.instruction.lanes().find(|lane| lane.counter() == Counter::X);
            for at in point.first..=point.statement {
                let is_operation = lane.is_some() && at == point.statement;
                if held.is_empty() && !is_operation {
                    continue;
                }
                let Some(operands) = self.operands(at)? else { continue };
                if is_operation {
                    held.retain(|earlier| Some(earlier.lane) == lane);
                }
                let overwritten = operands.overwrites().filter_map(|written| {
                    held.iter().enumerate().find_map(|(age, earlier)| {
                        Some((
                            age,
                            earlier.sources.iter().find_map(|source| source.overlap(written))?,
                        ))
                    })
                });
                if let Some((age, registers)) = overwritten.min() {
                    let count = if held[age].lane.is_ordered() { age } else { 0 };
                    // Vector addresses are translated in order, so a later load cannot be too early.
                    if !(is_operation && held[age].lane.is_ordered()) {
                        self.findings.push(Finding {
                            hazard: Hazard::Source,
                            user: at,
                            operation: held[age].statement,
                            registers: Some(registers),
                            counter: Counter::X,
                            count: count as u8,
                            is_certain: false,
                            distance: at - held[age].statement,
                        });
                    } else {
                        held.truncate(count);
                    }
                }
                if let Some(lane) = lane.filter(|_| is_operation) {
                    let sources = operands
                        .uses()
                        .flatten()
                        .chain(lane.is_ordered().then_some(Registers::EXEC));
                    held.push_front(Held {
                        statement: at,
                        instruction: point.instruction,
                        lane,
                        sources: sources.collect(),
                    });
                    held.truncate(MAX_HELD);
                }
            }
            if point.terminator != Terminator::Straight {
                held.clear();
            } else if point.instruction.is_wait() {
                release(&mut held, &point.instruction);
            }
        }
        Ok(())
    }
}

/// An operation that has finished has been translated, and so have those before it.
fn release(held: &mut VecDeque<Held>, wait: &Instruction) {
    let is_ordered = held.front().is_some_and(|youngest| youngest.lane.is_ordered());
    for counter in [Counter::X, Counter::Load, Counter::Store, Counter::Km, Counter::Async] {
        let Some(count) = wait.count(counter).filter(|count| is_ordered || *count == 0) else {
            continue;
        };
        let is_all = counter == Counter::Load
            && is_ordered
            && !held.iter().any(|op| op.raises(Counter::Store));
        let mut counted = held.iter().enumerate().filter(|(_, op)| is_all || op.raises(counter));
        if let Some((finished, _)) = counted.nth(count.into()) {
            held.truncate(finished);
        }
    }
}
