//! `sigring record`.

mod inherited;
mod report;

use std::{
    ffi::OsString,
    io,
    os::unix::process::ExitStatusExt,
    process::{Command, ExitCode},
};

use clap::builder::{PathBufValueParser, TypedValueParser};
use sigring::{
    profile::Output,
    sampler::{self, Clock, Options},
};

use crate::terminal;

const EXAMPLES: &str = "\
Examples:
  sigring record -o flame.svg -- python3 job.py
  sigring record --hz 5000 -o cpu.pb.gz -o cpu.folded -- make -j8
  sigring record --clock timer -- ./server --port 8080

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
    /// Save the profile as a flame graph (.svg), pprof (.pb.gz) or folded stacks (.folded); repeatable
    #[arg(short, long = "output", value_name = "FILE", value_parser = PathBufValueParser::new().try_map(Output::new))]
    outputs: Vec<Output>,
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

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    args.outputs.iter().try_for_each(Output::check)?;
    let options = Options::default().hz(args.hz);
    let options = match args.clock {
        ClockChoice::Auto => options,
        ClockChoice::Perf => options.clock(Clock::Perf),
        ClockChoice::Timer => options.clock(Clock::Timer),
    };
    let mut command = Command::new(&args.command[0]);
    inherited::pass_to(command.args(&args.command[1..]));
    let sampler::Recording { status, profile, .. } = sampler::record(command, options)?;

    // One failure must not cost the other files, nor the report.
    let saved: Vec<_> =
        args.outputs.iter().map(|output| output.save(&profile).map(|()| output.path())).collect();
    // With standard error closed there is nobody left to tell.
    let _ = report::write(&profile, &mut io::stderr().lock());
    if let Some(signal) = status.signal() {
        terminal::diagnose(format_args!("the program was ended by signal {signal}"));
    }
    if saved.is_empty() {
        terminal::diagnose("for a flame graph, add -o FILE.svg");
    }
    let mut code = status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1);
    for outcome in saved {
        match outcome {
            Ok(path) => terminal::diagnose(format_args!("wrote {}", path.display())),
            Err(error) => {
                terminal::diagnose(format_args!("{:#}", anyhow::Error::from(error)));
                code = 1;
            }
        }
    }
    Ok(ExitCode::from(code as u8))
}
