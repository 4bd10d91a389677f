//! `sigring record`.

mod report;
mod saving;

use std::{process::ExitCode, time::Duration};

use clap::builder::{PathBufValueParser, TypedValueParser};
use sigring::{
    profile::{Format, Output},
    sampler::{self, Schedule},
};

use crate::program::{self, Program, seconds_from};

const EXAMPLES: &str = "\
Examples:
  sigring record -o flame.svg -- python3 job.py
  sigring record --wall -o waits.svg -- ./server
  sigring record --hz 5000 -o cpu.pb.gz -o cpu.folded -- make -j8
  sigring record --delay 30 --duration 10 -o timeline.json.gz -- ./server --port 8080
  sigring record --follow --every 60 --keep 24 -o cpu.pb.gz -- ./server --daemonize

The report goes to standard error. The exit status is the program's, 128+N after signal N, or 1 if
a file could not be saved.";

/// Run a program, and report where its time goes
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Save the profile as a flame graph (.svg), pprof (.pb.gz), folded stacks (.folded) or a timeline (.json.gz); repeatable
    #[arg(short, long = "output", value_name = "FILE", value_parser = PathBufValueParser::new().try_map(Output::new))]
    outputs: Vec<Output>,
    /// Also sample where threads are blocked or wait for a core, without waking them
    #[arg(long)]
    wall: bool,
    /// Keep no sample for the first S seconds
    #[arg(long, value_name = "S", value_parser = seconds_from(Duration::ZERO))]
    delay: Option<Duration>,
    /// Sample for S seconds, write the files, and let the program run on
    #[arg(long, value_name = "S", value_parser = seconds_from(Schedule::SHORTEST_INTERVAL))]
    duration: Option<Duration>,
    /// Also write each S seconds as they end: cpu.pb.gz gives cpu.0001.pb.gz and so on
    #[arg(long, value_name = "S", requires = "outputs", value_parser = seconds_from(Schedule::SHORTEST_INTERVAL))]
    every: Option<Duration>,
    /// Keep only the newest N intervals, and none of an earlier run's
    #[arg(long, value_name = "N", requires = "every", value_parser = clap::value_parser!(u64).range(1..))]
    keep: Option<u64>,
    /// Go on until the last sampled process has ended, as for a daemon
    #[arg(long)]
    follow: bool,
    /// Keep the Python interpreter's own frames, which otherwise count as the Python function that calls them
    #[arg(long)]
    native: bool,
    #[command(flatten)]
    program: Program,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    args.outputs.iter().try_for_each(Output::check)?;
    if args.every.is_some() {
        args.outputs.iter().try_for_each(|output| output.interval(1).check())?;
    }
    let has_timeline = args.outputs.iter().any(|output| output.format() == Format::Timeline);
    let options = args.program.options().timeline(has_timeline).wall(args.wall).native(args.native);
    let schedule = Schedule::default().delay(args.delay.unwrap_or_default()).follow(args.follow);
    let schedule = args.duration.into_iter().fold(schedule, Schedule::duration);
    let schedule = args.every.into_iter().fold(schedule, Schedule::every);

    let mut saver = saving::Saver::new(&args.outputs, args.keep);
    let recording =
        sampler::record_with(args.program.command(), options, schedule, |it| saver.take(it))?;
    Ok(program::exit_code(recording.status, saver.has_failed))
}
