//! Any text as a listing. A wait lists only operations of the report, CRLF changes nothing, and
//! the check changes no wait and suggests only waits that the target has.
#![no_main]

use libfuzzer_sys::fuzz_target;
use sigring::{
    waitcnt::{Instruction, Target},
    waits::{Options, analyze_listing_text, analyze_text},
};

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
    let mut options = Options::default();
    (options.check, options.target) = (true, target.map(|target| target.name().into()));
    let Ok(checked) = analyze_text(text, &options) else { return };
    assert!(
        checked.functions.iter().map(|f| &f.waits).eq(report.functions.iter().map(|f| &f.waits))
    );
    for (missing, target) in checked.check.unwrap().missing.iter().zip(target.iter().cycle()) {
        let wait = Instruction::decode(&missing.wait(), *target).unwrap();
        assert_eq!(wait.count(missing.counter), Some(missing.count));
    }
}

fuzz_target!(|text: &str| {
    for target in [None, Some(Target::Gfx9), Some(Target::Gfx1250)] {
        check(text, target);
    }
});
