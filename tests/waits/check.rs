//! Missing waits in code written by hand.

use std::collections::{BTreeMap, HashSet};

use proptest::prelude::*;
use sigring::{
    waitcnt::{Counter, Fate, Instruction, Operands, Target},
    waits::{self, ListingReport, Missing, Options},
};

use crate::support;

pub fn checked(text: &str, target: &str) -> ListingReport {
    let mut options = Options::default();
    (options.check, options.target) = (true, Some(target.into()));
    waits::analyze_text(text, &options).unwrap()
}

pub fn missing(report: &ListingReport) -> &[Missing] {
    &report.check.as_ref().unwrap().missing
}

/// `code` has `|` between its lines. A finding is `use<operation counter(count)`, and `!` if certain.
#[track_caller]
fn finds(target: &str, code: &str, expected: &str) {
    let code = code.replace('|', "\n").replace("LOAD", "global_load_dword v1, v0, s[0:1]");
    let report = checked(&code.replace("USE", "v_mov_b32 v9, v1"), target);
    let describe = |m: &Missing| {
        let mark = if m.is_certain { "!" } else { "" };
        format!("{}<{} {}({}){mark}", m.user.number, m.operation.number, m.counter, m.count)
    };
    let mut found = missing(&report).to_vec();
    found.sort_by_key(|m| (m.operation.number, m.user.number, m.counter));
    assert_eq!(Vec::from_iter(found.iter().map(describe)).join(", "), expected, "{code}");
}

#[test]
fn a_use_needs_the_count_of_the_younger_operations() {
    finds("gfx942", "LOAD|global_store_dword v0, v2, s[0:1]|USE", "3<1 vmcnt(1)!");
    finds("gfx1100", "LOAD|global_store_dword v0, v2, s[0:1]|USE", "3<1 vmcnt(0)!");
    finds(
        "gfx942",
        "s_load_dword s4, s[0:1], 0|ds_read_b32 v1, v0|s_waitcnt lgkmcnt(1)|s_mov_b32 s5, s4",
        "4<1 lgkmcnt(0)!",
    );
    finds("gfx942", "flat_load_dword v1, v[2:3]|s_waitcnt vmcnt(0)|USE", "3<1 lgkmcnt(0)!");
    finds("gfx942", "LOAD|s_cbranch_scc1 a|s_waitcnt vmcnt(0)|a: USE", "4<1 vmcnt(0)");
    finds("gfx942", "a: USE|LOAD|s_cbranch_scc1 a", "1<2 vmcnt(0)");
    finds("gfx942", "LOAD|LOAD|s_waitcnt vmcnt(0)|USE", "");
    finds("gfx1201", "LOAD|LOAD", "2<1 loadcnt(0)!");
}

#[test]
fn a_full_counter_retires_its_oldest_operation() {
    let writes = |count| "ds_write_b32 v0, v2|".repeat(count);
    finds("gfx942", &format!("ds_read_b32 v1, v0|{}USE", writes(14)), "16<1 lgkmcnt(14)!");
    finds("gfx942", &format!("ds_read_b32 v1, v0|{}USE", writes(15)), "");
    finds("gfx1030", &format!("ds_read_b32 v1, v0|{}USE", writes(15)), "17<1 lgkmcnt(15)!");
    // The operation that would overflow the counter waits, in whichever lane it is.
    let read = |count, rest| format!("ds_read_b32 v1, v0|{}{rest}", writes(count));
    finds("gfx942", &read(13, "ds_write_b32 v0, v1"), "15<1 lgkmcnt(13)!");
    finds("gfx942", &read(14, "ds_write_b32 v0, v1"), "");
    finds("gfx942", &read(14, "s_load_dword s4, s[0:1], 0|USE"), "");
    finds("gfx942", &read(14, "global_store_dword v0, v1, s[0:1]"), "16<1 lgkmcnt(14)!");
}

#[test]
fn a_built_in_wait_comes_before_its_operands() {
    let interpolate = "lds_param_load v1, attr0.x|v_interp_p10_f32 v2, v1, v0, v1 wait_exp:";
    finds("gfx1100", &format!("{interpolate}0"), "");
    finds("gfx1100", &format!("{interpolate}1"), "2<1 expcnt(0)!");
}

