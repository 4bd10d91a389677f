//! Any text as a listing. A wait lists only operations of the report, and CRLF changes nothing.
#![no_main]

use libfuzzer_sys::fuzz_target;
use sigring::{waitcnt::Target, waits::analyze_listing_text};

fn check(text: &str, target: Option<Target>) {
    let report = match analyze_listing_text(text, target) {
        Ok(report) => report,
        Err(error) => return assert!(!error.to_string().is_empty()),
    };
    for wait in report.functions.iter().flat_map(|function| &function.waits) {
        assert!((1..=text.lines().count()).contains(&(wait.line.number as usize)));
        assert!(wait.waits_for.is_sorted());
        assert!(wait.operation_lines().iter().all(|&line| report.operation(line).is_some()));
    }
    if !text.contains('\r') {
        assert_eq!(analyze_listing_text(&text.replace('\n', "\r\n"), target).unwrap(), report);
    }
}

fuzz_target!(|text: &str| {
    for target in [None, Some(Target::Gfx9), Some(Target::Gfx1250)] {
        check(text, target);
    }
});
