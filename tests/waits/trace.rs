//! Thread traces, real and made up.

use std::{fs, path::Path};

use serde_json::{Value, json};
use sigring::waits::Trace;

use crate::{json_of, support};

fn stall(list: &Value) -> u64 {
    list.as_array().unwrap().iter().map(|entry| entry["stall"].as_u64().unwrap()).sum()
}

#[test]
fn every_real_wave_has_the_dependencies_that_amd_stored() {
    let Some(traces) = support::test_data("waitcnt/traces") else { return };
    let mut waves = 0;
    for name in ["flash-attention", "hgemm-splitk", "moe-blockscale", "triton-fp4-gemm"] {
        let folder = traces.join(format!("gfx950-{name}"));
        let read = |file: &str| fs::read_to_string(folder.join(file)).unwrap();
        let trace = Trace::parse(&read("filenames.json"), &read("code.json"), None).unwrap();
        for file in trace.wave_files() {
            let mut wave: Value = serde_json::from_str(&read(file)).unwrap();
            let stored = wave["wave"]["waitcnt"].take();
            let mut found = Vec::new();
            let dropped = trace.replay(&wave.to_string(), |wait| {
                // AMD has lgkmcnt before vmcnt.
                for retired in wait.retired.chunk_by(|a, b| a.counter == b.counter).rev() {
                    found.push(json!([
                        wait.line,
                        Vec::from_iter(retired.iter().map(|r| [r.line, 0]))
                    ]));
                }
            });
            assert_eq!((dropped.unwrap(), json!(found)), (0, stored), "{name} {file}");
            waves += 1;
        }
        let report = json_of(&folder);
        let unattributed = report["unattributed_stall"].as_u64().unwrap();
        assert_eq!(stall(&report["blame"]) + unattributed, stall(&report["waits"]));
        let time = report["time"].as_object().unwrap();
        assert_eq!(
            report["wave_cycles"],
            time.values().map(|cycles| cycles.as_u64().unwrap()).sum::<u64>()
        );
        let checked = sigring::waits::check_trace(&folder, None, |_, _| ()).unwrap();
        assert_eq!((checked.check.unwrap().missing, checked.notes), (vec![], vec![]));
    }
    assert_eq!(waves, 28);
}

/// Four waves that each stall 101 cycles on two loads and an LDS read, then 7 on nothing.
pub fn write_trace(folder: &Path) -> String {
    let wait = "s_waitcnt vmcnt(0) lgkmcnt(0)";
    let code = ["; k", "global_load_dword", "global_load_dword", "ds_read_b32", wait];
    let rows =
        Vec::from_iter((0..).zip(code).map(|(n, text)| json!([text, 0, n, "k.cl:3", 1, 0, 0, 0])));
    let steps =
        [(0, 1), (0, 2), (9, 3), (101, 4), (7, 4)].map(|(stall, line)| [0, 0, stall, 4, line]);
    let wave = json!({"wave": {"begin": 0, "end": 1000, "instructions": steps}}).to_string();
    let files = json!({"0": ["a", 0, 1], "1": ["b", 0, 1], "2": ["c", 0, 1], "3": ["d", 0, 1]});
    let index = json!({"gfxip": 9, "wave_filenames": {"0": {"0": {"0": files}}}});
    fs::write(folder.join("filenames.json"), index.to_string()).unwrap();
    fs::write(folder.join("code.json"), json!({ "code": rows }).to_string()).unwrap();
    ["a", "b", "c", "d"].iter().for_each(|name| fs::write(folder.join(name), &wave).unwrap());
    wave
}

#[test]
fn stall_is_split_by_counter_and_then_by_operation() {
    let folder = tempfile::tempdir().unwrap();
    write_trace(folder.path());
    let report = json_of(folder.path());
    let blame = report["blame"].as_array().unwrap().iter().map(|b| json!([b["line"], b["stall"]]));
    assert_eq!(Value::from_iter(blame), json!([[3, 204], [1, 100], [2, 100]]));
    assert_eq!((stall(&report["sources"]), &report["unattributed_stall"]), (404, &json!(28)));
}