#[test]
fn a_barrier_writes_scc_late() {
    let (signal, select) = ("s_barrier_signal_isfirst -1", "s_cselect_b32 s0, 7, 9");
    finds("gfx1201", &format!("{signal}|s_barrier_wait 0xffff|{select}"), "");
    finds("gfx1201", &format!("{signal}|s_barrier_wait 2|{select}"), "3<1 kmcnt(0)!");
    finds("gfx1201", &format!("{signal}|s_cmp_eq_u32 s0, 0"), "2<1 kmcnt(0)!");
    finds("gfx1250", &format!("s_barrier_leave|s_barrier_wait -1|{select}"), "3<1 kmcnt(0)!");
}

#[test]
fn nothing_is_certain_across_what_is_not_understood() {
    for line in ["s_waitcnt_vmcnt s0, 0", ".long 0xffffffff", "my_macro", "s_setvskip s0, 0"] {
        finds("gfx1030", &format!("k: LOAD|{line}|USE"), "3<1 vmcnt(0)");
    }
    finds("gfx1030", "LOAD|v_movrels_b32 v2, v1", "2<1 vmcnt(0)");
    // The second line is the rest of the unknown instruction, and no load.
    let misread = ".long 0xd1ff0000 // 0: D1FF0000|s_load_dword s4, s[0:1], 0 // 4: C0020100 00000000|\
                   s_mov_b32 s5, s4 // C: BE850004";
    finds("gfx942", misread, "");
}

#[test]
fn a_bare_waitcnt_waits_for_nothing() {
    finds("gfx1030", "LOAD|s_waitcnt|USE", "3<1 vmcnt(0)!");
}

#[test]
fn a_routine_is_entered_and_a_function_keeps_the_convention() {
    let call = "s_getpc_b64 s[8:9]|s_add_i32 s7, sub, 4|s_add_u32 s8, s8, s7|s_addc_u32 s9, s9, 0|\
                s_branch on|on: LOAD|s_swappc_b64 s[30:31], s[8:9]|USE|s_endpgm";
    finds(
        "gfx942",
        &format!("{call}|sub: USE|s_setpc_b64 s[30:31]"),
        "8<6 vmcnt(0), 10<6 vmcnt(0)",
    );
    finds("gfx942", &format!("{call}|sub: s_waitcnt vmcnt(0)|s_setpc_b64 s[30:31]"), "");
    // What is pending at one call does not come back from another.
    let twice =
        "s_call_b64 s[4:5], sub|USE|LOAD|s_call_b64 s[4:5], sub|s_endpgm|sub: s_setpc_b64 s[4:5]";
    finds("gfx942", twice, "");
    finds("gfx942", "LOAD|s_swappc_b64 s[30:31], s[8:9]|USE", "");
    finds("gfx942", "LOAD|s_swappc_b64 s[10:11], s[8:9]|USE", "3<1 vmcnt(0)");
    finds("gfx942", "s_waitcnt 0|LOAD|s_setpc_b64 s[30:31]", "3<2 vmcnt(0)");
    finds(
        "gfx942",
        "s_waitcnt vmcnt(0) expcnt(0)|USE|s_setpc_b64 s[30:31]|.Lfunc_end0:",
        "2<1 lgkmcnt(0)",
    );
}

#[test]
fn gfx1250_holds_sources_and_has_register_banks() {
    let store = "global_store_b32 v0, v2, s[0:1]";
    finds("gfx1250", &format!("{store}|LOAD|v_mov_b32 v2, 0"), "3<1 xcnt(1)");
    finds("gfx1250", &format!("{store}|LOAD|s_wait_loadcnt 0|v_mov_b32 v2, 0"), "");
    let banked = "s_set_vgpr_msb 64|ds_load_b32 v1 /*v257*/, v0|s_set_vgpr_msb 0|USE";
    finds("gfx1250", &format!("{banked}|s_set_vgpr_msb 1|USE /*v257*/"), "6<2 dscnt(0)!");
}

