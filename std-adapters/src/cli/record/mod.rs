//! `sigring record`.

mod inherited;
mod report;
mod saving;

use std::{
    ffi::OsString,
    os::unix::process::ExitStatusExt,
    process::{Command, ExitCode},
    time::Duration,
};

use clap::builder::{PathBufValueParser, TypedValueParser};
use sigring::{
    profile::{Format, Output},
    sampler::{self, Clock, Options, Schedule},
};

use crate::terminal;

const EXAMPLES: &str = "\
Examples:
  sigring record -o flame.svg -- python3 job.py
  sigring record --hz 5000 -o cpu.pb.gz -o cpu.folded -- make -j8
  sigring record --delay 30 --duration 10 -o timeline.json.gz -- ./server --port 8080
  sigring record --follow --every 60 --keep 24 -o cpu.pb.gz -- ./server --daemonize

The report goes to standard error. The exit status is the program's, or 128+N after signal N.";

/// Run a program, and report where its CPU time goes
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Samples per second of each thread's CPU time
    #[arg(long, value_name = "N", default_value_t = Options::DEFAULT_HZ,
          value_parser = clap::value_parser!(u32).range(1..=i64::from(Options::MAX_HZ)))]
    hz: u32,
    /// What triggers a sample: auto is perf, or the timer where perf events are refused
    #[arg(long, value_enum, default_value_t = ClockChoice::Auto)]
    clock: ClockChoice,
    /// Save the profile as a flame graph (.svg), pprof (.pb.gz), folded stacks (.folded) or a timeline (.json.gz); repeatable
    #[arg(short, long = "output", value_name = "FILE", value_parser = PathBufValueParser::new().try_map(Output::new))]
    outputs: Vec<Output>,
    /// Keep no sample for the first S seconds
    #[arg(long, value_name = "S", value_parser = seconds_from(Duration::ZERO))]
    delay: Option<Duration>,
    /// Sample for S seconds, write the files, and let the program run on
    #[arg(long, value_name = "S", value_parser = seconds_from(Schedule::SHORTEST_INTERVAL))]
    duration: Option<Duration>,
    /// Also write each S seconds as they end: cpu.pb.gz gives cpu.0001.pb.gz and so on
    #[arg(long, value_name = "S", requires = "outputs", value_parser = seconds_from(Schedule::SHORTEST_INTERVAL))]
    every: Option<Duration>,
    /// Keep only the newest N intervals
    #[arg(long, value_name = "N", requires = "every", value_parser = clap::value_parser!(u64).range(1..))]
    keep: Option<u64>,
    /// Go on until the last sampled process has ended, as for a daemon
    #[arg(long)]
    follow: bool,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum ClockChoice {
    Auto,
    Perf,
    Timer,
}

fn seconds_from(least: Duration) -> impl Fn(&str) -> Result<Duration, String> + Clone {
    move |text| {
        let seconds = text.parse().ok().and_then(|number| Duration::try_from_secs_f64(number).ok());
        let seconds = seconds.filter(|seconds| *seconds >= least);
        seconds.ok_or_else(|| format!("give a number of seconds, {} or more", least.as_secs_f64()))
    }
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    args.outputs.iter().try_for_each(Output::check)?;
    if args.every.is_some() {
        args.outputs.iter().try_for_each(|output| output.interval(1).check())?;
    }
    let has_timeline = args.outputs.iter().any(|output| output.format() == Format::Timeline);
    let options = Options::default().hz(args.hz).timeline(has_timeline);
    let options = match args.clock {
        ClockChoice::Auto => options,
        ClockChoice::Perf => options.clock(Clock::Perf),
        ClockChoice::Timer => options.clock(Clock::Timer),
    };
    let schedule = Schedule::default().delay(args.delay.unwrap_or_default()).follow(args.follow);
    let schedule = args.duration.into_iter().fold(schedule, Schedule::duration);
    let schedule = args.every.into_iter().fold(schedule, Schedule::every);
    let mut command = Command::new(&args.command[0]);
    inherited::pass_to(command.args(&args.command[1..]));

    let mut saver = saving::Saver::new(&args.outputs, args.keep);
    let status = sampler::record_with(command, options, schedule, |it| saver.take(it))?.status;
    if let Some(signal) = status.signal() {
        terminal::diagnose(format_args!("the program was ended by signal {signal}"));
    }
    let code = status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1);
    Ok(if saver.has_failed { ExitCode::FAILURE } else { ExitCode::from(code as u8) })
}
