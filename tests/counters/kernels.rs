//! `kernels` and `diff`.

use std::collections::HashMap;

use proptest::prelude::*;
use serde_json::json;
use sigring::counters::Filter;

use super::*;

const HEADER: &str = "Dispatch_Id,Kernel_Name,pid,BeginNs,EndNs,Counter_Name,Counter_Value\n";

/// The dispatches and time of all kernels, with each text imported as a file.
fn totals(files: &[&str]) -> (u64, u64) {
    let folder = Folder::with(&[]);
    for (number, rows) in files.iter().enumerate() {
        std::fs::write(
            folder.path(&number.to_string()),
            HEADER.to_owned() + &rows.replace(' ', "\n"),
        )
        .unwrap();
        folder.run(&format!("import {number} -o s"));
    }
    let store = Store::open_read_only(folder.path("s")).unwrap();
    let kernels = counters::kernels(&store, &Filter::default()).unwrap().kernels;
    (kernels.iter().map(|it| it.dispatches).sum(), kernels.iter().filter_map(|it| it.time_ns).sum())
}

#[test]
fn a_replayed_dispatch_counts_once_and_another_processes_does_not() {
    assert_eq!(totals(&["1,k,7,1,11,A,0 2,k,7,1,21,A,0 2,k,8,1,99,B,0 1,k,8,1,99,B,0"]), (2, 30));
    assert_eq!(totals(&["1,k,7,,,A,0 1,k,8,1,6,B,0 1,k,9,1,99,C,0"]), (1, 5));
    assert_eq!(totals(&["1,k,7,1,11,A,0 1,k,8,1,21,A,0 1,k,5,1,99,B,0 1,k,6,1,99,B,0"]), (2, 30));
    // Passes in files of their own, then two runs of two passes, then unlike dispatches.
    let (a, b) = ("1,k,7,1,11,A,0 1,k,7,1,11,W,0", "1,k,8,1,99,B,0 1,k,8,1,99,W,0");
    assert_eq!(totals(&[a, b]), (1, 10));
    assert_eq!(totals(&[a, b, a, b]), (2, 20));
    assert_eq!(totals(&[a, "1,k,8,1,21,B,0 2,k,8,1,21,B,0"]), (3, 50));
}

#[test]
fn a_dispatch_whose_values_are_all_blank_keeps_its_time() {
    let wide = "Index,KernelName,BeginNs,EndNs,A,B\n1,fast,10,20,4,4\n2,slow,30,930,,NA\n";
    assert_eq!(Folder::imported(wide).times("s"), "slow:1:900 fast:1:10");
    assert_eq!(totals(&["1,k,7,1,11,A,0 2,k,7,11,31,A, 2,k,7,11,31,B,"]), (2, 30));
    // A blank first row does not make a process look like another's pass.
    assert_eq!(totals(&["1,k,7,1,11,A, 1,k,8,1,21,A,0 2,k,7,1,41,A,0 2,k,8,1,81,A,0"]), (4, 150));
}

/// Each word is a dispatch id, a start and an end.
fn trace(rows: &str) -> String {
    let rows = rows.split(' ').map(|row| format!("k,{row}\n"));
    format!("Kernel_Name,Dispatch_Id,BeginNs,EndNs\n{}", rows.collect::<String>())
}

#[test]
fn an_id_that_recurs_in_a_trace_is_another_processes() {
    for rows in [
        "1,1,2 2,1,3 1,1,5 2,1,9 1,1,17",
        "1,1,2 1,1,3 2,1,5 2,1,9 3,1,17",
        "1,1,2 1,1,3 1,1,5 1,1,9 1,1,17",
    ] {
        assert_eq!(Folder::imported(&trace(rows)).times("s"), "k:5:31", "{rows}");
    }
}