#[test]
fn banks_follow_the_branches_and_not_the_comments() {
    let load = "ds_load_b32 v1, v0";
    finds("gfx1250", &format!("s_set_vgpr_msb 1|{load}|USE"), "");
    finds("gfx1250", &format!("s_set_vgpr_msb 0x41|{load}|USE /*v513*/"), "3<2 dscnt(0)!");
    finds("gfx1250", &format!("s_set_vgpr_msb 1|{load}|s_branch a|s_set_vgpr_msb 0|a: USE"), "");
    let mode = "s_setreg_imm32_b32 hwreg(HW_REG_WAVE_MODE, 0, 4), 0x4000";
    finds("gfx1250", &format!("s_set_vgpr_msb 0x40|{load}|{mode}|USE"), "4<2 dscnt(0)!");
    let cramped = "s_branch 1 // 0: BFA00001|v_mov_b32 v1, v2 /*v258*/// 4: 7E020302|\
                   v_mov_b32 v1, v2 /*v258*/// 8: 7E020302|s_endpgm // C: BFB00000";
    assert!(checked(&cramped.replace('|', "\n"), "gfx1250").is_complete());
    // Paths that differ in a bank which the instruction does not use leave it checked.
    finds("gfx1250", &format!("s_cbranch_scc1 a|s_set_vgpr_msb 4|a: {load}|USE"), "4<3 dscnt(0)!");
    let report = checked(&format!("s_cbranch_scc1 a\ns_set_vgpr_msb 1\na: {load}"), "gfx1250");
    assert!(report.notes[0].starts_with("line 3: ") && !report.is_complete());
}

#[test]
fn findings_are_grouped_by_cause_and_the_nearest_come_first() {
    let code = "global_load_dword v1, v0, off|global_load_dword v2, v0, off|s_nop 0|s_nop 0|\
                v_mov_b32 v9, v2|v_mov_b32 v9, v1|s_waitcnt 0|\
                ds_read_b32 v3, v0|s_cbranch_scc1 a|s_nop 0|a: v_mov_b32 v9, v3|s_waitcnt 0|\
                global_load_dword v4, v0, off|v_mov_b32 v9, v4";
    let report = checked(&code.replace('|', "\n"), "gfx942");
    let found = missing(&report).iter().map(|m| (m.cause, m.user.number, m.distance));
    assert_eq!(Vec::from_iter(found), [(0, 14, 1), (1, 5, 3), (1, 6, 5), (2, 11, 2)]);
}

#[test]
fn a_write_to_lds_must_finish_before_the_barrier() {
    let lds = |target, code: &str, expected| {
        let code = code
            .replace("WRITE", "ds_write_b32 v0, v2")
            .replace("COPY", "buffer_load_dword v0, s[0:3], 0 offen lds")
            .replace("SYNC", "s_barrier|ds_read_b32 v3, v0");
        finds(target, &code, expected);
    };
    lds("gfx942", "WRITE|WRITE|SYNC", "3<2 lgkmcnt(0)");
    lds("gfx942", "WRITE|s_waitcnt lgkmcnt(0)|SYNC", "");
    lds("gfx942", "WRITE|s_barrier|s_waitcnt lgkmcnt(0)|SYNC", "");
    lds("gfx942", "COPY|s_waitcnt lgkmcnt(0)|SYNC", "3<1 vmcnt(0)");
    let split = "s_barrier_signal -1|s_wait_tensorcnt 0|s_barrier_wait -1|ds_load_b32 v3, v0";
    lds("gfx1250", &format!("tensor_load_to_lds s[0:3], s[4:11]|{split}"), "2<1 tensorcnt(0)");

    // A pipeline keeps a copy in flight, and needs each of its three waits.
    let pipeline = |[first, each, last]: [&str; 3]| {
        format!("COPY|COPY|{first}|SYNC|a: COPY|{each}|SYNC|s_cbranch_scc1 a|{last}|SYNC")
    };
    let [one, all, none] = ["s_waitcnt vmcnt(1)", "s_waitcnt vmcnt(0)", "s_nop 0"];
    lds("gfx950", &pipeline([one, one, all]), "");
    lds("gfx950", &pipeline([none, one, all]), "4<2 vmcnt(0)");
    lds("gfx950", &pipeline([one, none, all]), "8<6 vmcnt(0)");
    lds("gfx950", &pipeline([one, one, none]), "12<6 vmcnt(0)");
}

