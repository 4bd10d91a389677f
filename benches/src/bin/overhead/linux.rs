//! How much each profiler slows a program down, and the rate that it really delivers. It needs
//! Debian's linux-perf and libgoogle-perftools4.

use std::{path::Path, process::Command};

use sigring::sampler::Clock;
use sigring_benches::{
    median,
    profilers::{Outcome, run, run_recorded, workload},
    quantiles,
};

/// Each rate, and its rounds. A small slowdown takes more to tell from noise.
const RATES: [(u32, usize); 3] = [(100, 61), (1000, 31), (10_000, 11)];

fn alone(profiler: &str, hz: u32, folder: &Path) -> Outcome {
    run(Command::new(workload()).args([profiler, &hz.to_string(), "compute"]), folder)
}

fn under_perf(hz: u32, folder: &Path) -> Outcome {
    let mut command = Command::new("perf");
    // With no `-o`, perf would write its data into the workload's pipe.
    command.args(["record", "-q", "-o", "perf.data", "--no-buildid", "-e", "task-clock"]);
    command.args(["--call-graph", "dwarf", "-F", &hz.to_string()]);
    let outcome = run(command.arg(workload()).args(["none", "0", "compute"]), folder);
    let script = Command::new("perf")
        .args(["script", "-i", "perf.data", "-F", "tid", "-G"])
        .current_dir(folder)
        .output();
    let lines = script.expect("perf starts").stdout;
    Outcome {
        samples: String::from_utf8_lossy(&lines).split_whitespace().count() as u64,
        ..outcome
    }
}

pub fn main() {
    type Profiler = fn(u32, &Path) -> Outcome;
    let profilers: [(&str, Profiler); 4] = [
        ("`sigring record`", |hz, folder| run_recorded(&["compute"], Clock::Perf, hz, folder)),
        ("`sigring record --clock timer`", |hz, folder| run_recorded(&["compute"], Clock::Timer, hz, folder)),
        ("`perf record --call-graph dwarf`", under_perf),
        ("gperftools", |hz, folder| alone("gperftools", hz, folder)),
    ];
    let folder = tempfile::tempdir().expect("a scratch folder");
    println!(
        "| Asked, Hz | Profiler | Slowdown | Quartiles | Delivered, Hz |\n|--:|---|--:|--:|--:|"
    );
    for (hz, rounds) in RATES {
        let mut results = profilers.map(|_| (Vec::new(), Vec::new()));
        for _ in 0..rounds {
            let plain = alone("none", 0, folder.path()).nanos as f64;
            for ((_, profiler), (slowdowns, rates)) in profilers.iter().zip(&mut results) {
                let outcome = profiler(hz, folder.path());
                slowdowns.push(100.0 * (outcome.nanos as f64 / plain - 1.0));
                rates.push(outcome.samples as f64 * 1e9 / outcome.nanos as f64);
            }
        }
        for ((name, _), (slowdowns, rates)) in profilers.iter().zip(&results) {
            let ([low, slowdown, high], rate) =
                (quantiles(slowdowns, [0.25, 0.5, 0.75]), median(rates));
            println!("| {hz} | {name} | {slowdown:.1}% | {low:.1} to {high:.1} | {rate:.0} |");
        }
    }
}
