//! rocprofv3's JSON and kernel traces, and one run in several formats.

use std::{collections::BTreeMap, fs};

use serde_json::json;

use super::*;

/// These three files have the dispatches of [`rocpd::add_process`].
const TIMES: &str = "gemm:2:5000 copy:1:1000";
const TRACE: &str = "\
Kind,Dispatch_Id,Kernel_Name,Start_Timestamp,End_Timestamp,Group_Segment_Size,Grid_Size_X,Grid_Size_Y
KERNEL_DISPATCH,1,gemm,1000,4000,512,64,2
KERNEL_DISPATCH,3,gemm,7000,9000,512,64,2
KERNEL_DISPATCH,2,copy,5000,6000,0,64,2
";
const COUNTERS: &str = "\
Dispatch_Id,Kernel_Name,Process_Id,Start_Timestamp,End_Timestamp,Counter_Name,Counter_Value
1,gemm,15,1000,4000,A,16
3,gemm,15,7000,9000,A,32
";

/// `serde_json` sorts the keys, so the records come before the tables that name their ids.
fn process() -> serde_json::Value {
    let dispatch = |id: u64, kernel: u64, start: u64, end: u64| {
        let info = json!({"dispatch_id": id, "kernel_id": kernel, "agent_id": {"handle": 70}});
        json!({"start_timestamp": start, "end_timestamp": end, "dispatch_info": info})
    };
    let all = [dispatch(1, 5, 1000, 4000), dispatch(3, 5, 7000, 9000), dispatch(2, 6, 5000, 6000)];
    let counted = all.iter().zip([[10, 6], [30, 2]]).map(|(dispatch, values)| {
        let records = values.map(|value| json!({"counter_id": {"handle": 9}, "value": value}));
        json!({"dispatch_data": dispatch, "records": records})
    });
    json!({
        "metadata": {"pid": 15, "command": ["app", "--token=hunter2"]},
        "agents": [{"id": {"handle": 70}, "name": "gfx90a", "simd_count": 416}],
        "counters": [
            {"id": {"handle": 9}, "name": "A", "expression": "", "is_constant": 0},
            {"id": {"handle": 10}, "name": "Peak", "expression": "reduce(A,max)*simd_count"},
            {"id": {"handle": 11}, "name": "simd_count", "expression": "simd_count", "is_constant": 1},
        ],
        "kernel_symbols": [
            {"kernel_id": 5, "kernel_name": "_Z4gemm.kd", "formatted_kernel_name": "gemm"},
            {"kernel_id": 6, "kernel_name": "copy.kd", "formatted_kernel_name": ""},
        ],
        "buffer_records": {"kernel_dispatch": all, "hip_api": [{"args": [[]]}]},
        "callback_records": {"counter_collection": counted.collect::<Vec<_>>()},
    })
}

fn results(processes: usize) -> String {
    json!({"rocprofiler-sdk-tool": vec![process(); processes]}).to_string()
}

#[test]
fn json_has_times_instances_and_definitions() {
    let folder = Folder::with(&[("one", &results(1))]);
    fs::write(folder.path("two"), importing::gzip(format!("\u{feff}{}", results(2)))).unwrap();
    folder.run("import one -o s");
    folder.run("import two -o t");
    assert_eq!([folder.times("s"), folder.times("t")], [TIMES, "gemm:4:10000 copy:2:2000"]);
    let found = folder.json("metrics s -k gemm A Peak");
    assert_eq!(found["kernels"][0]["metrics"], json!({"A": 24.0, "Peak": 20.0 * 416.0}));
    assert!(!String::from_utf8_lossy(&fs::read(folder.path("s")).unwrap()).contains("hunter2"));
}