#[test]
fn a_stray_row_in_a_trace_moves_no_other() {
    let rows = (1..=4).map(|id| format!("{id},k,7,{id}0,{id}1,A,0\n"));
    let counters = HEADER.to_owned() + &rows.collect::<String>();
    for (rows, expected) in [
        ("1,10,11 2,20,21 2,20,21 3,30,31 4,40,41", "k:4:4"),
        ("1,10,11 2,20,21 3,30,31 1,10,11 4,40,41", "k:4:4"),
    ] {
        let folder = Folder::with(&[
            ("o/7_counter_collection.csv", &counters),
            ("o/7_kernel_trace.csv", &trace(rows)),
        ]);
        folder.run("import o -o s");
        folder.run("import o/7_kernel_trace.csv -o t");
        assert_eq!([folder.times("s"), folder.times("t")], [expected; 2], "{rows}");
    }
    let stray = values_in(trace("1,10,11 2,20,21 2,20,29 3,30,31"));
    let moved = stray.iter().map(|it| it.dispatch.get(Detail::Process).is_some());
    assert_eq!(Vec::from_iter(moved), [false, false, true, false]);
    let header = "Kernel_Name,Dispatch_Id,pid,BeginNs,EndNs\n";
    let csv = format!("{header}k,1,7,1,2\nk,1,7,1,3\nk,1,8,1,4\n{header}k,2,8,1,5\nk,2,9,1,6\n");
    let processes = values_in(csv).into_iter().map(|it| it.dispatch.get(Detail::Process).unwrap());
    assert_eq!(Vec::from_iter(processes), [7, 7 + (1 << 32), 8, 8 + (1 << 32), 9]);
}

#[test]
fn a_pass_without_any_value_is_no_trace() {
    assert_eq!(totals(&["1,k,,,,A,1 2,k,,,,A,2", "1,k,,,,B, 2,k,,,,B,"]), (2, 0));
    let (real, blank) = ("1,k,7,1,11,A,1 2,k,7,11,21,A,2", "1,k,8,100,200,B, 2,k,8,200,300,B,");
    assert_eq!(totals(&[real, blank]), (2, 20));
    assert_eq!(totals(&[blank, real, &blank.replace('B', "C")]), (2, 20));
}

#[test]
fn a_trace_without_times_has_those_of_its_replay() {
    let rounded = |id| format!("{id},8.1097E+14,8.1097E+14");
    for (last, times, expected) in [
        (rounded(2), ",", "k:2:null"),
        (rounded(2), "10,20", "k:2:20"),
        ("2,100,101".into(), "10,20", "k:2:20"),
        (format!("{} {}", rounded(2), rounded(3)), "10,20", "k:3:20"),
    ] {
        let folder = Folder::with(&[
            ("a", &format!("{HEADER}1,k,7,{times},A,0\n2,k,7,{times},A,0\n")),
            ("trace", &trace(&format!("{} {last}", rounded(1)))),
        ]);
        folder.run("import a trace -o s");
        assert_eq!(folder.times("s"), expected, "{last} {times}");
    }
}

#[test]
fn what_ran_between_two_passes_did_not_run_beside_them() {
    let pass = |at: u32, counter: &str| {
        format!("{HEADER}1,k,,{at}00,{at}10,{counter},0\n2,k,,{at}50,{at}60,{counter},0\n")
    };
    for (second, rows, expected) in [
        ("B", "1,300,301 2,350,351", "k:2:2"),
        ("A", "1,300,301 2,350,351", "k:2:2"),
        // Of the second pass itself, and of a process beside it.
        ("B", "1,500,510 2,550,560 3,570,571", "k:3:21"),
        ("B", "1,520,521 2,530,531", "k:4:22"),
    ] {
        let folder = Folder::with(&[
            ("o/pmc_1/1_counter_collection.csv", &pass(1, "A")),
            ("o/pmc_2/2_counter_collection.csv", &pass(5, second)),
            ("between", &pass(2, "C")),
            ("trace", &trace(rows)),
        ]);
        folder.run("import o between trace -o s");
        assert_eq!(folder.times("s"), expected, "{second} {rows}");
    }
}

