//! The `sigring` command: it parses arguments and prints, and the library does the work.

#[cfg(sampler)]
mod causal;
mod counters;
#[cfg(sampler)]
mod inherited;
mod manual;
mod profile;
#[cfg(sampler)]
mod program;
#[cfg(sampler)]
mod record;
mod terminal;
mod waits;

use std::{io, process::ExitCode};

use clap::{CommandFactory, Parser};

const EXAMPLES: &str = "\
Examples:
  sigring record -o flame.svg -- python3 job.py
  sigring diff before.pb.gz after.pb.gz
  sigring causal -o gains.svg -- ./server
  sigring counters import pmc_*/*.csv -o run.counters
  sigring waits kernel.s

`sigring COMMAND --help` has more.";

/// Profile programs, keep GPU counters, and find what GPU kernels wait for.
#[derive(Parser)]
#[command(name = "sigring", version, after_help = EXAMPLES)]
enum Command {
    #[cfg(sampler)]
    Record(record::Args),
    Report(profile::report::Args),
    Diff(profile::diff::Args),
    #[cfg(sampler)]
    Causal(causal::Args),
    Counters(counters::Args),
    Waits(waits::Args),
    Completions(manual::CompletionsArgs),
    Man(manual::ManArgs),
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        #[cfg(sampler)]
        Command::Record(args) => record::run(args),
        Command::Report(args) => profile::report::run(args),
        Command::Diff(args) => profile::diff::run(args),
        #[cfg(sampler)]
        Command::Causal(args) => causal::run(args),
        Command::Counters(args) => counters::run(args),
        Command::Waits(args) => waits::run(args),
        Command::Completions(args) => manual::completions(args, Command::command()),
        Command::Man(_) => manual::man(Command::command()),
    };
    match outcome {
        Ok(status) => status,
        Err(error) if is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            terminal::diagnose(format_args!("{error:#}"));
            ExitCode::FAILURE
        }
    }
}

fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error
        .chain()
        .filter_map(|cause| cause.downcast_ref::<io::Error>())
        .any(|cause| cause.kind() == io::ErrorKind::BrokenPipe)
}
