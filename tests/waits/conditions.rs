//! Paths that no wave can take are pruned, and no others.

use std::collections::HashSet;

use proptest::prelude::*;

use crate::{
    check::{checked, missing},
    support,
};

/// Whether there is a finding when `skip_load` decides on a load and `skip_wait` on its wait.
/// Each ends in a branch with no label.
fn is_reported(skip_load: &str, skip_wait: &str) -> bool {
    let code = format!(
        "{skip_load} a|global_load_dword v2, v0, s[0:1]|a: {skip_wait} b|s_waitcnt vmcnt(0)|b: v_mov_b32 v2, 0"
    );
    !missing(&checked(&code.replace('|', "\n"), "gfx942")).is_empty()
}

#[test]
fn a_condition_that_is_tested_twice_has_one_answer() {
    let zero = "s_cmp_eq_u32 s10, 0|s_cbranch_scc1";
    for twice in [
        zero,
        "s_cbranch_scc0",
        "s_cbranch_vccz",
        "s_cbranch_execnz",
        "s_cmp_lt_i32 s10, s11|s_cbranch_scc1",
        "s_cmp_eq_u64 s[10:11], 0|s_cbranch_scc1",
        "s_bitcmp1_b32 s10, 3|s_cbranch_scc1",
        "s_and_b32 s8, s10, 0x3fff|s_cmp_eq_u32 s8, 1|s_cbranch_scc1",
    ] {
        assert!(!is_reported(twice, twice), "{twice}");
    }
    for same in [
        "s_cmpk_lg_u32 s10, 0|s_cbranch_scc0",
        "s_cmp_gt_u32 1, s10|s_cbranch_scc1",
        "s_mov_b32 s8, s10|s_mov_b32 s10, 0|s_cmp_eq_u32 s8, 0|s_cbranch_scc1",
        "s_sub_u32 s10, s10, 1|s_cmp_eq_i32 s10, -1|s_cbranch_scc1",
    ] {
        assert!(!is_reported(zero, same), "{same}");
    }
}

#[test]
fn whatever_may_change_a_condition_ends_it() {
    let zero = "s_cmp_eq_u32 s10, 0|s_cbranch_scc1";
    for change in [
        "s_sub_u32 s10, s10, 1",
        "s_mov_b64 s[5+5:11], 0",
        "v_readfirstlane_b32 s10, v0",
        "v_add_co_u32 v0, s[10:11], v0, v1",
        "s_load_dwordx4 s[8:11], s[0:1], 0|s_waitcnt lgkmcnt(0)",
        "s_movreld_b32 s0, 0",
        "s_swappc_b64 s[4:5], s[6:7]",
        ".long 0xffffffff",
    ] {
        assert!(is_reported(zero, &format!("{change}|{zero}")), "{change}");
    }
    for (branch, change) in [
        ("s_cbranch_scc1", "s_add_u32 s0, s0, 1"),
        ("s_cbranch_vccz", "v_cmp_eq_u32 v0, v1"),
        ("s_cbranch_vccz", "s_mov_b32 vcc_hi, 0"),
        ("s_cbranch_execz", "s_or_saveexec_b64 s[4:5], -1"),
        ("s_cbranch_execz", "v_cmpx_eq_u32 v0, v1"),
    ] {
        assert!(is_reported(branch, &format!("{change}|{branch}")), "{change}");
    }
}

#[test]
fn dead_code_is_checked_on_its_own() {
    let code = "global_load_dword v1, v0, off|s_cmp_eq_u32 0, 0|s_cbranch_scc1 a|\
                global_load_dword v2, v0, off|s_cbranch_execz a|v_add_u32 v3, v1, v2|a: v_mov_b32 v2, 0";
    let report = checked(&code.replace('|', "\n"), "gfx942");
    let found = missing(&report).iter().map(|m| (m.user.number, m.operation.number));
    assert_eq!(Vec::from_iter(found), [(6, 4)]);
}

#[test]
fn dead_code_is_checked_at_any_depth() {
    for depth in 1..9 {
        let code = "s_cmp_eq_u32 0, 0|s_cbranch_scc1 a|".repeat(depth)
            + "global_load_dword v1, v0, off|s_cbranch_execz a|v_mov_b32 v2, v1|a: s_endpgm";
        assert_eq!(missing(&checked(&code.replace('|', "\n"), "gfx942")).len(), 1, "{depth}");
    }
}

