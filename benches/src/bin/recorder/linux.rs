//! Records the command in its arguments. It then prints its own CPU time as a percentage of the
//! command's, before and after writing a flame graph, its wake-ups a second, and its peak memory in MB.

use std::{env, fs, hint::black_box, io, mem, process::Command, time::Instant};

use sigring::{
    profile::Format,
    sampler::{Options, record},
};

pub fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut arguments = env::args_os().skip(1);
    let mut command = Command::new(arguments.next().ok_or("usage: recorder PROGRAM [ARG]...")?);
    command.args(arguments).stdout(io::stderr());
    let start = Instant::now();
    let recording = record(command, Options::default())?;
    assert!(recording.status.success(), "the program failed");
    let covered = recording.profile.coverage().covered_time().as_secs_f64();
    let percent = |usage: &libc::rusage| {
        let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
        100.0 * (seconds(usage.ru_utime) + seconds(usage.ru_stime)) / covered
    };
    black_box((recording.profile.functions(), recording.profile.lines()));
    let named = usage();
    recording.profile.write(Format::FlameGraph, io::sink())?;
    let drawn = usage();
    println!(
        "{} {} {} {}",
        percent(&named),
        percent(&drawn),
        drawn.ru_nvcsw as f64 / start.elapsed().as_secs_f64(),
        peak_megabytes().ok_or("/proc/self/status has no VmHWM")?
    );
    Ok(())
}

/// `ru_maxrss` would start from the peak of the process that started this one.
fn peak_megabytes() -> Option<f64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    Some(line.trim_end_matches("kB").trim().parse::<f64>().ok()? / 1024.0)
}

fn usage() -> libc::rusage {
    // SAFETY: `rusage` is plain data, and the call only fills it.
    unsafe {
        let mut usage = mem::zeroed();
        libc::getrusage(libc::RUSAGE_SELF, &raw mut usage);
        usage
    }
}
