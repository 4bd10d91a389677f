//! PC samples, through `report`, `diff` and `waits`.

use std::{collections::BTreeMap, fs, path::Path};

use serde_json::{Value, json};
use sigring::pc_samples;

use super::*;

const STOCHASTIC: &str = "\
Sample_Timestamp,Dispatch_Id,Instruction,Instruction_Comment,Wave_Issued_Instruction,Stall_Reason
1,1,s_waitcnt vmcnt(0),/src/a.cpp:4,0,ROCPROFILER_PC_SAMPLING_INSTRUCTION_NOT_ISSUED_REASON_WAITCNT
2,1,s_waitcnt vmcnt(0),/src/a.cpp:4,0,ROCPROFILER_PC_SAMPLING_INSTRUCTION_NOT_ISSUED_REASON_WAITCNT
3,2,\"v_mov_b32 v0, 0\",,1,ROCPROFILER_PC_SAMPLING_INSTRUCTION_NOT_ISSUED_REASON_OTHER_WAIT
4,0,,Unrecognized code object id: 77,1,
";
const TRACE: &str =
    "Dispatch_Id,Kernel_Name,Start_Timestamp,End_Timestamp\n1,gemm.kd,1,2\n2,copy,3,4\n";
const STACKS: &str = "\
[unknown kernel];[unknown instruction];[issued] 1
copy;v_mov_b32 v0, 0;[issued] 1
gemm;a.cpp:4;s_waitcnt vmcnt(0);[stall: WAITCNT] 2
";

fn stacks(path: impl AsRef<Path>) -> String {
    let (profile, mut sums) = (pc_samples::load(path).unwrap(), BTreeMap::<_, u64>::new());
    profile.stacks().for_each(|it| *sums.entry(it.frames.join(";")).or_default() += it.value);
    sums.into_iter().map(|(stack, count)| format!("{stack} {count}\n")).collect()
}

fn sigring(folder: &Folder, arguments: &str) -> String {
    support::succeed(support::sigring().current_dir(folder.path("")).args(arguments.split(' ')))
}

fn json(folder: &Folder, arguments: &str) -> Value {
    sigring(folder, &format!("{arguments} --json")).parse().unwrap()
}

