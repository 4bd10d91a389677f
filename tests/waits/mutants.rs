//! clang's output lacks no wait, and a wait that is deleted or weakened is reported.

use std::{collections::BTreeMap, env, fs, iter, path::Path};

use sigring::{
    waitcnt::{Counter, Instruction, Target},
    waits,
};

use crate::{
    check::{checked, missing},
    compiled::{CONTROL, compile},
    support::llvm,
};

const HAZARDS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/waits/hazards.cl");

/// Each function of a listing, without comments and directives.
fn functions(listing: &str) -> Vec<Vec<&str>> {
    let code = listing.lines().map(|line| line.split(';').next().unwrap().trim());
    let code: Vec<_> = code
        .filter(|line| !line.is_empty() && (!line.starts_with('.') || line.starts_with(".L")))
        .collect();
    let functions = code.split_inclusive(|line| line.starts_with(".Lfunc_end"));
    functions
        .filter(|lines| lines[lines.len() - 1].starts_with(".Lfunc_end"))
        .map(<[_]>::to_vec)
        .collect()
}

/// The wait deleted, and with each of its counts raised by one.
fn mutants(wait: &str) -> Vec<String> {
    let mut mutants = vec![String::new()];
    if let Some((start, digits)) = wait.split_once("0x") {
        let count = u32::from_str_radix(digits, 16).unwrap();
        let steps = if start.contains("cnt_dscnt") { &[1, 256][..] } else { &[1] };
        mutants.extend(steps.iter().map(|step| format!("{start}{}", count + step)));
    }
    mutants
        .extend(wait.match_indices(')').map(|(at, _)| format!("{}+1{}", &wait[..at], &wait[at..])));
    mutants
}

/// Why no register shows that the first of `code`, a wait, was needed for `retired`.
fn excuse(retired: &[Counter], code: &[&str], target: Target) -> Option<&'static str> {
    const ORDERED: [&str; 8] =
        ["barrier", "_inv", "_wb", "atomic", "_store", "_load", "ds_", "pc_"];
    let wait = Instruction::decode(code[0], target).unwrap();
    let is_nearly_full = |counter: &Counter| {
        wait.count(*counter).map(|count| count + 1) == target.largest_count(*counter)
    };
    let mut following = code.iter().filter(|line| !line.starts_with("s_wait")).take(4);
    if retired.is_empty() {
        Some("retires nothing")
    } else if retired.iter().all(|counter| *counter == Counter::X) {
        Some("holds sources")
    } else if retired.iter().all(is_nearly_full) {
        Some("the counter is full")
    } else {
        following
            .any(|line| ORDERED.iter().any(|part| line.contains(part)))
            .then_some("orders memory")
    }
}

#[test]
fn compiled_code_has_no_finding() {
    let Some(clang) = llvm("clang") else { return };
    let folder = tempfile::tempdir().unwrap();
    let listing = folder.path().join("k.s");
    let targets = [
        "gfx906", "gfx90a", "gfx942", "gfx950", "gfx1010", "gfx1030", "gfx1100", "gfx1151",
        "gfx1201", "gfx1250",
    ];
    let levels = ["-O0", "-O1", "-O2", "-O3", "-Os", "-Oz"];
    // Two levels for each target put every level on three targets or more.
    let each = if env::var_os("SIGRING_EVERY_LEVEL").is_some() { levels.len() } else { 2 };
    let targets = targets.iter().flat_map(|target| iter::repeat_n(target, each));
    for (target, level) in targets.zip(levels.iter().cycle()) {
        for source in [HAZARDS, CONTROL] {
            compile(&clang, Path::new(source), target, &format!("{level} -S"), &listing);
            let report = checked(&fs::read_to_string(&listing).unwrap(), target);
            assert_eq!(missing(&report), [], "{source} {target} {level}");
            assert!(report.notes.iter().all(|note| note.contains("indexes")), "{:?}", report.notes);
        }
    }
}

#[test]
fn nine_in_ten_mutants_are_reported_and_the_rest_are_explained() {
    let Some(clang) = llvm("clang") else { return };
    let folder = tempfile::tempdir().unwrap();
    let listing = folder.path().join("k.s");
    for name in ["gfx942", "gfx1100", "gfx1201", "gfx1250"] {
        let target = waits::parse_target(name).unwrap();
        let mut outcomes = BTreeMap::<_, usize>::new();
        compile(&clang, Path::new(HAZARDS), name, "-O2 -S", &listing);
        let text = fs::read_to_string(&listing).unwrap();
        for lines in functions(&text) {
            let original = checked(&lines.join("\n"), name);
            for wait in original.functions.iter().flat_map(|function| &function.waits) {
                let (before, after) = lines.split_at(wait.line.number as usize - 1);
                for mutant in mutants(after[0]) {
                    let report =
                        checked(&[before, &[&mutant], &after[1..]].concat().join("\n"), name);
                    let [old, new] =
                        [after[0], &mutant].map(|line| Instruction::decode(line, target).unwrap());
                    let counters = wait.waits_for.iter().map(|op| op.counter);
                    let weakened =
                        Vec::from_iter(counters.filter(|c| old.count(*c) != new.count(*c)));
                    let outcome = match missing(&report) {
                        [] => excuse(&weakened, after, target),
                        _ => Some("reported"),
                    };
                    let outcome =
                        outcome.unwrap_or_else(|| panic!("{name}: `{mutant}` in {after:?}"));
                    *outcomes.entry(outcome).or_default() += 1;
                }
            }
        }
        let all: usize = outcomes.values().sum();
        assert!(all > 300 && outcomes["reported"] * 10 >= all * 9, "{name}: {outcomes:?}");
    }
}
