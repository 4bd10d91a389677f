//! Checks a trace's code for missing waits, as a listing.

use std::fmt::Write;

use super::code::Code;
use crate::waits::{
    Check, Error, Line, ListingReport,
    listing::{self, Notes, Request},
};

/// Follows every branch of the code. A line's number is the position of its row.
pub(super) fn as_listing(code: &Code, check: bool) -> Result<ListingReport, Error> {
    let mut text = String::new();
    for (position, row) in code.rows.iter().enumerate().skip(1) {
        // A row is on the line of its position, which leaves out the first: it names the kernel.
        let instruction = row.text.lines().next().unwrap_or_default();
        let next = code.rows.get(position + 1).and_then(|next| next.address);
        let size = next.zip(row.address).and_then(|(next, own)| next.checked_sub(own));
        let words = " 00000000"
            .repeat(size.filter(|size| (4..=20).contains(size)).unwrap_or(4) as usize / 4);
        let _cannot_fail = match row.address {
            _ if code.names_a_kernel(position as u32) => writeln!(text, "<kernel{position}>:"),
            Some(address) if !instruction.starts_with(';') => {
                writeln!(text, "{instruction} // {address:x}:{words}")
            }
            _ => writeln!(text, "{instruction}"),
        };
    }
    let request = Request { target: Some(code.target), check, ..Request::default() };
    listing::analyze(&text, request, &mut Notes::default())
}

/// The findings and their notes, by the trace's own lines.
pub(super) fn check(code: &Code) -> Result<(Check, Vec<String>), Error> {
    let report = as_listing(code, true)?;
    let mut check = report.check.unwrap_or_default();
    let describe = |line: &mut Line| *line = code.describe(line.number);
    for missing in &mut check.missing {
        missing.kernel = code.kernel(missing.user.number);
        describe(&mut missing.user);
        describe(&mut missing.operation);
    }
    check.retire_nothing.iter_mut().for_each(describe);
    Ok((check, report.notes))
}
