//! What the recorder itself may use. These rows have a limit in place of a peer.

use std::{path::Path, process::Command};

use crate::profilers;

/// The figures that the `recorder` program prints.
#[derive(Clone, Copy)]
enum Figure {
    CpuPercent,
    CpuPercentDrawn,
    WakeUps,
    Megabytes,
}

struct Budget {
    name: &'static str,
    figure: Figure,
    limit: f64,
}

type Job = fn(&Path) -> Vec<String>;

const fn budget(name: &'static str, figure: Figure, limit: f64) -> Budget {
    Budget { name, figure, limit }
}

const JOBS: [(Job, &[Budget]); 3] = [
    (
        compile,
        &[
            budget("recorder/CPU, % of a C++ compile's", Figure::CpuPercent, 3.0),
            budget("recorder/the same, with a flame graph", Figure::CpuPercentDrawn, 3.0),
        ],
    ),
    (sleep, &[budget("recorder/wake-ups a second, asleep", Figure::WakeUps, 20.0)]),
    (
        build,
        &[
            budget("recorder/CPU, % of a cargo build's", Figure::CpuPercentDrawn, 3.0),
            budget("recorder/MB on a cargo build", Figure::Megabytes, 300.0),
        ],
    ),
];

fn words(words: &[&str]) -> Vec<String> {
    words.iter().map(|word| word.to_string()).collect()
}

fn compile(folder: &Path) -> Vec<String> {
    let source = folder.join("patterns.cpp");
    let text = "#include <regex>\n\
        bool narrow(std::string text) { return std::regex_search(text, std::regex(text)); }\n\
        bool wide(std::wstring text) { return std::regex_search(text, std::wregex(text)); }\n";
    std::fs::write(&source, text).expect("a scratch file");
    words(&["c++", "-O1", "-c", &source.to_string_lossy(), "-o", "/dev/null"])
}

fn sleep(_: &Path) -> Vec<String> {
    words(&["sleep", "5"])
}

/// The command and all that it depends on, unoptimized.
fn build(folder: &Path) -> Vec<String> {
    let manifest = concat!(env!("CARGO_MANIFEST_DIR"), "/../std-adapters/Cargo.toml");
    let (target, quick) = (folder.to_string_lossy(), "--config=profile.dev.opt-level=0");
    words(&[
        env!("CARGO"),
        "build",
        "--quiet",
        quick,
        "--manifest-path",
        manifest,
        "--target-dir",
        &target,
    ])
}

/// Prints a table of the rows that are wanted, and says of each whether it is within its limit.
pub fn judge(is_wanted: impl Fn(&str) -> bool) -> Vec<bool> {
    let mut verdicts = Vec::new();
    // The last job takes minutes, and runs the same code as the first.
    let jobs = &JOBS[..JOBS.len() - usize::from(crate::runs_once())];
    for (job, budgets) in jobs.iter().filter(|(_, rows)| rows.iter().any(|row| is_wanted(row.name)))
    {
        if verdicts.is_empty() {
            println!(
                "\n| {:<44} |     Ours | Limit        |\n|{:-<46}|{:-<9}:|{:-<14}|",
                "Row", "", "", ""
            );
        }
        let folder = tempfile::tempdir().expect("a scratch folder");
        let output = Command::new(profilers::sibling("recorder")).args(job(folder.path())).output();
        let output = output.expect("the recorder starts");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let figures = String::from_utf8_lossy(&output.stdout);
        let figures: Vec<f64> =
            figures.split_whitespace().map(|it| it.parse().expect("a number")).collect();
        for Budget { name, figure, limit } in *budgets {
            let ours = figures[*figure as usize];
            let verdict = format!("{limit} {}", if ours < *limit { "met" } else { "MISSED" });
            println!("| {name:<44} | {ours:>8.1} | {verdict:<12} |");
            verdicts.push(ours < *limit);
        }
    }
    verdicts
}
