//! Under LLVM's convention a function starts with its caller's loads pending.

use super::{Checker, Finding};
use crate::{
    waitcnt::{Counter, Target},
    waits::{Error, Hazard, listing::graph::Terminator},
};

/// What a function waits for before it touches a register.
fn inherited(target: Target) -> &'static [Counter] {
    use Counter::*;
    match target {
        Target::Gfx12 => &[Load, Ds, Km, Sample, Bvh, Exp],
        Target::Gfx1250 => &[Load, Ds, Km],
        _ => &[Vm, Lgkm, Exp],
    }
}

impl Checker<'_, '_> {
    pub(super) fn check_entry(&mut self) -> Result<(), Error> {
        let graph = self.graph;
        let mut open = inherited(graph.target).to_vec();
        for point in &graph.points[..graph.own] {
            for at in point.first..=point.statement {
                let Some(operands) = self.operands(at)? else { return Ok(()) };
                let late = operands.late_write().map(|write| write.registers());
                let registers = operands.uses().flatten().next().or(late);
                if registers.is_some() {
                    self.findings.extend(open.into_iter().map(|counter| Finding {
                        hazard: Hazard::Entry,
                        user: at,
                        operation: graph.statements.start as u32,
                        registers,
                        counter,
                        count: 0,
                        is_certain: false,
                        distance: at + 1 - graph.statements.start as u32,
                    }));
                    return Ok(());
                }
            }
            open.retain(|counter| point.instruction.count(*counter) != Some(0));
            if open.is_empty() || point.terminator != Terminator::Straight {
                break;
            }
        }
        Ok(())
    }
}

/// Whether a function that returns has to wait for this operation, though it writes no register.
pub(super) fn must_finish(text: &str) -> bool {
    let mnemonic = text.split_ascii_whitespace().next().unwrap_or_default();
    ["_store", "_write", "_atomic", "ds_"].iter().any(|part| mnemonic.contains(part))
}
