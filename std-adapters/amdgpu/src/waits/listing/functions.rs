//! Where one function ends and the next begins, and where a wave can enter one.

use std::ops::Range;

use hashbrown::HashSet;

use super::{
    Notes,
    flows::{Flows, Reach, Transfer},
    scan::{Label, Scan, Statement},
};

/// Hardware that preloads a kernel's arguments starts it this many bytes in.
const SECOND_ENTRY: u64 = 256;

pub(super) struct Span<'a> {
    pub name: &'a str,
    pub statements: Range<usize>,
}

/// A symbol that a branch passes over never starts a function. A declared one otherwise does, and
/// another unless something jumps to it or the code before it runs into it. A bare disassembly
/// declares nothing, so there code may also run into a function.
pub(super) fn split<'a>(scan: &Scan<'a>, flows: &Flows, notes: &mut Notes) -> Vec<Span<'a>> {
    let count = scan.statements.len();
    let (passed_over, run_into) = (passed_over(flows), run_into(scan, flows));
    let ahead =
        flows.jumps.iter().filter(|(from, it)| it.reach != Reach::Anywhere && it.to > *from);
    let ahead: HashSet<_> = ahead.map(|(_, jump)| jump.to).collect();
    let is_inside =
        |at| 0 < at && at < count && (run_into[at] || passed_over[at] || ahead.contains(&at));
    let is_from_tensile = scan.labels.iter().any(|label| {
        label.is_named_as_by_tensile() && (!label.is_disassembled || is_inside(label.statement))
    });
    let is_bare = scan.declared.is_empty() && !is_from_tensile;
    let (mut named, mut entered) = (HashSet::new(), HashSet::new());
    let taken = flows.taken.iter().map(|taken| (taken.statement, taken.jump));
    for (from, jump) in flows.jumps.iter().copied().chain(taken) {
        match (jump.label, jump.reach) {
            (Some(name), _) => _ = named.insert(name),
            (None, Reach::Short) if jump.to <= from => {}
            (None, Reach::Anywhere) if is_bare => {}
            (None, _) => _ = entered.insert(jump.to),
        }
    }
    let may_start = |label: &&Label| match label.statement {
        _ if label.is_local() && (is_from_tensile || !label.is_named_as_by_tensile()) => false,
        0 => true,
        at if named.contains(label.name) || entered.contains(&at) => false,
        at => (label.is_disassembled && is_bare) || !run_into[at],
    };

    let mut spans = vec![Span { name: "", statements: 0..count }];
    for labels in scan.labels.chunk_by(|a, b| a.statement == b.statement) {
        let at = labels[0].statement;
        if at == count || passed_over[at] {
            continue;
        }
        let declared = labels.iter().rfind(|label| scan.declared.contains(label.name));
        let Some(label) = declared.or_else(|| labels.iter().find(may_start)) else { continue };
        let previous =
            spans.pop().map(|span| Span { statements: span.statements.start..at, ..span });
        if let Some(previous) = previous.filter(|span| has_code(scan, span)) {
            if run_into[at] && !labels.iter().any(|label| label.name.starts_with(".Lfunc_end")) {
                let name = label.name;
                let note = format_args!(
                    "`{name:.80}` is taken as a new function, though code runs into it"
                );
                notes.gap(at, note);
            }
            spans.push(previous);
        }
        spans.push(Span { name: label.name, statements: at..count });
    }
    spans
}

/// A linker may start a section with padding.
fn has_code(scan: &Scan, span: &Span) -> bool {
    let is_padding = |s: &Statement| {
        span.name.is_empty() && s.word.is_some() && s.is_read() && s.may_be_padding()
    };
    !scan.statements[span.statements.clone()].iter().all(is_padding)
}

/// For each statement, whether a short branch passes over the gap before it.
fn passed_over(flows: &Flows) -> Vec<bool> {
    let mut change = vec![0_i32; flows.transfers.len() + 2];
    for &(from, jump) in flows.jumps.iter().filter(|(_, jump)| jump.reach == Reach::Short) {
        let gaps = if jump.to > from { from + 1..jump.to } else { jump.to + 1..from + 1 };
        change[gaps.start] += 1;
        change[gaps.end] -= 1;
    }
    let mut open = 0;
    let is_open = |change| {
        open += change;
        open > 0
    };
    change.into_iter().map(is_open).collect()
}

/// For each statement, whether the code before it, padding aside, goes on to it.
fn run_into(scan: &Scan, flows: &Flows) -> Vec<bool> {
    let mut goes_on = true;
    let step = |(at, statement): (usize, &Statement)| {
        let before = goes_on;
        if !statement.may_be_padding() || flows.transfers[at] == Transfer::End {
            // A compiler ends a function with a trap, or with a call that does not come back.
            let may_not_return = statement.starts_with("s_trap")
                || (flows.transfers[at] == Transfer::Call && !scan.declared.is_empty());
            goes_on = flows.falls_through(at) && !(may_not_return && starts_declared(scan, at + 1));
        }
        before
    };
    scan.statements.iter().enumerate().map(step).collect()
}

/// Whether the first label at or after statement `at` is declared, with only padding before it.
fn starts_declared(scan: &Scan, at: usize) -> bool {
    let label = scan.labels.get(scan.labels.partition_point(|label| label.statement < at));
    label.is_some_and(|label| {
        scan.declared.contains(label.name)
            && scan.statements[at..label.statement].iter().all(|s| s.may_be_padding())
    })
}

/// Where hardware that preloads arguments would start: after a short prologue and its padding.
pub(super) fn second_entry(scan: &Scan, flows: &Flows, function: &Range<usize>) -> Option<usize> {
    let statements = &scan.statements;
    let nearby = || function.clone().take(SECOND_ENTRY as usize / 4 + 1);
    let prologue_end = nearby().find(|at| !flows.falls_through(*at))? + 1;
    let is_padding = |at: &usize| statements[*at].may_be_padding();
    let mut candidates = nearby().skip(prologue_end - function.start);
    match statements[function.start].extent {
        Some((start, _)) => {
            let is_there = |at: &usize| {
                statements[*at].extent.map(|extent| extent.0) == start.checked_add(SECOND_ENTRY)
            };
            let is_after_padding = |at: &usize| is_padding(&(at - 1)) || *at == prologue_end;
            candidates.find(is_there).filter(is_after_padding)
        }
        None => candidates
            .find(|at| !is_padding(at))
            .filter(|at| *at > prologue_end || scan.padded.binary_search(at).is_ok()),
    }
}