#[test]
fn a_trace_stands_for_its_replays_and_not_for_processes_beside_it() {
    let counters = |start: u32| format!("{HEADER}1,k,{start},{start},{},A,0\n", start + 1000);
    for (files, expected) in [
        (vec![counters(1000), trace("1,1100,4100")], "k:2:4000"),
        (vec![counters(5000), trace("1,1100,4100")], "k:1:3000"),
        // The same execution, with counters for one of its dispatches.
        (vec![trace("2,900,910 1,1000,2000"), counters(1000)], "k:2:1010"),
        // Two processes side by side, and a trace of one or of both.
        (vec![counters(5000), counters(5001), trace("1,10,20")], "k:2:1010"),
        (vec![counters(5000), counters(5001), trace("1,10,20"), trace("1,11,31")], "k:2:30"),
    ] {
        let folder = Folder::with(&[]);
        for (name, text) in files.iter().enumerate() {
            std::fs::write(folder.path(&name.to_string()), text).unwrap();
            folder.run(&format!("import {name} -o s"));
        }
        assert_eq!(folder.times("s"), expected, "{files:?}");
    }
    let folder = Folder::with(&[
        ("o/7_counter_collection.csv", &counters(1000)),
        ("o/7_kernel_trace.csv", &trace("1,1000,2000")),
        ("o/8_kernel_trace.csv", &trace("1,1100,4100")),
    ]);
    folder.run("import o -o s");
    assert_eq!(folder.times("s"), "k:2:4000");
}

#[test]
fn a_metric_uses_the_time_of_its_counters_or_else_that_of_the_trace() {
    let folder = Folder::with(&[
        ("a", &format!("{HEADER}1,k,7,10000,20000,A,1000\n")),
        ("b", &format!("{HEADER}1,k,8,30000,70000,B,3000\n")),
        ("trace", &trace("1,1000,2000")),
        ("longer", &trace("1,1000,2000 2,3000,3002")),
    ]);
    let metrics = |files: &str, store: &str| {
        folder.run(&format!("import {files} -o {store}"));
        let requests = "t=duration_ns a=A/duration_ns b=B/duration_ns ab=(A+B)/duration_ns";
        folder.json(&format!("metrics {store} {requests}"))["kernels"][0]["metrics"].clone()
    };
    assert_eq!(metrics("a b trace", "s"), json!({"t": 1000.0, "a": 0.1, "b": 0.075, "ab": 0.16}));
    assert_eq!(metrics("a b", "t"), json!({"t": 10000.0, "a": 0.1, "b": 0.075, "ab": 0.16}));
    // The counters are of the first dispatch alone.
    assert_eq!(metrics("a b longer", "u"), json!({"t": 501.0, "a": 0.1, "b": 0.075, "ab": 0.16}));
}

#[test]
fn kernels_come_longest_first_with_their_share_and_resources() {
    let folder = Folder::imported(
        "Index,KernelName,BeginNs,EndNs,arch_vgpr,lds,A\n\
         0,short,10,20,8,0,1\n1,long.kd,10,20,16,512,1\n2,long,10,30,16,1024,1\n3,untimed,,,,,1\n",
    );
    let kernels = folder.json("kernels s")["kernels"].clone();
    let keys = ["name", "dispatches", "time_ns", "mean_ns", "share", "vgprs", "lds_bytes"];
    let found: Vec<_> =
        kernels.as_array().unwrap().iter().map(|it| keys.map(|key| &it[key])).collect();
    let expected = json!([
        ["long", 2, 30, 15.0, 0.75, 16, 1024],
        ["short", 1, 10, 10.0, 0.25, 8, 0],
        ["untimed", 1, null, null, null, null, null],
    ]);
    assert_eq!(json!(found), expected);
    assert_eq!(folder.json("kernels s -k short")["kernels"][0]["share"], 0.25);
}