/// Each sample is a code object, an offset, a dispatch, an instruction and a stall reason.
fn results(
    samples: impl IntoIterator<Item = (u64, u64, u64, i64, Option<&'static str>)>,
) -> String {
    let samples = samples.into_iter().map(|(object, offset, dispatch, instruction, reason)| {
        let record = json!({
            "pc": {"code_object_id": object, "code_object_offset": offset},
            "dispatch_id": dispatch,
            "wave_issued": u8::from(reason.is_none()),
            "snapshot": {"stall_reason": reason.unwrap_or("NONE")},
        });
        json!({"record": record, "inst_index": instruction})
    });
    let symbol = |id: u64, object: u64, address: u64, name: &str| {
        json!({
            "kernel_id": id, "code_object_id": object, "kernel_address": {"handle": address}, "kernel_name": name
        })
    };
    // The second was loaded where the first had been.
    let objects =
        [1, 2].map(|id| json!({"code_object_id": id, "load_base": 4096, "load_size": 1 << 20}));
    json!({"rocprofiler-sdk-tool": [{
        "code_objects": objects,
        "kernel_symbols": [symbol(1, 1, 4352, "gemm"), symbol(2, 1, 4608, "copy"), symbol(3, 2, 4352, "fill")],
        "strings": {
            "pc_sample_instructions": ["s_waitcnt vmcnt(0)", "v_mov_b32 v0, 0"],
            "pc_sample_comments": ["/src/a.cpp:4", ""],
        },
        "buffer_records": {
            "kernel_dispatch": [{"dispatch_info": {"dispatch_id": 1, "kernel_id": 1}}],
            "pc_sample_stochastic": samples.collect::<Vec<_>>(),
        },
    }]})
    .to_string()
}

#[test]
fn csv_and_json_give_the_same_stacks_and_a_folder_has_them_once() {
    let wait = (1, 260, 1, 0, Some("WAITCNT"));
    let folder = Folder::with(&[
        ("o/7_pc_sampling_stochastic.csv", STOCHASTIC),
        ("o/7_kernel_trace.csv", TRACE),
        ("o/7_results.json", &results([wait, wait, (1, 512, 2, 1, None), (0, 77, 0, -1, None)])),
        ("8_pc_sampling_stochastic.csv", STOCHASTIC),
        ("7_kernel_trace.csv", TRACE),
    ]);
    for path in ["o/7_pc_sampling_stochastic.csv", "o/7_results.json", "o"] {
        assert_eq!(stacks(folder.path(path)), STACKS, "{path}");
    }
    let alone = json(&folder, "report 8_pc_sampling_stochastic.csv");
    assert!(
        alone["warnings"][0].as_str().unwrap().contains("no kernel name for 4 of 4 PC samples")
    );
}

#[test]
fn a_folder_has_each_sample_once_whatever_its_files_are_called() {
    let json = results([(1, 260, 1, 0, None); 4]);
    let folder = Folder::with(&[
        ("a/pc_sampling_results.json", &json),
        ("a/pc_sampling_pc_sampling_stochastic.csv", STOCHASTIC),
        ("b/7_pc_sampling_stochastic.csv", STOCHASTIC),
        ("c/one.json", &json),
        ("c/other.csv", STOCHASTIC),
        ("d/benchmark_results.json", "{}"),
    ]);
    fs::write(folder.path("b/7_pc_sampling_stochastic.csv.gz"), importing::gzip(STOCHASTIC))
        .unwrap();
    for (link, to) in [("d/b", "../b"), ("d/loop", "."), ("d/broken", "absent")] {
        std::os::unix::fs::symlink(to, folder.path(link)).unwrap();
    }
    let totals = ["a", "b", "c", "d"].map(|it| pc_samples::load(folder.path(it)).unwrap().total());
    assert_eq!(totals, [4, 4, 8, 4]);
}

#[test]
fn the_copy_that_most_is_known_about_stands_for_the_others() {
    let folder = Folder::with(&[
        ("a/backup/7_pc_sampling_stochastic.csv", STOCHASTIC),
        ("a/run/7_pc_sampling_stochastic.csv", STOCHASTIC),
        ("a/run/7_kernel_trace.csv", TRACE),
        ("b/backup/7_pc_sampling_stochastic.csv", STOCHASTIC),
        ("b/run/7_pc_sampling_stochastic.csv", STOCHASTIC),
        ("b/run/7_results.json", &results([(1, 260, 1, 0, None); 4])),
    ]);
    assert_eq!(stacks(folder.path("a")), STACKS);
    assert_eq!(stacks(folder.path("b")), stacks(folder.path("b/run/7_results.json")));
}

#[test]
fn a_renamed_pair_counts_once() {
    let json = results([(1, 260, 1, 0, None); 4]);
    for names in [
        ["foo.json.gz", "foo.csv.gz"],
        ["foo.json.gz", "foo.csv"],
        ["pc_sampling.json", "pc_sampling.csv"],
        ["results.json", "results.csv"],
    ] {
        let folder = Folder::with(&[]);
        for (name, text) in names.into_iter().zip([&json, STOCHASTIC]) {
            let bytes = if name.ends_with(".gz") { importing::gzip(text) } else { text.into() };
            fs::write(folder.path(name), bytes).unwrap();
        }
        assert_eq!(pc_samples::load(folder.path("")).unwrap().total(), 4, "{names:?}");
    }
}

#[test]
fn a_damaged_file_fails_its_folder() {
    let (csv, json) = (importing::gzip(STOCHASTIC), importing::gzip(results([])));
    for (name, bytes, message) in [
        ("8_pc_sampling_stochastic.csv.gz", &csv[..csv.len() - 4], "the gzip data is damaged"),
        ("renamed", &csv[..csv.len() - 4], "the gzip data is damaged"),
        ("8_results.json.gz", &json[..12], "the gzip data is damaged"),
        ("8_pc_sampling_host_trap.csv", &[], "not PC samples"),
    ] {
        let folder = Folder::with(&[("7_pc_sampling_stochastic.csv", STOCHASTIC)]);
        fs::write(folder.path(name), bytes).unwrap();
        let error = pc_samples::load(folder.path("")).unwrap_err().to_string();
        assert!(error.contains(&format!("{name}: {message}")), "{error}");
    }
    let folder = viewer(true);
    fs::write(folder.path("ui/filenames.json"), "{").unwrap();
    let error = pc_samples::load(folder.path("")).unwrap_err().to_string();
    assert!(error.contains("filenames.json: cut off"), "{error}");
}

#[test]
fn an_address_finds_its_kernel_in_its_own_code_object() {
    for ((object, offset, dispatch), kernel) in [
        ((1, 255, 0), "[unknown kernel]"),
        ((1, 256, 0), "gemm"),
        ((1, 511, 0), "gemm"),
        ((1, 512, 0), "copy"),
        ((1, 1 << 20, 0), "[unknown kernel]"),
        ((1, u64::MAX, 0), "[unknown kernel]"),
        ((2, 512, 0), "fill"),
        // A function that gemm calls, and then a dispatch id that is not of this code.
        ((1, 9000, 1), "gemm"),
        ((2, 256, 1), "fill"),
    ] {
        let profile = pc_samples::read(results([(object, offset, dispatch, 1, None)]).as_bytes());
        assert_eq!(
            profile.unwrap().stacks().next().unwrap().frames[0],
            kernel,
            "{object} {offset}"
        );
    }
}

#[test]
fn more_addresses_than_the_tally_holds_lose_no_sample() {
    let samples = (0..10_000).chain(9_000..10_000).map(|n| (2, 256 + 4 * n, 0, 1, None));
    let folder = Folder::with(&[("a", &results(samples))]);
    assert_eq!(stacks(folder.path("a")), "fill;v_mov_b32 v0, 0;[issued] 11000\n");
}

#[test]
fn report_and_diff_take_samples_and_what_they_were_saved_as() {
    let more = STOCHASTIC.replace("3,2,", "3,1,");
    let folder = Folder::with(&[("a", STOCHASTIC), ("b", &more), ("kernel_trace.csv", TRACE)]);
    sigring(&folder, "report a -o a.pb.gz -o a.folded -o a.svg");
    assert!(fs::read_to_string(folder.path("a.svg")).unwrap().contains("s_waitcnt vmcnt(0)"));
    let total = |report: &Value, name: &str| {
        report["functions"].as_array().unwrap().iter().find(|it| it["name"] == name).unwrap()["total"].clone()
    };
    for file in ["a", "a.pb.gz", "a.folded"] {
        let report = json(&folder, &format!("report {file}"));
        assert_eq!(json!([report["value"], total(&report, "a.cpp:4")]), json!([4, 2]), "{file}");
    }
    let line = &json(&folder, "report a")["lines"][0];
    assert_eq!(json!([line["file"], line["line"], line["self"]]), json!(["/src/a.cpp", 4, 2]));
    let changes = json(&folder, "diff a.pb.gz b --by kernel");
    let changes = changes["functions"].as_array().unwrap().iter();
    let changes: Vec<_> = changes.map(|it| [&it["name"], &it["old"], &it["new"]]).collect();
    assert_eq!(json!(changes), json!([["gemm", 2, 3], ["copy", 1, 0], ["[unknown kernel]", 1, 1]]));
    assert_eq!(total(&json(&folder, "report a --by line"), "[none]"), 2);
}

#[test]
fn bad_samples_are_refused_with_their_place() {
    for (text, message) in [
        (format!("{STOCHASTIC}5,1\n"), "a: line 6: the header has 6 cells and this row has 2"),
        (format!("{STOCHASTIC}Total,,,,,\n"), "line 6: \"Total\" in column \"Sample_Timestamp\""),
        (
            STOCHASTIC.replace("4,0,R", "4,x,R"),
            "line 2: \"x\" in column \"Wave_Issued_Instruction\"",
        ),
        (results([]), "a: it holds no PC samples"),
        (results([(1, 0, 0, 0, None)])[..99].into(), "a: cut short"),
    ] {
        let error = pc_samples::load(Folder::with(&[("a", &text)]).path("a")).unwrap_err();
        assert!(error.to_string().contains(message), "{error}");
    }
}

/// Two loads, a wait for the first, and a wait for the second.
pub fn viewer(is_stochastic: bool) -> Folder {
    let rows = [
        ("; k", "k()", 0, 0, 0),
        ("global_load_dword v1, v0, s[0:1]", "k.cpp:3", 2, 0, 0),
        ("global_load_dword v2, v0, s[0:1]", "k.cpp:4", 0, 0, 0),
        ("s_waitcnt vmcnt(1)", "k.cpp:5", 0, 5, 90),
        ("s_waitcnt vmcnt(0)", "k.cpp:6", 0, 0, 7),
        ("s_endpgm", "k.cpp:7", 1, 0, 0),
    ];
    let rows = (0..).zip(rows).map(|(line, (text, source, issued, fetch, wait))| {
        let reasons = [0, fetch, 0, wait].map(|count| if is_stochastic { count } else { 0 });
        json!([
            text,
            0,
            line,
            source,
            2,
            4096 + 8 * line,
            0,
            0,
            0,
            0,
            issued,
            fetch + wait,
            reasons
        ])
    });
    Folder::with(&[
        ("ui/filenames.json", r#"{"gfxip":9,"pc_sampling":true,"wave_filenames":null}"#),
        ("ui/code.json", &json!({"code": rows.collect::<Vec<_>>()}).to_string()),
    ])
}

#[test]
fn the_viewers_folder_is_a_profile() {
    let expected = "\
k();k.cpp:3;global_load_dword v1, v0, s[0:1];[issued] 2
k();k.cpp:5;s_waitcnt vmcnt(1);[stall: NO_INSTRUCTION_AVAILABLE] 5
k();k.cpp:5;s_waitcnt vmcnt(1);[stall: WAITCNT] 90
k();k.cpp:6;s_waitcnt vmcnt(0);[stall: WAITCNT] 7
k();k.cpp:7;s_endpgm;[issued] 1
";
    assert_eq!(stacks(viewer(true).path("ui")), expected);
    assert!(stacks(viewer(false).path("ui/code.json")).contains("s_waitcnt vmcnt(1) 95\n"));
}

#[test]
fn waits_charges_the_samples_at_a_wait_to_its_operations() {
    for (is_stochastic, first, notes) in [(true, 90, 0), (false, 95, 1)] {
        let folder = viewer(is_stochastic);
        let report = json(&folder, "waits ui");
        let blame = report["blame"].as_array().unwrap().iter();
        let blame: Vec<_> =
            blame.map(|it| [&it["line"], &it["stall"], &it["paid_at"][0]["line"]]).collect();
        assert_eq!(json!([blame, report["samples"]]), json!([[[1, first, 3], [2, 7, 4]], 105]));
        assert_eq!(report["notes"].as_array().unwrap().len(), notes, "{report}");
        assert!(sigring(&folder, "waits ui").contains("gfx9, 105 PC samples"));
        sigring(&folder, "waits ui --check");
    }
}

#[test]
fn real_captures_keep_every_sample() {
    let Some(data) = support::test_data("rocm7/pc-sampling") else { return };
    for name in
        ["44_pc_sampling_host_trap", "pc_sampling_host_trap_debug", "pc_sampling_stochastic_debug"]
    {
        let path = data.join(name).with_extension("csv");
        let rows = csv::Reader::from_path(&path).unwrap().records().count() as u64;
        assert_eq!(pc_samples::load(path).unwrap().total(), rows, "{name}");
    }
    assert_eq!(pc_samples::load(data.join("viewer_ui")).unwrap().total(), 4690);
    let report = sigring::waits::analyze_trace(&data.join("viewer_ui"), None, |_, _| ()).unwrap();
    let charged: u64 = report.blame.iter().map(|blame| blame.stall).sum();
    let waitcnt = report.samples.as_ref().unwrap().states["WAITCNT"];
    assert_eq!((charged + report.unattributed_stall, waitcnt), (657, 657));
}
