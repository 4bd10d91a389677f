//! Prints each wait of a listing above the operations that it waits for.

use std::io::{self, Write};

use sigring::waits::{Line, ListingReport, Wait};

use super::{counted, instruction, short_source};
use crate::terminal::plain;

pub fn print(out: &mut impl Write, report: &ListingReport) -> io::Result<()> {
    for (index, function) in report.functions.iter().enumerate() {
        let gap = if index == 0 { "" } else { "\n" };
        let name = if function.name.is_empty() { "(unnamed)" } else { &function.name };
        let waits = counted(function.waits.len() as u64, "wait");
        writeln!(out, "{gap}{} ({}): {waits}", plain(name), function.target)?;
        for wait in &function.waits {
            print_wait(out, wait, report)?;
        }
    }
    Ok(())
}

fn print_wait(out: &mut impl Write, wait: &Wait, report: &ListingReport) -> io::Result<()> {
    writeln!(out, "{:>6}  {}", wait.line.number, with_remarks(&wait.line, None))?;
    if wait.waits_for.is_empty() {
        writeln!(out, "{:10}nothing", "")?;
    }
    for dependency in &wait.waits_for {
        let Some(operation) = report.operation(dependency.line) else { continue };
        let remark = (operation.number > wait.line.number).then_some("by a branch back");
        let text = with_remarks(operation, remark);
        writeln!(out, "{:10}{:<9} {:>6}  {text}", "", dependency.counter, operation.number)?;
    }
    Ok(())
}

fn with_remarks(line: &Line, remark: Option<&str>) -> String {
    let source = Some(short_source(line)).filter(|source| !source.is_empty());
    let remarks: Vec<_> = source.into_iter().chain(remark).collect();
    let separator = if remarks.is_empty() { "" } else { "  ; " };
    plain(&format!("{}{separator}{}", instruction(line), remarks.join(", ")))
}
