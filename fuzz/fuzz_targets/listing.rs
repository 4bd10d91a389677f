//! Any text as a listing. A wait lists only operations of the report, CRLF changes nothing, and
//! the check changes no wait and suggests only waits that the target has. Its findings
//! are ranked, and their own baseline accepts them all.
#![no_main]

use std::path::Path;

use libfuzzer_sys::fuzz_target;
use sigring::{
    waitcnt::{Instruction, Target},
    waits::{Baseline, Options, analyze_text},
};

fn check(text: &str, target: Option<Target>) {
    let mut options = Options::default();
    options.target = target.map(|target| target.name().into());
    let report = match analyze_text(text, &options) {
        Ok(report) => report,
        Err(error) => return assert!(!error.to_string().is_empty()),
    };
    for wait in report.functions.iter().flat_map(|function| &function.waits) {
        assert!((1..=text.lines().count()).contains(&(wait.line.number as usize)));
        assert!(wait.waits_for.is_sorted());
        assert!(wait.waits_for.iter().all(|it| report.operation_of(it).unwrap().number == it.line));
    }
    if !text.contains('\r') {
        assert_eq!(analyze_text(&text.replace('\n', "\r\n"), &options).unwrap(), report);
    }
    options.check = true;
    let Ok(mut checked) = analyze_text(text, &options) else { return };
    assert!(
        checked.functions.iter().map(|f| &f.waits).eq(report.functions.iter().map(|f| &f.waits))
    );
    let found = checked.check.as_ref().unwrap();
    assert!(found.causes().is_sorted_by_key(|cause| (!cause[0].is_certain, cause[0].distance)));
    for (missing, target) in found.missing.iter().zip(target.iter().cycle()) {
        let wait = Instruction::decode(&missing.wait(), *target).unwrap();
        assert_eq!(wait.count(missing.counter), Some(missing.count));
    }
    let (path, mut baseline) = (Path::new("k.s"), Baseline::new(Path::new("")));
    baseline.add(path, found);
    baseline.suppress(path, &mut checked);
    assert!(baseline.is_empty() && checked.check.unwrap().missing.is_empty());
}

fuzz_target!(|text: &str| {
    for target in [None, Some(Target::Gfx9), Some(Target::Gfx1250)] {
        check(text, target);
    }
});
