//! Where one function ends and the next begins.

use std::ops::Range;

use hashbrown::HashSet;

use super::{
    branches::Flow,
    scan::{Label, Scan},
};

pub(super) struct Span<'a> {
    pub name: &'a str,
    pub statements: Range<usize>,
}

/// A declared symbol always starts a function. Another symbol does unless a branch names it or
/// passes over it, or, outside a disassembly, the code before it runs into it.
pub(super) fn split<'a>(scan: &Scan<'a>, flows: &[Flow], notes: &mut Vec<String>) -> Vec<Span<'a>> {
    let named: HashSet<_> = flows.iter().filter_map(|flow| flow.jump?.label).collect();
    let passed_over = passed_over(flows);
    let is_declared = |label: &Label| scan.declared.contains(label.name);
    let may_start = |label: &Label| match label.statement {
        _ if label.is_local() => false,
        0 => true,
        at if named.contains(label.name) || passed_over[at] => false,
        at => label.is_disassembled || !flows[at - 1].falls_through,
    };

    let mut spans = vec![Span { name: "", statements: 0..flows.len() }];
    for labels in scan.labels.chunk_by(|a, b| a.statement == b.statement) {
        let at = labels[0].statement;
        if at == flows.len() {
            break;
        }
        let declared = labels.iter().rfind(|label| is_declared(label));
        let Some(label) = declared.or_else(|| labels.iter().find(|label| may_start(label))) else {
            continue;
        };
        let previous =
            spans.pop().map(|span| Span { statements: span.statements.start..at, ..span });
        if let Some(previous) = previous.filter(|span| !span.statements.is_empty()) {
            if declared.is_none() && runs_past_its_end(scan, flows, &previous) {
                let (line, name) = (scan.statements[at].line, label.name);
                notes.push(format!(
                    "line {line}: `{name:.80}` is taken as a new function, though code runs into it"
                ));
            }
            spans.push(previous);
        }
        spans.push(Span { name: label.name, statements: at..flows.len() });
    }
    spans
}

/// For each statement, whether a short branch passes over the gap before it.
fn passed_over(flows: &[Flow]) -> Vec<bool> {
    let mut change = vec![0_i32; flows.len() + 2];
    for (from, flow) in flows.iter().enumerate() {
        if let Some(jump) = flow.jump.filter(|jump| !jump.is_long) {
            let gaps = if jump.to > from { from + 1..jump.to } else { jump.to + 1..from + 1 };
            change[gaps.start] += 1;
            change[gaps.end] -= 1;
        }
    }
    let mut open = 0;
    let is_open = |change| {
        open += change;
        open > 0
    };
    change.into_iter().map(is_open).collect()
}

fn runs_past_its_end(scan: &Scan, flows: &[Flow], span: &Span) -> bool {
    let is_padding = |at: &usize| scan.statements[*at].text.starts_with("s_nop");
    span.statements.clone().rfind(|at| !is_padding(at)).is_some_and(|at| flows[at].falls_through)
}
