//! Charges the PC samples at each wait to the operations that it waits for.
//!
//! Samples show no path, so what a wait waits for comes from the listing, over all paths.

use std::collections::BTreeMap;

use hashbrown::HashMap;

use super::{check, code::Code, totals::Totals};
use crate::{
    viewer::{self, RowSamples},
    waits::{Error, Samples, TraceReport},
};

/// The number of the stall reason `WAITCNT`.
const WAITCNT: usize = 3;

pub(super) fn analyze(code: &Code, mut notes: Vec<String>) -> Result<TraceReport, Error> {
    let (rows, is_stochastic) = viewer::samples(&code.rows).map_err(Error::Format)?;
    let total = rows.iter().map(|row| row.total()).sum();
    if total == 0 {
        return Err(Error::EmptyCapture("code.json holds no PC samples"));
    }
    let listing = check::as_listing(code, false)?;
    notes.extend(listing.notes);
    let waits = listing.functions.into_iter().flat_map(|function| function.waits);
    let mut waits: HashMap<_, _> = waits.map(|wait| (wait.line.number, wait.waits_for)).collect();

    let (mut totals, mut after_waits) = (Totals::default(), 0);
    for (row, samples) in (0..).zip(&rows) {
        let is_wait = |row: u32| code.instructions[row as usize].is_wait();
        if is_wait(row) {
            let waits_for = waits.remove(&row).unwrap_or_default().into_iter();
            let mut operations: Vec<_> = waits_for.map(|it| (it.counter, it.line)).collect();
            operations.sort_unstable();
            operations.dedup();
            // A wave may be at a wait for another reason, as when it has yet to fetch it.
            let stall = match is_stochastic {
                true => samples.by_reason.get(WAITCNT).copied().unwrap_or(0),
                false => samples.total(),
            };
            totals.charge(row, stall, &operations, |&operation| operation);
        } else if row > 0 && is_wait(row - 1) {
            after_waits += samples.total();
        }
    }
    if !is_stochastic && after_waits > 0 {
        notes.push(format!(
            "samples that are not charged, since they are on an instruction just after a wait: \
             {after_waits} of {total}. A host trap may land there once the wait is over"
        ));
    }
    let states = if is_stochastic { states(&rows) } else { BTreeMap::new() };
    Ok(totals.into_report(code, notes, Some(Samples { total, states })))
}

fn states(rows: &[&RowSamples]) -> BTreeMap<String, u64> {
    let mut states = BTreeMap::new();
    for row in rows {
        let reasons = row.by_reason.iter().enumerate().filter(|(_, count)| **count > 0);
        let reasons = reasons.map(|(number, &count)| (viewer::stall_reason(number), count));
        let others = [("issued".into(), row.issued), ("unknown".into(), row.unexplained)];
        for (state, count) in reasons.chain(others).filter(|&(_, count)| count > 0) {
            *states.entry(state).or_default() += count;
        }
    }
    states
}