#[test]
fn bad_json_is_refused_with_its_place() {
    let whole = results(1);
    for (text, message) in [
        (whole[..200].into(), "cut short: EOF while parsing"),
        (whole.replace("1000", "\"soon\""), "expected u64 at line 1 column"),
        (whole.replace("\"dispatch_id\"", "\"other\""), "missing field `dispatch_id`"),
        (whole.replace("\"id\":{\"handle\":9}", "\"id\":8"), "does not name counter 9"),
        (whole.replace("copy.kd", &"k".repeat(1 << 20)), "a: dispatch 2: "),
        (r#"{"rocprofiler-sdk-tool": {}}"#.into(), "expected a list of processes"),
        (r#"{"traceEvents": []}"#.into(), "nor is it rocprofv3's database or JSON"),
    ] {
        let (_, error) = Folder::with(&[("a", &text)]).fail("import a -o s");
        assert!(error.contains(message), "{error}");
    }
}

#[test]
fn a_trace_answers_every_question_and_survives_an_export() {
    let folder = Folder::imported(TRACE);
    assert_eq!(folder.times("s"), TIMES);
    assert_eq!(folder.json("kernels s")["kernels"][0]["lds_bytes"], 512);
    assert_eq!(values_in(TRACE)[0].dispatch.get(Detail::GridSize), Some(128));
    let found = folder.json("metrics s -k gemm duration_ns");
    assert_eq!(found["kernels"][0]["metrics"]["duration_ns"], 2500.0);
    fs::write(folder.path("b.csv"), folder.run("export s").replace("9000", "8000")).unwrap();
    folder.run("import b.csv -o t");
    let change = &folder.json("diff s t")["kernels"][0];
    assert_eq!([&change["change_ns"], &change["counters"]], [&json!(-500.0), &json!([])]);
    assert_eq!(Folder::imported(&TRACE.repeat(2)).times("s"), TIMES);
    let joined = TRACE.to_owned() + &TRACE.replace("000,", "001,");
    assert_eq!(Folder::imported(&joined).times("s"), "gemm:4:10000 copy:2:2000");
}

fn every_format(names: [&str; 4]) -> Folder {
    let folder = Folder::with(&[(names[1], &results(1)), (names[2], COUNTERS), (names[3], TRACE)]);
    rocpd::add_process(&folder, names[0], "a", 1000, Some("A"));
    folder
}

#[track_caller]
fn assert_once(folder: &Folder, store: &str) {
    let summary = folder.json(&format!("summary {store} -k gemm"));
    let sum = &summary["kernels"][0]["counters"][0]["sum"];
    assert_eq!((&*folder.times(store), sum), (TIMES, &json!(48.0)), "{store}");
}

#[test]
fn a_run_in_every_format_counts_once_in_any_order() {
    let names = [
        "o/1_results.db",
        "o/1_results.json",
        "o/1_counter_collection.csv",
        "o/1_kernel_trace.csv",
    ];
    let folder = every_format(names);
    assert!(folder.run("import o -o s").contains("1_results.json: skipped, its dispatches are in"));
    folder.run(&format!("import {} {} -o t", names[3], names[2]));
    ["s", "t"].iter().for_each(|store| assert_once(&folder, store));

    let folder = every_format(["d", "j", "c", "t"]);
    for order in ["djct", "jd", "cd", "cj", "td", "tj", "ct", "tc", "tcd", "cdtj"] {
        order.chars().for_each(|file| drop(folder.run(&format!("import {file} -o {order}"))));
        assert_once(&folder, order);
    }
}

#[test]
fn a_piped_run_counts_once_too() {
    let folder = every_format(["d", "j", "c", "t"]);
    for order in ["Jc", "cJ", "Tj", "jT", "dC", "CJT"] {
        for file in order.chars() {
            let pipe = if file.is_uppercase() {
                "cat $1 | $0 counters import -"
            } else {
                "$0 counters import $1"
            };
            let mut shell = std::process::Command::new("sh");
            shell.args(["-c", &format!("{pipe} -o {order}"), env!("CARGO_BIN_EXE_sigring")]);
            support::succeed(
                shell.arg(file.to_lowercase().to_string()).current_dir(folder.path("")),
            );
        }
        assert_once(&folder, order);
    }
}

#[test]
fn every_format_has_the_same_summary_and_instances_have_their_places() {
    let folder = every_format(["d", "j", "c", "t"]);
    for (file, second) in [("d", json!(4.0)), ("j", json!(4.0)), ("c", json!(null))] {
        folder.run(&format!("import {file} -o {file}.s"));
        let found = &folder.json(&format!("summary {file}.s -k gemm"))["kernels"][0]["counters"][0];
        assert_eq!(json!([found["count"], found["mean"], found["max"]]), json!([2, 24.0, 32.0]));
        let found = folder.json(&format!("metrics {file}.s -k gemm A A[1] A[2]"));
        assert_eq!(
            found["kernels"][0]["metrics"],
            json!({"A": 24.0, "A[1]": second, "A[2]": null})
        );
    }
}

#[test]
fn values_that_json_cannot_spell_are_kept() {
    let nan = f64::NAN;
    for (word, value) in
        [("NaN", nan), ("null", nan), ("Infinity", f64::INFINITY), ("-Infinity", f64::NEG_INFINITY)]
    {
        let text = results(1).replace("\"value\":10", &format!("\"value\":{word}"));
        let folder = Folder::imported(&text.replace("\"gemm\"", r#""\"NaN\\""#));
        let first = values(&Store::open_read_only(folder.path("s")).unwrap()).remove(0);
        assert_eq!((&*first.kernel, first.bits), (r#""NaN\"#, value.to_bits()));
        // The other dispatch alone has a sum.
        let found = folder.json("metrics s -k nan A A[1]");
        assert_eq!(found["kernels"][0]["metrics"], json!({"A": 32.0, "A[1]": 2.0}));
    }
}

#[test]
fn an_absent_value_is_as_a_null_one() {
    let [absent, null] = ["", ",\"value\":null"].map(|value| {
        let folder = Folder::imported(&results(1).replace(",\"value\":10", value));
        values(&Store::open_read_only(folder.path("s")).unwrap())
    });
    assert_eq!((&absent, absent[0].bits), (&null, f64::NAN.to_bits()));
}

#[test]
fn times_come_from_a_trace_of_another_execution() {
    let slow = COUNTERS.replace("1000,4000", "100000,400000").replace("7000,9000", "700000,900000");
    for names in
        [["o/slow.csv", "o/trace.csv"], ["o/a_counter_collection.csv", "o/a_kernel_trace.csv"]]
    {
        let folder = Folder::with(&[(names[0], &slow), (names[1], TRACE)]);
        folder.run("import o -o s");
        assert_once(&folder, "s");
    }
}

#[test]
fn sums_and_instances_of_one_counter_do_not_mix() {
    let folder = Folder::with(&[("json", &results(1)), ("csv", &COUNTERS.replace("000,", "500,"))]);
    folder.run("import json csv -o s");
    let found = &folder.json("metrics s -k gemm A Peak")["kernels"][0];
    assert_eq!(found["metrics"], json!({"A": 24.0, "Peak": null}));
}

#[test]
fn a_guid_tells_processes_with_one_pid_apart() {
    let with_guids = |csv: &str, guids: [&str; 2]| {
        let (header, rows) = csv.split_once('\n').unwrap();
        let rows = rows.lines().flat_map(|row| guids.map(|guid| format!("{guid},{row}\n")));
        format!("Guid,{header}\n{}", rows.collect::<String>())
    };
    let folder = Folder::with(&[
        ("o/out_counter_collection_trace.csv", &with_guids(COUNTERS, ["a", "b"])),
        ("o/out_kernel_trace.csv", &with_guids(TRACE, ["b", "a"])),
    ]);
    folder.run("import o/out_counter_collection_trace.csv -o counters");
    folder.run("import o/out_kernel_trace.csv -o trace");
    folder.run("import o -o both");
    fs::write(folder.path("again.csv"), folder.run("export both")).unwrap();
    folder.run("import again.csv -o again");
    assert_eq!(folder.times("counters"), "gemm:4:10000");
    for store in ["trace", "both", "again"] {
        assert_eq!(folder.times(store), "gemm:4:10000 copy:2:2000", "{store}");
    }
}

#[test]
fn real_traces_agree_with_a_plain_reading() {
    let Some(data) = support::test_data("rocm7") else { return };
    let folder = Folder::with(&[]);
    let totals = |file: &str| {
        support::succeed(folder.command("import -o s").arg(data.join(file)));
        let kernels = counters::kernels(
            &Store::open_read_only(folder.path("s")).unwrap(),
            &counters::Filter::default(),
        );
        fs::remove_file(folder.path("s")).unwrap();
        let kernels = kernels.unwrap().kernels.into_iter();
        kernels
            .map(|it| (it.name, (it.dispatches, it.time_ns.unwrap())))
            .collect::<BTreeMap<_, _>>()
    };
    for file in ["kernel-trace/kernel_trace.csv", "kernel-trace/decode_kernel_trace.csv"] {
        let mut expected = BTreeMap::<_, (u64, u64)>::new();
        for row in csv::Reader::from_path(data.join(file)).unwrap().records().map(Result::unwrap) {
            let [start, end] = [9, 10].map(|column| row[column].parse::<u64>().unwrap());
            let total = expected.entry(row[7].to_owned()).or_default();
            *total = (total.0 + 1, total.1 + end - start);
        }
        assert_eq!(totals(file), expected);
    }
    let json = totals("json/908_results.json.gz");
    let sum = json.values().fold((0, 0), |sum, it| (sum.0 + it.0, sum.1 + it.1));
    assert_eq!((json.len(), sum), (80, (43_915, 4_441_741_378)));
}
