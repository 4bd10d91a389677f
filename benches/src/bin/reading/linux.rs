//! `sigring report` beside `go tool pprof -top`, on one file of many distinct stacks. It needs Go, and
//! the command built in the same profile. Its argument is the number of stacks, a million by default.

use std::{
    env, fs,
    io::Read,
    process::{Command, ExitCode, Stdio},
    time::Instant,
};

use sigring::profile::Format;
use sigring_benches::profiles;

/// Seconds, and megabytes resident at most. The command must print `total`.
#[expect(clippy::zombie_processes, reason = "`wait4` reaps it")]
fn measure(command: &mut Command, total: &str) -> (f64, f64) {
    let start = Instant::now();
    let mut child = command.stdout(Stdio::piped()).spawn().expect("the command starts");
    let mut printed = String::new();
    child.stdout.take().expect("it is piped").read_to_string(&mut printed).expect("it prints text");
    // SAFETY: `rusage` is plain data, and the call only fills it.
    let usage = unsafe {
        let mut usage = std::mem::zeroed::<libc::rusage>();
        libc::wait4(child.id() as i32, std::ptr::null_mut(), 0, &raw mut usage);
        usage
    };
    assert!(printed.contains(total), "{command:?} printed no {total:?}:\n{printed}");
    (start.elapsed().as_secs_f64(), usage.ru_maxrss as f64 * 1024.0 / 1e6)
}

pub fn main() -> ExitCode {
    let stacks: u64 = env::args().nth(1).map_or(1_000_000, |count| count.parse().expect("a count"));
    // Another process makes the file, since a child's peak memory starts from its parent's.
    if let Some(file) = env::args_os().nth(2) {
        fs::write(file, profiles::distinct_stacks(stacks, Format::Pprof)).expect("a scratch file");
        return ExitCode::SUCCESS;
    }
    let (folder, this) =
        (tempfile::tempdir().expect("a scratch folder"), env::current_exe().expect("a path"));
    let file = folder.path().join("cpu.pb.gz");
    assert!(
        Command::new(&this)
            .arg(stacks.to_string())
            .arg(&file)
            .status()
            .is_ok_and(|it| it.success())
    );
    // Go builds pprof on first use.
    Command::new("go").args(["tool", "-n", "pprof"]).output().expect("Go is installed");

    let seconds = profiles::STACK_TIME.as_secs_f64() * stacks as f64;
    let ours = measure(
        Command::new(this.with_file_name("sigring")).arg("report").arg(&file),
        &format!("{seconds:.3} s sampled"),
    );
    let mut pprof = Command::new("go");
    pprof.args(["tool", "pprof", "-top", "-nodecount=15", "-unit=s", "-symbolize=none"]).arg(&file);
    let theirs = measure(&mut pprof, &format!("of {seconds}s total"));
    println!("| {stacks} stacks | Time, s | Memory, MB |\n|---|--:|--:|");
    for (name, (seconds, megabytes)) in [("sigring report", ours), ("go tool pprof -top", theirs)] {
        println!("| `{name}` | {seconds:.2} | {megabytes:.0} |");
    }
    ExitCode::from(u8::from(ours.0 >= theirs.0 || ours.1 >= theirs.1))
}
