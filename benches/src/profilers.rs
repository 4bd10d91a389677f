//! Running the `workload` program under sigring and under its peers.

use std::{
    env,
    fs::{self, File},
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use sigring::sampler::{Clock, Options, record};

/// What one run of the workload measured.
pub struct Outcome {
    /// The time of its timed part.
    pub nanos: u64,
    /// The samples that the profiler kept.
    pub samples: u64,
}

/// The workload's path.
pub fn workload() -> PathBuf {
    sibling("workload")
}

/// Cargo puts our programs beside each other, and one folder above the benchmarks.
pub fn sibling(name: &str) -> PathBuf {
    let program = env::current_exe().expect("the path of this program");
    let mut places = program.ancestors().skip(1).take(2).map(|folder| folder.join(name));
    places
        .find(|path| path.is_file())
        .expect("build it: cargo build --release -p sigring-benches --bins")
}

fn parse(output: &str) -> Outcome {
    let mut numbers = output.split_whitespace().map(|word| word.parse().expect("a number"));
    Outcome { nanos: numbers.next().expect("a time"), samples: numbers.next().expect("a count") }
}

/// Runs a command that ends in the workload, in `folder`.
pub fn run(command: &mut Command, folder: &Path) -> Outcome {
    let output = command.current_dir(folder).output().expect("the program starts");
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    parse(&String::from_utf8_lossy(&output.stdout))
}

/// Runs the workload's `job` under `sigring record`, which must lose nothing.
pub fn run_recorded(job: &[&str], clock: Clock, hz: u32, folder: &Path) -> Outcome {
    let mut command = Command::new(workload());
    command.args(["none", "0"]).args(job);
    record_command(command, clock, hz, folder)
}

/// The same for any command that prints what the workload does.
pub fn record_command(mut command: Command, clock: Clock, hz: u32, folder: &Path) -> Outcome {
    let output = folder.join("output");
    command.stdout(File::create(&output).expect("a scratch file"));
    let recording = record(command, Options::default().hz(hz).clock(clock)).expect("a profile");
    let coverage = recording.profile.coverage();
    assert!(recording.status.success() && coverage.lost == 0, "{coverage:?}");
    Outcome { samples: coverage.samples, ..parse(&fs::read_to_string(output).expect("its output")) }
}

/// The CPU time of the calling thread, on which `record` drains and counts.
pub fn own_cpu_time() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is writable.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &raw mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}
