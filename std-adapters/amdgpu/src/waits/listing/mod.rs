//! Waits in an assembly listing: text → statements → branches → functions → dependencies.

mod addresses;
mod branches;
mod build;
mod calls;
mod check;
mod dependencies;
mod describe;
pub(super) mod directives;
mod flows;
mod functions;
mod gaps;
mod graph;
pub(super) mod lexer;
mod notes;
pub(super) mod origins;
mod reachability;
mod resync;
mod scan;
mod sets;
mod solve;
mod statement_index;

pub(super) use self::notes::Notes;
use self::{describe::Describer, flows::Flows, graph::Graph, origins::Origins, scan::Scan};
use super::{Check, Error, Function, ListingReport, file, kernel, parse_target};
use crate::waitcnt::Target;

/// What to do with a listing.
#[derive(Clone, Copy, Default)]
pub(super) struct Request<'a> {
    /// Replaces the one that the text names.
    pub target: Option<Target>,
    pub check: bool,
    pub kernel: Option<&'a str>,
    pub object: Option<&'a Object<'a>>,
}

/// What is known of the code object that a listing is the disassembly of.
pub(super) struct Object<'a> {
    pub functions: Vec<&'a str>,
    /// The lines that it was assembled from.
    pub origins: Option<&'a Origins>,
}

pub(super) fn analyze(
    text: &str,
    request: Request,
    notes: &mut Notes,
) -> Result<ListingReport, Error> {
    file::check_size(text.len())?;
    let text = lexer::without_block_comments(text)?;
    let mut scan = Scan::new(&text, request.target.is_some(), notes)?;
    scan.declared.extend(request.object.iter().flat_map(|object| &object.functions));
    let targets = choose_targets(&scan.targets, request.target, notes)?;
    let target_after =
        |stated: u32| targets[(stated as usize).saturating_sub(1).min(targets.len() - 1)];
    resync::mark_operand_words(&mut scan, target_after);
    let describer = Describer { scan: &scan, object: request.object };
    let flows = Flows::new(&scan);
    let mut spans = functions::split(&scan, &flows, notes);
    notes.functions = spans.iter().map(|span| span.name.into()).collect();
    if let Some(name) = request.kernel {
        kernel::pick(name, &mut spans, |span| vec![span.name])?;
    }

    let mut report =
        ListingReport { check: request.check.then(Check::default), ..Default::default() };
    let mut pairs = 0;
    for span in &spans {
        let target = target_after(scan.statements[span.statements.start].targets_before);
        let gaps_before = notes.gap_count();
        let graph = Graph::new(describer, &flows, span.statements.clone(), target, notes)?;
        let waits = dependencies::find(describer, &graph, &mut report.operations, &mut pairs)?;
        let function =
            Function { name: span.name.into(), target, processor: None, waits, is_complete: true };
        if let Some(found) = &mut report.check {
            if notes.gap_count() == gaps_before {
                found.retire_nothing.extend(check::waits_for_nothing(&graph, &function, describer));
            }
            check::find_missing(describer, &flows, &graph, span.name, found, notes)?;
        }
        report.functions.push(function);
    }
    let ranges: Vec<_> = spans.into_iter().map(|span| span.statements).collect();
    for (function, is_complete) in report.functions.iter_mut().zip(notes.keep_within(&ranges)) {
        function.is_complete = is_complete;
    }
    report.check.iter_mut().for_each(Check::rank);
    report.notes = notes.take(|at| describer.location(at));
    report.lines = scan.statements.last().map_or(0, |statement| statement.line);
    Ok(report)
}

/// The target of each part of the file; there is at least one.
fn choose_targets(
    stated: &[&str],
    given: Option<Target>,
    notes: &mut Notes,
) -> Result<Vec<Target>, Error> {
    match given {
        Some(given) => {
            if let Some(other) = stated.iter().find(|name| Target::from_name(name) != Some(given)) {
                notes.general(format!("the listing is for {other:.80}, but is read as {given}"));
            }
            Ok(vec![given])
        }
        None if stated.is_empty() => Err(Error::NoTarget),
        None => stated.iter().map(|name| parse_target(name)).collect(),
    }
}
