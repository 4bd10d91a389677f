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
    }
    assert_eq!(waves, 28);
}

/// Four waves that each stall 101 cycles on two loads and an LDS read, then 7 on nothing.
fn write_trace(folder: &Path) -> String {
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
        ("d", "", "none of the 4 wave files"),
        ("code.json", r#"{"code": null}"#, "empty capture: code.json"),
        ("filenames.json", r#"{"wave_filenames": null}"#, "empty capture: filenames.json"),
    ] {
        fs::write(path.join(file), content).unwrap();
        let output = support::sigring().arg("waits").arg(path).output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        assert!(support::stderr(&output).contains(expected), "{output:?}");
    }
}
