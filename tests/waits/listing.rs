//! Control flow, functions and faults in listings.

use std::{
    collections::{BTreeSet, HashSet},
    path::Path,
};

use proptest::prelude::*;
use sigring::waitcnt::{Counter, Instruction, Target, Tracker};

use crate::analyze;

const LOAD: &str = "global_load_dword v1, v0, s[0:1]";
const WAIT: &str = "s_waitcnt vmcnt(0)";

fn waits_for(text: &str) -> Vec<Vec<u32>> {
    let report = analyze(text, Some(Target::Gfx9)).unwrap();
    report.functions.iter().flat_map(|f| &f.waits).map(|wait| wait.operation_lines()).collect()
}

#[test]
fn the_example_lists_the_iteration_before_however_it_is_saved() {
    let example = Path::new(env!("CARGO_MANIFEST_DIR")).join("../examples/prefetch.s");
    let expected = crate::json_of(&example);
    assert_eq!(expected["waits"][1]["waits_for"], serde_json::json!([10, 16]));
    let text =
        format!("\u{feff}{}", std::fs::read_to_string(example).unwrap().replace('\n', "\r\n"));
    let file = tempfile::NamedTempFile::new().unwrap();
    for bytes in [
        text.clone().into(),
        text.replace('\n', "").into(),
        Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes)),
    ] {
        std::fs::write(&file, bytes).unwrap();
        assert_eq!(crate::json_of(file.path()), expected);
    }
}

#[test]
fn nothing_leaks_between_functions_or_out_of_comments() {
    assert_eq!(waits_for(&format!("f: {LOAD}\n.type g,@function\ng: {WAIT}")), [[0; 0]]);
    assert_eq!(waits_for(&format!("f: {LOAD}\nunused: {WAIT}")), [[1]]);
    assert_eq!(waits_for(&format!("/* {LOAD}\n{LOAD} */\n1: {WAIT}\n{LOAD}\ns_branch 1b")), [[4]]);
}

#[test]
fn a_thousand_branches_in_a_row() {
    let skips: String =
        (0..1000).map(|n| format!("s_cbranch_scc1 .L{n}\n{LOAD}\n.L{n}:\n")).collect();
    let found = waits_for(&format!("{skips}s_waitcnt vmcnt(40)\n{WAIT}"));
    assert_eq!((found[0].len(), found[1].len()), (960, 1000));
    let skips: String =
        (0..1000).map(|n| format!("s_cbranch_scc1 .L{n}\n{WAIT}\n.L{n}:\n")).collect();
    assert_eq!(waits_for(&format!("{LOAD}\n{skips}")), vec![[1]; 1000]);
}

#[test]
fn each_load_ends_in_every_later_exit() {
    for exits in [40, 300] {
        let loads = (0..1000).map(|n| format!("{LOAD}\ns_cbranch_scc1 .L{}\n", n % exits));
        let ends = (0..exits).map(|n| format!("s_endpgm\n.L{n}: {WAIT}\n"));
        for (exit, found) in
            waits_for(&String::from_iter(loads.chain(ends))).into_iter().enumerate()
        {
            let last = (0..1000).rfind(|n| n % exits == exit as u32).unwrap();
            assert_eq!(found, Vec::from_iter((0..=last).map(|n| 2 * n + 1)));
        }
    }
}

#[test]
fn preloading_hardware_enters_after_the_padding() {
    for padding in [".p2align 8", ".fill 61, 4, 0xbf800000", "s_nop 0"] {
        assert_eq!(
            waits_for(&format!("k: s_branch on\n{padding}\npreloaded: {LOAD}\non: {WAIT}")),
            [[3]]
        );
    }
    let code = format!(
        "s_branch 65 // 1000: BF820041\n{LOAD} // 1100: DC508000 01000000\n{WAIT} // 1108: BF8C0F70"
    );
    assert_eq!(waits_for(&code), [[2]]);
}

#[test]
fn what_is_not_understood_leaves_its_function_incomplete() {
    for line in [
        ".long 0xDC508000",
        "fetch v1",
        "global_fetch v1",
        "#ifdef FAST",
        "s_setpc_b64 s[4:5]",
        "s_swappc_b64 s[4:5], s[6:7]",
        "s_cbranch_scc1 3",
    ] {
        let text = format!("f: {LOAD}\n{line}\ns_endpgm\ng: {WAIT}\ns_endpgm\n.rodata\n.long 1");
        let report = analyze(&text, Some(Target::Gfx9)).unwrap();
        assert_eq!(
            Vec::from_iter(report.functions.iter().map(|f| f.is_complete)),
            [false, true],
            "{line}"
        );
        assert!(
            matches!(&report.notes[..], [note] if note.starts_with("line 2: ")),
            "{:?}",
            report.notes
        );
    }
}

