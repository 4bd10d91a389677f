//! The in-process sampler, on both clocks.
#![cfg(sampler)]

mod awkward;
mod labels;
mod lifecycle;
mod wall;

use sigring_test_support as support;

use std::{env, hint::black_box, process::Command, time::Duration};

use sigring::{
    profile::Profile,
    sampler::{Clock, Error, Options, Sampler},
};

fn cpu_time() -> Duration {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `now` is writable.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &raw mut now) };
    Duration::new(now.tv_sec as u64, now.tv_nsec as u32)
}

/// Returns the seconds that it really took, since it overshoots.
#[inline(never)]
fn burn(millis: u64) -> f64 {
    let start = cpu_time();
    while cpu_time() - start < Duration::from_millis(millis) {
        for i in 0..200_000 {
            black_box(i);
        }
    }
    (cpu_time() - start).as_secs_f64()
}

/// Runs `test` with each clock that the kernel grants, while no other test runs.
fn on_each_clock(test: impl Fn(Options)) {
    let _alone = support::alone();
    support::leave_terminal();
    for clock in [Clock::Perf, Clock::Timer] {
        let options = Options::default().clock(clock);
        match Sampler::start_with(options).map(drop) {
            Err(Error::PerfRefused(_)) => support::skip("perf events are refused"),
            _ => test(options),
        }
    }
}

/// The time in whole stacks that have a function whose name ends so.
fn seconds_in(profile: &Profile, function: &str) -> f64 {
    let stacks = profile.stacks().filter(|stack| stack.frames[0] != "[truncated]");
    let stacks = stacks.filter(|stack| stack.frames.iter().any(|name| name.ends_with(function)));
    stacks.map(|stack| stack.time.as_secs_f64()).sum()
}

#[test]
fn it_works_under_a_debugger() {
    let Some(gdb) = support::tool("gdb") else { return };
    let _alone = support::alone();
    let mut command = Command::new(gdb);
    command
        .args(["-nx", "-q", "-batch", "-readnever", "-ex", "run", "--args"])
        .arg(env::current_exe().unwrap());
    let log = support::succeed(command.arg("lifecycle::it_starts_and_stops"));
    assert!(log.contains("1 passed") && log.contains("exited normally"), "{log}");
}

#[test]
fn it_works_for_an_unprivileged_user() {
    use std::os::{fd::AsRawFd, unix::process::CommandExt};

    // SAFETY: geteuid takes no arguments.
    if unsafe { libc::geteuid() } != 0 {
        return support::skip("the other tests are unprivileged already");
    }
    let _alone = support::alone();
    // By descriptor, because that user may not be able to reach the build folder. The frames then
    // get their names through `/proc/self/exe`.
    let tests = std::fs::File::open(env::current_exe().unwrap()).unwrap();
    let mut command = Command::new(format!("/proc/self/fd/{}", tests.as_raw_fd()));
    let log = support::succeed(command.uid(65534).gid(65534).current_dir("/").args([
        "lifecycle::",
        "awkward::",
        "wall::",
    ]));
    assert!(log.contains("test result: ok") && !log.contains(" 0 passed"), "{log}");
}
