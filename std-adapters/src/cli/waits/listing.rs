//! Prints each wait of a listing above the operations that it waits for.

use std::io::{self, Write};

use sigring::waits::{Line, ListingReport, Wait};

use super::{counted, instruction, short_source, without_folders};
use crate::terminal::plain;

pub fn print(out: &mut impl Write, report: &ListingReport) -> io::Result<()> {
    for (index, function) in report.functions.iter().enumerate() {
        let gap = if index == 0 { "" } else { "\n" };
        let name = if function.name.is_empty() { "(unnamed)" } else { &function.name };
        let waits = counted(function.waits.len() as u64, "wait");
        let target = function.processor.unwrap_or(function.target.name());
        let caveat = if function.is_complete { "" } else { ", incomplete" };
        writeln!(out, "{gap}{} ({target}): {waits}{caveat}", plain(name))?;
        for wait in &function.waits {
            print_wait(out, wait, report)?;
        }
    }
    Ok(())
}

fn print_wait(out: &mut impl Write, wait: &Wait, report: &ListingReport) -> io::Result<()> {
    writeln!(out, "{:>6}  {}", position(&wait.line), with_remarks(&wait.line, None))?;
    if wait.waits_for.is_empty() {
        writeln!(out, "{:10}nothing", "")?;
    }
    for dependency in &wait.waits_for {
        let Some(operation) = report.operation_of(dependency) else { continue };
        let is_later = operation.number > wait.line.number && operation.file == wait.line.file;
        let remark = is_later.then_some("by a branch back");
        let text = with_remarks(operation, remark);
        writeln!(out, "{:10}{:<9} {:>6}  {text}", "", dependency.counter, position(operation))?;
    }
    Ok(())
}

/// A line's number, after its file if that is an included one, or its address.
pub fn position(line: &Line) -> String {
    match (line.address, &line.file) {
        (Some(address), _) => format!("{address:#x}"),
        (None, Some(file)) => plain(&format!("{}:{}", without_folders(file), line.number)),
        (None, None) => line.number.to_string(),
    }
}

fn with_remarks(line: &Line, remark: Option<&str>) -> String {
    let source = Some(short_source(line)).filter(|source| !source.is_empty());
    let body = line
        .expanded_from
        .as_deref()
        .map(|body| format!("in a macro, at {}", without_folders(body)));
    let remarks: Vec<_> = source.into_iter().chain(body.as_deref()).chain(remark).collect();
    let separator = if remarks.is_empty() { "" } else { "  ; " };
    plain(&format!("{}{separator}{}", instruction(line), remarks.join(", ")))
}
