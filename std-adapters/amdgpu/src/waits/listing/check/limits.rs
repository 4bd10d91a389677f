//! What the check does not model, in words.

use crate::{
    waitcnt::{Counter, Target},
    waits::listing::{Notes, graph::Graph, lexer, scan::Scan},
};

const SOURCES_UNTIL_XCNT: &str = "on gfx1250 a memory operation holds its sources until xcnt falls; \
    that is not checked across a branch, or for a carry or a second result";
const SOURCES_UNTIL_EXPCNT: &str = "exports and GDS operations hold their source registers until \
    expcnt falls; overwriting them early is not checked";
const WRITES_TO_LDS: &str = "a load straight into LDS writes no register; it is checked only at \
    barriers, and not against the addresses that are read";
const EXPERT_MODE: &str =
    "in expert scheduling mode sources need `s_wait_alu`; those waits are not checked";

/// Adds what a function has that is not modelled.
pub(super) fn declare(
    scan: &Scan,
    graph: &Graph,
    not_modelled: &mut Vec<String>,
    notes: &mut Notes,
) {
    let mut decline = |what: &str| {
        if !not_modelled.iter().any(|known| known == what) {
            not_modelled.push(what.into());
        }
    };
    for point in graph.points.iter().filter(|point| point.instruction.is_operation()) {
        let statement = &scan.statements[point.statement as usize];
        let raises = |counter| point.instruction.lanes().any(|lane| lane.counter() == counter);
        if raises(Counter::X) {
            decline(SOURCES_UNTIL_XCNT);
        }
        if raises(Counter::Exp) && (statement.starts_with("exp") || raises(Counter::Lgkm)) {
            decline(SOURCES_UNTIL_EXPCNT);
        }
        let is_direct = raises(Counter::Vm) && statement.text.contains("lds");
        if is_direct || raises(Counter::Async) || raises(Counter::Tensor) {
            decline(WRITES_TO_LDS);
        }
    }

    let statements = &scan.statements[graph.statements.clone()];
    let mut skips = None;
    for (at, statement) in graph.statements.clone().zip(statements) {
        if !statement.starts_with("s_set") {
            continue;
        }
        let operands = lexer::name(statement.text).1;
        if statement.starts_with("s_setvskip") {
            skips.get_or_insert(at);
        } else if matches!(graph.target, Target::Gfx12 | Target::Gfx1250)
            && (operands.contains("SCHED_MODE") || operands.starts_with("hwreg(26"))
        {
            decline(EXPERT_MODE);
        }
    }
    if let Some(at) = skips {
        notes.gap(at, "`s_setvskip` is not modelled: each vector instruction is taken to run");
    }
}
