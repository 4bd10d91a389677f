//! How much each profiler slows a program down, and the rate that it really delivers. It needs
//! Debian's linux-perf and libgoogle-perftools4.

use std::{path::Path, process::Command};

use sigring_benches::{
    median,
    profilers::{Outcome, run, run_recorded, workload},
};

const ROUNDS: usize = 7;

fn alone(profiler: &str, hz: u32, folder: &Path) -> Outcome {
    run(Command::new(workload()).args([profiler, &hz.to_string(), "compute"]), folder)
}

fn under_perf(hz: u32, folder: &Path) -> Outcome {
    let mut command = Command::new("perf");
    command.args([
        "record",
        "-q",
        "--no-buildid",
        "-e",
        "task-clock",
        "--call-graph",
        "dwarf",
        "-F",
        &hz.to_string(),
    ]);
    let outcome = run(command.arg(workload()).args(["none", "0", "compute"]), folder);
    let script =
        Command::new("perf").args(["script", "-F", "tid", "-G"]).current_dir(folder).output();
    let lines = script.expect("perf starts").stdout;
    Outcome {
        samples: String::from_utf8_lossy(&lines).split_whitespace().count() as u64,
        ..outcome
    }
}

fn main() {
    type Profiler = fn(u32, &Path) -> Outcome;
    let profilers: [(&str, Profiler); 3] = [
        ("`sigring record`", |hz, folder| run_recorded(&["compute"], hz, folder)),
        ("`perf record --call-graph dwarf`", under_perf),
        ("gperftools", |hz, folder| alone("gperftools", hz, folder)),
    ];
    let folder = tempfile::tempdir().expect("a scratch folder");
    println!("| Asked, Hz | Profiler | Slowdown | Delivered, Hz |\n|--:|---|--:|--:|");
    for hz in [100, 1000, 10_000] {
        let mut results = profilers.map(|_| (Vec::new(), Vec::new()));
        for _ in 0..ROUNDS {
            let plain = alone("none", 0, folder.path()).nanos as f64;
            for ((_, profiler), (slowdowns, rates)) in profilers.iter().zip(&mut results) {
                let outcome = profiler(hz, folder.path());
                slowdowns.push(100.0 * (outcome.nanos as f64 / plain - 1.0));
                rates.push(outcome.samples as f64 * 1e9 / outcome.nanos as f64);
            }
        }
        for ((name, _), (slowdowns, rates)) in profilers.iter().zip(&results) {
            println!("| {hz} | {name} | {:.1}% | {:.0} |", median(slowdowns), median(rates));
        }
    }
}
