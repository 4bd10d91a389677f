//! What one sample costs the program: a signal raised at the bottom of 30 frames, its delivery
//! included. Each profiler gets a process of its own.

use std::{process::Command, time::Duration};

use crate::{
    Case, Lap, Row,
    profilers::{self, Outcome},
};

const SIGNALS: u64 = 500;

pub fn cases() -> Vec<Case> {
    let case = |kib: u32| Case::new(format!("sample/{kib} KiB of stack"), move || row(kib));
    vec![case(8), case(32)]
}

fn lap(outcome: Outcome, fewest_samples: u64) -> Lap {
    assert!(outcome.samples >= fewest_samples, "only {} samples were kept", outcome.samples);
    Lap { elapsed: Duration::from_nanos(outcome.nanos), operations: SIGNALS }
}

fn row(kib: u32) -> Row {
    let job = move |signal: i32| {
        ["raise".into(), signal.to_string(), SIGNALS.to_string(), kib.to_string()]
    };
    let peer = |name: &'static str| {
        let folder = tempfile::tempdir().unwrap();
        move || {
            let mut command = Command::new(profilers::workload());
            lap(
                profilers::run(command.args([name, "1"]).args(job(libc::SIGPROF)), folder.path()),
                SIGNALS,
            )
        }
    };
    let folder = tempfile::tempdir().unwrap();
    Row::ours(move || {
        let job: [String; 4] = job(libc::SIGURG);
        lap(profilers::run_recorded(&job.each_ref().map(String::as_str), 1, folder.path()), SIGNALS)
    })
    .peer("gperftools", peer("gperftools"))
    .peer("pprof-rs", peer("pprof-rs"))
    .peer("empty handler", peer("empty-handler"))
    .goal(2.0, &["gperftools"])
    .goal(1.0, &["pprof-rs"])
    .show(&["empty handler"])
}
