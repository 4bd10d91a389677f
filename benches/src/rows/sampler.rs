//! What one sample costs, at the bottom of 30 frames. Each profiler gets a process of its own.

use std::{process::Command, time::Duration};

use sigring::sampler::Clock;

use crate::{
    Case, Lap, Row,
    profilers::{self, Outcome},
};

const SIGNALS: u64 = 1000;

pub fn cases() -> Vec<Case> {
    let case = |kib: u32| Case::new(format!("sample/{kib} KiB of stack"), move || row(kib));
    let python = |khz: u32| {
        Case::new(format!("sample/30 Python frames at {khz} kHz"), move || python(1000 * khz))
    };
    vec![
        case(8),
        case(32),
        Case::new("sample/taken from a thread at 10 kHz", gaps),
        python(1),
        python(10),
    ]
}

fn lap(outcome: Outcome, fewest_samples: u64) -> Lap {
    assert!(outcome.samples >= fewest_samples, "only {} samples were kept", outcome.samples);
    Lap::new(Duration::from_nanos(outcome.nanos), SIGNALS)
}

/// A raised signal with its delivery, and for sigring all that the collector then does with it.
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
        let record = |job: [String; 4]| {
            let before = profilers::own_cpu_time();
            // The perf clock would pass over these signals, which outrun the thread's CPU time.
            let job = job.each_ref().map(String::as_str);
            let outcome = profilers::run_recorded(&job, Clock::Timer, 1, folder.path());
            (outcome, profilers::own_cpu_time() - before)
        };
        // No profiler's start is counted.
        let mut idle = job(libc::SIGURG);
        idle[2] = "0".into();
        let ((_, start), (outcome, collector)) = (record(idle), record(job(libc::SIGURG)));
        let lap = lap(outcome, SIGNALS);
        Lap { elapsed: lap.elapsed + collector.saturating_sub(start), ..lap }
    })
    .peer("gperftools", peer("gperftools"))
    .peer("pprof-rs", peer("pprof-rs"))
    .peer("empty handler", peer("empty-handler"))
    .goal(2.0, &["gperftools"])
    .goal(1.0, &["pprof-rs"])
    .show(&["empty handler"])
}

/// The gap that a real clock leaves in a loop which reads the time.
fn gaps() -> Row {
    let lap = |outcome: Outcome| Lap::new(Duration::from_nanos(outcome.nanos), 1);
    let peer = move |name: &'static str| {
        move || {
            let mut command = Command::new(profilers::workload());
            lap(profilers::run(command.args([name, "10000", "gaps"]), &std::env::temp_dir()))
        }
    };
    let folder = tempfile::tempdir().unwrap();
    Row::ours(move || lap(profilers::run_recorded(&["gaps"], Clock::Perf, 10_000, folder.path())))
        .peer("empty handler", peer("signalling-event"))
        .peer("silent perf event", peer("silent-event"))
        .goal(1.0 / 1.1, &["empty handler"])
        .goal(1.0 / 1.5, &["silent perf event"])
}

/// The same gap under 30 Python functions, and under 30 native ones. `PYTHON` names the interpreter.
fn python(hz: u32) -> Row {
    let lap = |outcome: Outcome| Lap::new(Duration::from_nanos(outcome.nanos), 1);
    let [folder, other] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    Row::ours(move || {
        let mut command =
            Command::new(std::env::var_os("PYTHON").unwrap_or("/usr/bin/python3".into()));
        command.args(["-c", include_str!("../../python/gaps.py")]);
        lap(profilers::record_command(command, Clock::Perf, hz, folder.path()))
    })
    .peer("30 native frames", move || {
        lap(profilers::run_recorded(&["gaps"], Clock::Perf, hz, other.path()))
    })
    .goal(1.0 / 1.25, &["30 native frames"])
}
