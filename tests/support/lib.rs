//! What the tests and the fuzz targets share.

pub mod eh_frame;
mod llvm;

use std::{
    env,
    io::{self, Write},
    path::PathBuf,
    process::{Command, Output},
    sync::{Mutex, MutexGuard, PoisonError},
};

pub use llvm::{llvm, llvm_path};

/// The same cases on every run.
#[cfg(feature = "proptest")]
pub fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Config::default() }
}

/// The command under test.
pub fn sigring() -> Command {
    // Cargo names it. A test binary that is run by hand lies in `deps`, beside it.
    let beside = || env::current_exe().unwrap().ancestors().nth(2).unwrap().join("sigring");
    Command::new(env::var_os("CARGO_BIN_EXE_sigring").map_or_else(beside, PathBuf::from))
}

/// Says that the calling test is skipped. Under `.ci/run`, which installs everything, it fails.
pub fn skip(reason: &str) {
    assert!(env::var_os("SIGRING_NO_SKIP").is_none(), "{reason}");
    report_skip(reason);
}

#[expect(clippy::explicit_write, reason = "the harness hides `eprintln!` when a test passes")]
fn report_skip(reason: &str) {
    let test = std::thread::current();
    writeln!(io::stderr(), "skipped {}: {reason}", test.name().unwrap_or("a test")).unwrap();
}

/// A path in the public data, or `None` after saying that the test is skipped.
pub fn test_data(relative: &str) -> Option<PathBuf> {
    let root = env::var_os("SIGRING_TEST_DATA");
    if root.is_none() {
        let say = if env::var_os("SIGRING_MAY_LACK_DATA").is_some() { report_skip } else { skip };
        say("SIGRING_TEST_DATA is not set");
    }
    Some(PathBuf::from(root?).join(relative))
}

/// Where a program is, or `None` after saying that the test is skipped.
pub fn tool(name: &str) -> Option<PathBuf> {
    let found =
        search_path().into_iter().map(|folder| folder.join(name)).find(|path| path.is_file());
    if found.is_none() {
        skip(&format!("{name} is not installed"));
    }
    found
}

fn search_path() -> Vec<PathBuf> {
    env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect()
}

/// Keeps the other tests that call this from running. A thread that shares its core can dodge the
/// scheduler tick, and with it the timer clock.
pub fn alone() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs a command that must succeed, and returns its standard output.
pub fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let (status, printed) = (output.status, String::from_utf8_lossy(&output.stdout));
    assert!(status.success(), "{command:?}: {status}\n{printed:.4000}\n{}", stderr(&output));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

pub fn stderr(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into_owned()
}

/// Gives up the controlling terminal, for the programs that this one starts too. On a terminal the
/// sampler has no spare signal, and the tests should not depend on where they are run.
#[cfg(target_os = "linux")]
pub fn leave_terminal() {
    use std::os::fd::AsRawFd;

    if let Ok(terminal) = std::fs::File::open("/dev/tty") {
        // SAFETY: the request takes no argument.
        unsafe { libc::ioctl(terminal.as_raw_fd(), libc::TIOCNOTTY) };
    }
}
