//! What `record` and `causal` share: the program to run, and how to sample it.

use std::{
    ffi::OsString,
    os::unix::process::ExitStatusExt,
    process::{Command, ExitCode, ExitStatus},
    time::Duration,
};

use sigring::sampler::{Clock, Options};

use crate::{inherited, terminal};

#[derive(clap::Args)]
pub struct Program {
    /// Samples per second of each thread's CPU time
    #[arg(long, value_name = "N", default_value_t = Options::DEFAULT_HZ,
          value_parser = clap::value_parser!(u32).range(1..=i64::from(Options::MAX_HZ)))]
    hz: u32,
    /// What triggers a sample: auto is perf, or the timer where perf events are refused
    #[arg(long, value_enum, default_value_t = ClockChoice::Auto)]
    clock: ClockChoice,
    #[arg(short, long, hide = true, value_name = "PID", value_parser = refuse_to_attach)]
    pid: Option<String>,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

/// Other profilers have this option, so it gets an answer.
fn refuse_to_attach(_: &str) -> Result<String, &'static str> {
    Err(
        "sigring cannot attach to a running process, because its sampler is loaded as a program starts. \
         Start the program under sigring, where `record --delay S --duration S` picks a part of the run. \
         For one that must keep running, use `perf record -g -p PID`, or `py-spy record -p PID` for Python",
    )
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum ClockChoice {
    Auto,
    Perf,
    Timer,
}

impl Program {
    pub fn options(&self) -> Options {
        let options = Options::default().hz(self.hz);
        match self.clock {
            ClockChoice::Auto => options,
            ClockChoice::Perf => options.clock(Clock::Perf),
            ClockChoice::Timer => options.clock(Clock::Timer),
        }
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.command[0]);
        inherited::pass_to(command.args(&self.command[1..]));
        command
    }
}

/// The program's status, unless a file could not be saved.
pub fn exit_code(status: ExitStatus, has_failed: bool) -> ExitCode {
    if let Some(signal) = status.signal() {
        terminal::diagnose(format_args!("the program was ended by signal {signal}"));
    }
    let code = status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1);
    if has_failed { ExitCode::FAILURE } else { ExitCode::from(code as u8) }
}

pub fn seconds_from(least: Duration) -> impl Fn(&str) -> Result<Duration, String> + Clone {
    move |text| {
        let seconds = text.parse().ok().and_then(|number| Duration::try_from_secs_f64(number).ok());
        let seconds = seconds.filter(|seconds| *seconds >= least);
        seconds.ok_or_else(|| format!("give a number of seconds, {} or more", least.as_secs_f64()))
    }
}