/// Compares with a map of every id.
fn check_against_a_map(sightings: impl Iterator<Item = (u64, Option<u64>)>) {
    let store = Store::temporary().unwrap();
    let (kernel, values) = (store.kernel("k").unwrap(), [(store.counter("A").unwrap(), 0.0)]);
    let mut first = HashMap::new();
    for (id, time) in sightings {
        let bare = Dispatch::new(id, kernel);
        let timed = time.map(|time| bare.with(Detail::Start, 1).with(Detail::End, 1 + time));
        store.append(&timed.unwrap_or(bare), &values).unwrap();
        let kept: &mut Option<u64> = first.entry(id).or_default();
        *kept = kept.or(time);
    }
    let found = &counters::kernels(&store, &Filter::default()).unwrap().kernels[0];
    let time = first.values().flatten().copied().reduce(|a, b| a + b);
    assert_eq!((found.dispatches, found.time_ns), (first.len() as u64, time));
}

#[test]
fn ids_too_scattered_for_memory_still_count_once() {
    let pass = |time| (0..40_000u64).map(move |n| (n.wrapping_mul(0x9e37_79b9_7f4a_7c15), time));
    check_against_a_map(pass(None).chain(pass(Some(3)).rev().step_by(2)).chain(pass(Some(5))));
}

proptest! {
    #![proptest_config(crate::support::seeded(48))]

    #[test]
    fn overlapping_passes_count_as_a_map_of_ids_does(passes in prop::collection::vec(
        (0..1500u64, 1..2000u64, 1..3usize, prop::option::of(0..9u64)),
        1..6,
    )) {
        check_against_a_map(passes.into_iter().flat_map(|(first, len, step, time)| {
            (first..first + len).step_by(step).map(move |id| (id, time))
        }));
    }
}

#[test]
fn a_diff_is_per_dispatch_and_has_the_largest_change_first() {
    let folder = Folder::with(&[
        (
            "a.csv",
            "Index,KernelName,BeginNs,EndNs,A,B,C\n0,same,1,101,1,1,1\n1,faster.kd,1,51,10,8,1\n2,gone,1,21,1,1,1\n",
        ),
        (
            "b.csv",
            "Index,KernelName,BeginNs,EndNs,A,B\n0,same,1,101,1,1\n1,same,1,101,1,nan\n2,faster,1,11,11,2\n3,added,1,31,1,1\n",
        ),
    ]);
    folder.run("import a.csv -o a");
    folder.run("import b.csv -o b");
    let diff = folder.json("diff a b");
    let kernels = diff["kernels"].as_array().unwrap();
    let found: Vec<_> = kernels
        .iter()
        .map(|it| [&it["name"], &it["change_ns"], &it["new"]["dispatches"]])
        .collect();
    let expected =
        json!([["faster", -40.0, 1], ["added", null, 1], ["gone", null, null], ["same", 0.0, 2]]);
    assert_eq!(json!(found), expected);
    let counters = json!([
        {"name": "B", "old": 8.0, "new": 2.0},
        {"name": "A", "old": 10.0, "new": 11.0},
        {"name": "C", "old": 1.0, "new": null},
    ]);
    assert_eq!(kernels[0]["counters"], counters);
    assert_eq!(kernels[3]["counters"][1], json!({"name": "B", "old": 1.0, "new": 1.0}));
}

#[test]
fn a_renamed_kernel_is_compared_if_the_filter_picks_it_alone() {
    let csv =
        |name, end| format!("Index,KernelName,BeginNs,EndNs,A\n0,{name},1,{end},1\n1,copy,1,2,1\n");
    let folder = Folder::with(&[("a.csv", &csv("gemm<64>", 31)), ("b.csv", &csv("gemm<128>", 21))]);
    folder.run("import a.csv -o a");
    folder.run("import b.csv -o b");
    let found = &folder.json("diff a b -k gemm")["kernels"][0];
    let found = json!([found["old"]["name"], found["new"]["name"], found["change_ns"]]);
    assert_eq!(found, json!(["gemm<64>", "gemm<128>", -10.0]));
    assert!(folder.run("diff a b -k gemm").contains("gemm<128>\n  in the old store: gemm<64>\n"));
    assert_eq!(folder.json("diff a b")["kernels"].as_array().unwrap().len(), 3);
}