#[test]
fn bad_waves_are_named_and_left_out() {
    let folder = tempfile::tempdir().unwrap();
    let (wave, path) = (write_trace(folder.path()), folder.path());
    fs::remove_file(path.join("a")).unwrap();
    fs::write(path.join("b"), &wave[..40]).unwrap();
    fs::write(path.join("c"), wave.replace("7,4,4]", "7,4,99]")).unwrap();
    assert_eq!(stall(&json_of(path)["waits"]), 108);
    let text = support::succeed(support::sigring().arg("waits").arg(path));
    for expected in ["a: missing", "b: cut off", "c: executes line 99", "10.8% of wave time"] {
        assert!(text.contains(expected), "{text}");
    }
    for (file, content, expected) in [
        ("d", "", "no wave file can be analysed, out of 4"),
        ("code.json", r#"{"code": null}"#, "empty capture: code.json"),
        ("filenames.json", r#"{"wave_filenames": null}"#, "empty capture: filenames.json"),
    ] {
        fs::write(path.join(file), content).unwrap();
        let output = support::sigring().arg("waits").arg(path).output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        assert!(support::stderr(&output).contains(expected), "{output:?}");
    }
}

/// One wave of 1,000 cycles. Each step is `[time, category, stall, duration, line]`.
fn trace_of(mut index: Value, rows: Value, steps: Value) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    index["wave_filenames"] = json!({"0": {"0": {"0": {"0": ["w", 0, 1]}}}});
    let wave = json!({"wave": {"begin": 0, "end": 1000, "instructions": steps}});
    for (name, content) in
        [("filenames.json", index), ("code.json", json!({ "code": rows })), ("w", wave)]
    {
        fs::write(folder.path().join(name), content.to_string()).unwrap();
    }
    folder
}

#[test]
fn wave_time_is_split_by_kind_and_the_code_is_checked() {
    let code = [
        "; k",
        "ds_read_b32 v1, v0",
        "s_barrier",
        "v_mov_b32 v2, v1",
        "s_waitcnt lgkmcnt(0)",
        "s_endpgm",
    ];
    let rows = (0..).zip(code).map(|(n, text)| json!([text, 0, n, "", 1, 4 * n, 0, 0])).collect();
    // The move overlaps the wait, and the end outlasts the wave.
    let steps = json!([
        [20, 5, 6, 10, 1],
        [30, 9, 700, 700, 2],
        [740, 6, 0, 20, 3],
        [750, 9, 200, 200, 4],
        [950, 9, 0, 54, 5]
    ]);
    let folder = trace_of(json!({"gfxip": 9}), rows, steps);
    let expected = json!({
        "issuing": 14, "lgkmcnt": 200, "unattributed": 0, "barriers": 700, "other_stalls": 6,
        "ending": 50, "idle": 30,
    });
    assert_eq!(json_of(folder.path())["time"], expected);
    let report = sigring::waits::check_trace(folder.path(), None, |_, _| ()).unwrap();
    let [missing] = &report.check.unwrap().missing[..] else { panic!() };
    assert_eq!((missing.user.number, missing.operation.number, &*missing.kernel), (3, 1, "k"));
}

#[test]
fn the_older_layout_has_rows_by_position_and_stalls_as_durations() {
    for (family, wait, target) in
        [("vega", "s_waitcnt lgkmcnt(0)", "gfx9"), ("navi", "s_wait_kmcnt 0x0", "gfx12")]
    {
        let code =
            ["; Begin ATT ASM", "; k", "; Addr #0x1000", "s_load_dword s2, s[0:1], 0x0", wait];
        let rows = code.iter().map(|text| json!([text, 100, null, null, 0, 0, 0, 0, 0])).collect();
        let folder =
            trace_of(json!({ "gfxv": family }), rows, json!([[0, 1, 0, 4, 3], [4, 9, 0, 100, 4]]));
        let report = json_of(folder.path());
        let found = json!([
            report["target"],
            report["waits"][0]["kernel"],
            report["blame"][0]["line"],
            stall(&report["blame"])
        ]);
        assert_eq!(found, json!([target, "k", 3, 100]));
    }
}
