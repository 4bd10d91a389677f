//! Records the command in its arguments and writes the flame graph to nowhere. It then prints its own
//! CPU time as a percentage of the command's, its wake-ups a second, and its peak memory in MB.

use std::{env, io, mem, process::Command, time::Instant};

use sigring::{
    profile::Format,
    sampler::{Options, record},
};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut arguments = env::args_os().skip(1);
    let mut command = Command::new(arguments.next().ok_or("usage: recorder PROGRAM [ARG]...")?);
    command.args(arguments).stdout(io::stderr());
    let start = Instant::now();
    let recording = record(command, Options::default())?;
    assert!(recording.status.success(), "the program failed");
    recording.profile.write(Format::FlameGraph, io::sink())?;

    // SAFETY: `rusage` is plain data, and the call only fills it.
    let usage = unsafe {
        let mut usage: libc::rusage = mem::zeroed();
        libc::getrusage(libc::RUSAGE_SELF, &raw mut usage);
        usage
    };
    let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
    let own = seconds(usage.ru_utime) + seconds(usage.ru_stime);
    println!(
        "{} {} {}",
        100.0 * own / recording.profile.coverage().covered_time().as_secs_f64(),
        usage.ru_nvcsw as f64 / start.elapsed().as_secs_f64(),
        usage.ru_maxrss as f64 / 1024.0
    );
    Ok(())
}