#[test]
fn what_is_not_modelled_is_declined() {
    let report =
        checked("exp mrt0 v0, v0, v0, v0\nbuffer_load_dword v0, s[0:3], 0 offen lds", "gfx1030");
    assert_eq!(report.check.unwrap().not_modelled.len(), 2);
    for (target, line) in [("gfx1030", "v_movrels_b32 v2, v0"), ("gfx942", "s_setvskip s0, 0")] {
        let report = checked(&format!("global_load_dword v1, v0, s[0:1]\n{line}"), target);
        assert!(!report.is_complete() && report.notes[0].starts_with("line 2: "), "{line}");
    }
}

#[test]
fn the_command_diagnoses_and_fails_only_on_what_is_certain() {
    let folder = tempfile::tempdir().unwrap();
    let example = include_str!("../../examples/prefetch.s");
    let run = |text: String| {
        std::fs::write(folder.path().join("k.s"), text).unwrap();
        let output = support::sigring()
            .current_dir(&folder)
            .args(["waits", "k.s", "--check"])
            .output()
            .unwrap();
        (output.status.code().unwrap(), String::from_utf8(output.stdout).unwrap())
    };
    assert_eq!(run(example.into()), (0, "1 function, 3 waits; no missing wait\n".into()));
    let (status, text) = run(example.replacen("s_waitcnt vmcnt(0)", "s_waitcnt vmcnt(1)", 1));
    assert_eq!(status, 1);
    assert!(include_str!("../../docs/waits.md").contains(&text), "{text}");
    let (status, text) = run(example.replace("s_waitcnt vmcnt(0)\n\tv_add", "v_add"));
    assert!(status == 0 && text.contains("k.s:21: warning: missing wait: v2"), "{text}");
}

#[test]
fn very_many_paths_give_few_findings() {
    let skips: String = (0..3000)
        .map(|n| format!("s_cbranch_scc1 .L{n}\ns_load_dword s4, s[0:1], 0\n.L{n}:\n"))
        .collect();
    let report = checked(&skips, "gfx942");
    let users: HashSet<_> = missing(&report).iter().map(|m| m.user.number).collect();
    assert!(users.len() == 2999 && missing(&report).len() < 33 * 3000);
}

#[test]
fn with_many_results_pending_the_youngest_of_each_register_is_named() {
    let load = |n| {
        format!("s_cbranch_cdbgsys .L{n}\nglobal_load_dword v{}, v0, s[0:1]\n.L{n}:\n", 1 + n % 150)
    };
    let code = format!(
        "top:\n{}v_mov_b32 v0, v7\ns_cbranch_scc1 top",
        String::from_iter((0..600).map(load))
    );
    let report = checked(&code, "gfx942");
    let mut found = missing(&report).iter().map(|m| (m.user.number, m.operation.number, m.count));
    assert!(found.clone().all(|(user, _, count)| (user, count) == (1802, 0)));
    assert!(found.any(|(_, operation, _)| operation == 3 * 456 + 3));
}

/// A line's text, and where it goes if it branches.
type Code = [(String, usize)];

fn listing(code: &Code) -> Vec<String> {
    let line = |(text, to): &(String, usize)| match text.contains("branch") {
        true => format!("{text} .L{}", to % code.len()),
        false => text.clone(),
    };
    code.iter().map(line).collect()
}

fn labelled(lines: &[String]) -> String {
    lines.iter().enumerate().map(|(at, line)| format!(".L{at}: {line}\n")).collect()
}

