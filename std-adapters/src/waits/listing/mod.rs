//! Waits in an assembly listing: text → statements → branches → functions → dependencies.

mod branches;
mod functions;
mod graph;
mod lexer;
mod scan;
mod sets;
mod solve;

use std::path::Path;

use self::{graph::Graph, scan::Scan};
use super::{
    Dependency, Error, Function, ListingReport, Wait, error::within_limit, file, parse_target,
    report::unknown_count_note,
};
use crate::waitcnt::Target;

const MAX_DEPENDENCIES: usize = 20_000_000;

/// Analyses the listing in a file. See [`analyze_listing_text`].
pub fn analyze_listing(path: &Path, target: Option<Target>) -> Result<ListingReport, Error> {
    let report = file::read_text(path).and_then(|text| analyze_listing_text(&text, target));
    report.map_err(|error| error.within(path))
}

/// Finds, for each wait in compiler output or `llvm-objdump -d` output, the operations that it
/// retires on some path through its function. `target` replaces the one that the text names.
pub fn analyze_listing_text(text: &str, target: Option<Target>) -> Result<ListingReport, Error> {
    file::check_size(text.len())?;
    let text = lexer::without_block_comments(text)?;
    let mut report = ListingReport::default();
    let scan = Scan::new(&text, &mut report.notes)?;
    let targets = choose_targets(&scan.targets, target, &mut report.notes)?;
    let flows = branches::resolve(&scan, &mut report.notes);
    let mut dependencies = 0;
    for span in functions::split(&scan, &flows, &mut report.notes) {
        let stated_before = scan.statements[span.statements.start].targets_before;
        let target = targets[stated_before.saturating_sub(1).min(targets.len() - 1)];
        let graph = Graph::new(&scan, &flows, span.statements, target)?;
        let mut waits_for = vec![Vec::new(); graph.points.len()];
        solve::solve(&graph, |operation, counter, waits| {
            dependencies += waits.len();
            let line = scan.statements[graph.points[operation].statement].line;
            for &wait in waits {
                if graph.points[operation].is_reached || !graph.points[wait as usize].is_reached {
                    waits_for[wait as usize].push(Dependency { line, counter });
                }
            }
            within_limit(dependencies, MAX_DEPENDENCIES, "pairs of a wait and an operation")
        })?;
        let waits = describe(&scan, &graph, waits_for, &mut report);
        report.functions.push(Function { name: span.name.into(), target, waits });
    }
    Ok(report)
}

/// The target of each part of the file; there is at least one.
fn choose_targets(
    stated: &[&str],
    given: Option<Target>,
    notes: &mut Vec<String>,
) -> Result<Vec<Target>, Error> {
    match given {
        Some(given) => {
            if let Some(other) = stated.iter().find(|name| Target::from_name(name) != Some(given)) {
                notes.push(format!("the listing is for {other:.80}, but is read as {given}"));
            }
            Ok(vec![given])
        }
        None if stated.is_empty() => Err(Error::NoTarget),
        None => stated.iter().map(|name| parse_target(name)).collect(),
    }
}

/// A function's waits. Its operations and notes go into `report`.
fn describe(
    scan: &Scan,
    graph: &Graph,
    waits_for: Vec<Vec<Dependency>>,
    report: &mut ListingReport,
) -> Vec<Wait> {
    let mut waits = Vec::new();
    let mut first_unreached = None;
    for (point, mut waits_for) in graph.points.iter().zip(waits_for) {
        if !point.instruction.is_operation() && !point.instruction.is_wait() {
            continue;
        }
        let line = scan.statements[point.statement].describe();
        if !point.is_reached {
            first_unreached.get_or_insert(line.number);
        }
        if point.instruction.has_unknown_count() {
            report.notes.push(unknown_count_note(&line));
        }
        if point.instruction.is_operation() {
            report.operations.push(line);
        } else {
            waits_for.sort_unstable();
            waits.push(Wait { line, waits_for });
        }
    }
    if let Some(line) = first_unreached {
        report.notes.push(format!(
            "line {line}: no known branch leads here, so this code is analysed on its own"
        ));
    }
    waits
}