#[test]
fn padding_and_headers_in_an_old_disassembly_are_not_code() {
    let text = format!(
        "0000000000000ffc <.text>:\ns_nop 0 // 0FFC: BF800000\n0000000000001000 <k>:\n.byte 0x1\n\
         {LOAD} // 1100: DC508000 01000000\ns_endpgm // 1108: BF810000\n\
         v_illegal // 110C: 00000000\n0000000000001110 <next>:\n{WAIT} // 1110: BF8C0F70"
    );
    let report = analyze(&text, Some(Target::Gfx9)).unwrap();
    assert_eq!(Vec::from_iter(report.functions.iter().map(|f| &*f.name)), ["k", "next"]);
    assert_eq!(report.notes, [""; 0]);
}

#[test]
fn faults_are_named() {
    for (text, expected) in [
        ("main:\n movl $1, %eax\n", "no AMDGPU code"),
        (WAIT, "--target"),
        (".amdgcn_target \"amdgcn-amd-amdhsa--gfx803\"\ns_endpgm", "unsupported target `gfx803`"),
        (".amdgcn_target \"gfx942\"\ns_waitcnt vmcnt(64)", "line 2: `vmcnt(64)`"),
        (".rept 2\ns_nop 0\n.endr", "line 1: `.rept`"),
    ] {
        let message = analyze(text, None).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
    let report = analyze("s_branch nowhere", Some(Target::Gfx9)).unwrap();
    assert_eq!(report.notes, ["line 1: cannot find where `s_branch nowhere` goes"]);
}

/// Runs a tracker along every path of up to 40 instructions. Paths that reach one line with the
/// same operations pending have the same future, so only the shortest of them goes on.
fn union_of_runs(code: &[(String, usize)], target: Target) -> BTreeSet<(u32, u32, Counter)> {
    let decoded: Vec<_> = code.iter().map(|c| Instruction::decode(&c.0, target).unwrap()).collect();
    let idle = Instruction::decode("s_wait_idle", Target::Gfx11).unwrap();
    let (mut found, mut seen) = (BTreeSet::new(), HashSet::new());
    let mut paths = std::collections::VecDeque::from([vec![0]]);
    while let Some(path) = paths.pop_front() {
        let mut tracker = Tracker::<64>::new();
        for &at in &path {
            let line = at as u32 + 1;
            tracker.step(&decoded[at], line, |op| _ = found.insert((line, op.id, op.counter)));
        }
        let (at, mut pending) = (path[path.len() - 1], Vec::new());
        tracker.step(&idle, 0, |op| pending.push((op.id, op.counter)));
        // No count below is above 2, so only the youngest few tell paths apart.
        let youngest: Vec<_> = pending
            .chunk_by(|a, b| a.1 == b.1)
            .map(|ops| {
                let (old, young) = ops.split_at(ops.len().saturating_sub(4));
                (BTreeSet::from_iter(old.iter().copied()), young.to_vec())
            })
            .collect();
        if path.len() < 40 && seen.insert((at, youngest)) {
            let (text, to) = &code[at];
            let jump = text.contains("branch").then_some(to % code.len());
            let following = (text != "s_branch" && at + 1 < code.len()).then_some(at + 1);
            paths.extend(
                jump.into_iter().chain(following).map(|next| [&path[..], &[next]].concat()),
            );
        }
    }
    found
}

proptest! {
    #![proptest_config(crate::support::seeded(400))]

    #[test]
    fn equals_the_union_of_tracker_runs(
        target in prop::sample::select(&[Target::Gfx9, Target::Gfx11][..]),
        code in prop::collection::vec((
            "global_load_b32|global_store_b32|ds_load_b32|s_load_b32|flat_load_b32|s_branch|\
             s_cbranch_scc1|s_cbranch_execz|s_waitcnt vmcnt\\([012]\\)|s_waitcnt lgkmcnt\\([012]\\)",
            0..100_usize,
        ), 2..11),
    ) {
        let lines = code.iter().enumerate().map(|(at, (text, to))| match text.contains("branch") {
            true => format!(".L{at}: {text} .L{}\n", to % code.len()),
            false => format!(".L{at}: {text}\n"),
        });
        let report = analyze(&String::from_iter(lines), Some(target)).unwrap();
        let mut reached = BTreeSet::from([0]);
        for _ in &code {
            for at in reached.clone().into_iter().filter(|at| *at < code.len()) {
                reached.extend(code[at].0.contains("branch").then_some(code[at].1 % code.len()));
                reached.extend((code[at].0 != "s_branch").then_some(at + 1));
            }
        }
        let waits = report.functions[0].waits.iter();
        let found: BTreeSet<_> = waits
            .filter(|wait| reached.contains(&(wait.line.number as usize - 1)))
            .flat_map(|wait| wait.waits_for.iter().map(|op| (wait.line.number, op.line, op.counter)))
            .collect();
        prop_assert_eq!(found, union_of_runs(&code, target));
    }
}