const VALUES: [u32; 5] = [0, 1, 2, 0x8000_0000, u32::MAX];

/// Runs `code` from these values of s0 and s1, for the lines of each early use and its load.
fn run(code: &[(String, usize)], mut sgprs: [u32; 2], found: &mut HashSet<(u32, u32)>) {
    let (mut at, mut scc, mut pending) = (0, false, Vec::new());
    for _ in 0..100 {
        let Some((text, to)) = code.get(at) else { return };
        at += 1;
        let words = Vec::from_iter(text.split([' ', ',']).filter(|word| !word.is_empty()));
        let value = |index: usize| match words[index].strip_prefix('s') {
            Some(number) => sgprs[number.parse::<usize>().unwrap()],
            None => words[index].parse::<i32>().unwrap().cast_unsigned(),
        };
        let (result, flag) = match Vec::from_iter(words[0].split('_'))[1..] {
            ["cbranch", test] => {
                at = if scc == (test == "scc1") { to % code.len() } else { at };
                continue;
            }
            ["cmp", relation, kind] => {
                let bias = if kind == "i32" { 1 << 31 } else { 0 };
                let order = (value(1) ^ bias).cmp(&(value(2) ^ bias));
                let holds = [
                    order.is_eq(),
                    order.is_ne(),
                    order.is_lt(),
                    order.is_ge(),
                    order.is_gt(),
                    order.is_le(),
                ];
                scc = holds["eq lg lt ge gt le".find(relation).unwrap() / 3];
                continue;
            }
            ["mov", _] if words[0] == "s_mov_b32" => (value(2), scc),
            ["cselect", _] => (value(if scc { 2 } else { 3 }), scc),
            ["add", _] => value(2).overflowing_add(value(3)),
            ["sub", _] => value(2).overflowing_sub(value(3)),
            ["and", _] => (value(2) & value(3), value(2) & value(3) != 0),
            ["lshr", _] => (value(2).wrapping_shr(value(3)), value(2).wrapping_shr(value(3)) != 0),
            _ => {
                match words[0] {
                    "s_waitcnt" => pending.clear(),
                    "v_mov_b32" => {
                        found.extend(pending.iter().rev().take(8).map(|load| (at as u32, *load)))
                    }
                    _ => pending.push(at as u32),
                }
                continue;
            }
        };
        (sgprs[usize::from(words[1] == "s1")], scc) = (result, flag);
    }
}

fn code() -> impl Strategy<Value = Vec<(String, usize)>> {
    let line = "global_load_dword v1, v0, off|v_mov_b32 v2, v1|s_waitcnt 0|s_cbranch_scc0|s_cbranch_scc1|s_cbranch_scc[01]|\
                s_cmp_(eq|lg|lt|ge|gt|le)_[ui]32 s[01], (s[01]|[012]|-1)|s_cmp_(eq|lg)_u32 (s[01]|[01]), s[01]|\
                s_mov_b32 s[01], (s[01]|[012])|s_(add_u|sub_u|and_b|lshr_b|cselect_b)32 s[01], (s[01]|1), (s[01]|[012]|-1)";
    prop::collection::vec((line, 0..100_usize), 8..32)
}

proptest! {
    #![proptest_config(support::seeded(300))]

    #[test]
    fn every_early_use_of_a_real_run_is_reported(code in code()) {
        let line = |(at, (text, to)): (usize, &(String, usize))| match text.contains("branch") {
            true => format!(".L{at}: {text} .L{}\n", to % code.len()),
            false => format!(".L{at}: {text}\n"),
        };
        let report = checked(&String::from_iter(code.iter().enumerate().map(line)), "gfx942");
        let reported: HashSet<_> = missing(&report).iter().map(|m| (m.user.number, m.operation.number)).collect();
        let mut executed = HashSet::new();
        VALUES.iter().for_each(|a| VALUES.iter().for_each(|b| run(&code, [*a, *b], &mut executed)));
        prop_assert!(executed.is_subset(&reported), "{executed:?} {reported:?}");
    }
}