/// Follows each operation alone down every path.
fn by_search(code: &Code, target: Target) -> BTreeMap<(u32, u32, Counter), (u8, bool)> {
    let next = |at: usize| {
        let jump = code[at].0.contains("branch").then_some(code[at].1 % code.len());
        jump.into_iter().chain((code[at].0 != "s_branch" && at + 1 < code.len()).then_some(at + 1))
    };
    let instruction = |at: usize| Instruction::decode(&code[at].0, target).unwrap();
    let operands = |at: usize| Operands::decode(&code[at].0, target).unwrap();
    let (mut reached, mut open, mut found) = (HashSet::new(), vec![0], BTreeMap::new());
    while let Some(at) = open.pop() {
        open.extend(reached.insert(at).then(|| next(at)).into_iter().flatten());
    }
    for start in reached {
        let Some(write) = operands(start).late_write() else { continue };
        for lane in instruction(start).lanes() {
            let (mut seen, mut open) =
                (HashSet::new(), Vec::from_iter(next(start).map(|at| (at, 0, true))));
            while let Some(state @ (at, age, is_straight)) = open.pop() {
                let is_full = lane.is_ordered()
                    && Some(age + 1) == target.largest_count(lane.counter())
                    && instruction(at).lanes().any(|joined| joined.counter() == lane.counter());
                if is_full || !seen.insert(state) {
                    continue;
                }
                let late =
                    operands(at).late_write().filter(|later| !later.arrives_after(write, lane));
                let mut touched =
                    operands(at).uses().flatten().chain(late.map(|later| later.registers()));
                if touched.any(|used| used.overlap(write.registers()).is_some()) {
                    let key = (at as u32 + 1, start as u32 + 1, lane.counter());
                    let (count, is_certain) = found.entry(key).or_insert((u8::MAX, false));
                    *count = if lane.is_ordered() { age.min(*count) } else { 0 };
                    *is_certain |= is_straight;
                }
                if let Fate::Pending(age) = instruction(at).fate(lane, age) {
                    let is_straight = is_straight && !code[at].0.contains("branch");
                    open.extend(next(at).map(|at| (at, age, is_straight)));
                }
            }
        }
    }
    found
}

/// The conditions of these branches are never evaluated, so every path counts.
fn code() -> impl Strategy<Value = Vec<(String, usize)>> {
    let line = "(global|flat|ds)_load_b32 v[123], v[03]|global_load_b64 v\\[1:2\\], v0|global_store_b32 v0, v[12]|\
                s_load_b32 s[12], s0|v_mov_b32 v[1-4], [vs][12]|s_branch|s_cbranch_cdbgsys|s_cbranch_cdbguser|\
                WAIT(vm|lgkm)[012]";
    prop::collection::vec((line, 0..100_usize), 2..16)
}

fn spell_waits(code: &mut Code, target: Target) {
    for (text, _) in code {
        let Some(wait) = text.strip_prefix("WAIT") else { continue };
        let (counter, count) = wait.split_at(wait.len() - 1);
        *text = match (target, counter) {
            (Target::Gfx12 | Target::Gfx1250, "vm") => format!("s_wait_loadcnt {count}"),
            (Target::Gfx12 | Target::Gfx1250, _) => format!("s_wait_dscnt {count}"),
            _ => format!("s_waitcnt {counter}cnt({count})"),
        };
    }
}

proptest! {
    #![proptest_config(support::seeded(400))]

    #[test]
    fn equals_a_search_from_each_operation(
        target in prop::sample::select(&[Target::Gfx9, Target::Gfx11, Target::Gfx12][..]),
        mut code in code(),
    ) {
        spell_waits(&mut code, target);
        let report = checked(&labelled(&listing(&code)), target.name());
        let expected = by_search(&code, target);
        // Code that nothing reaches is checked too, on its own.
        let has_dead_code = !report.is_complete();
        let found: BTreeMap<_, _> = missing(&report).iter()
            .map(|m| ((m.user.number, m.operation.number, m.counter), (m.count, m.is_certain)))
            .filter(|(key, (_, is_certain))| !has_dead_code || *is_certain || expected.contains_key(key))
            .collect();
        prop_assert_eq!(found, expected);
    }

    #[test]
    fn the_suggested_wait_clears_its_finding(
        target in prop::sample::select(&[Target::Gfx9, Target::Gfx10, Target::Gfx11, Target::Gfx12, Target::Gfx1250][..]),
        mut code in code(),
    ) {
        spell_waits(&mut code, target);
        let report = checked(&labelled(&listing(&code)), target.name());
        for finding in missing(&report) {
            let (mut lines, user) = (listing(&code), finding.user.number);
            lines[user as usize - 1].insert_str(0, &format!("{}\n", finding.wait()));
            let moved = |line| line + u32::from(line >= user);
            let cured = checked(&labelled(&lines), target.name());
            let key = (moved(user), moved(finding.operation.number), finding.counter);
            prop_assert!(missing(&cured).iter().all(|m| (m.user.number, m.operation.number, m.counter) != key));
        }
    }
}
