//! `sigring causal`.

use std::{
    io::{self, Write},
    process::ExitCode,
    time::Duration,
};

use clap::builder::{NonEmptyStringValueParser, PathBufValueParser, TypedValueParser};
use sigring::{
    causal::{Measure, Output, Point, Report, Setup},
    sampler,
};

use crate::{
    program::{self, Program, seconds_from},
    terminal::{self, fit},
};

const EXAMPLES: &str = "\
Examples:
  sigring causal -o gains.svg -- ./server
  sigring causal --target compress --target queue.c:120 --seconds 20 -o gains.json -- ./pipeline

The program runs once, and needs a progress point, unless --rerun is given.
The report goes to standard error. The exit status is the program's, 128+N after signal N, or 1 if
a file could not be saved.";

/// Run a program, and find what it would gain from making each function faster
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A function with all that it calls, or a source line; repeatable. Without it, the samples decide
    #[arg(long = "target", value_name = "FUNCTION|FILE:LINE", value_parser = NonEmptyStringValueParser::new())]
    targets: Vec<String>,
    /// End the experiments after S seconds. The default is the program's end, or 30 s or more of reruns
    #[arg(long, value_name = "S", value_parser = seconds_from(Duration::from_millis(100)))]
    seconds: Option<Duration>,
    /// Run a short program, or one with no progress point, many times. Only the first run's output is kept
    #[arg(long)]
    rerun: bool,
    /// Go on until the last of the program's processes has ended, as for a daemon
    #[arg(long)]
    follow: bool,
    /// Go by the progress point of this name, and not by the busiest
    #[arg(long, value_name = "NAME")]
    progress: Option<String>,
    /// Save the result as plots (.svg), for Coz's viewer (.coz) or as JSON (.json); repeatable
    #[arg(short, long = "output", value_name = "FILE", value_parser = PathBufValueParser::new().try_map(Output::new))]
    outputs: Vec<Output>,
    #[command(flatten)]
    program: Program,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    args.outputs.iter().try_for_each(Output::check)?;
    let setup = args.targets.iter().fold(Setup::default(), |setup, name| setup.target(name));
    let setup = args.seconds.into_iter().fold(setup, Setup::duration);
    let setup = args.progress.iter().fold(setup, |setup, name| setup.progress(name));
    let setup = if args.rerun { setup.rerun() } else { setup };
    let setup = if args.follow { setup.follow() } else { setup };
    let mut has_failed = false;
    let findings =
        sampler::causal(args.program.command(), args.program.options(), &setup, |report| {
            // With standard error closed there is nobody left to tell.
            let _ = write(report, &mut io::stderr().lock());
            for output in &args.outputs {
                has_failed |= !terminal::tell_saved(output.path(), output.save(report));
            }
        })?;
    Ok(program::exit_code(findings.status, has_failed))
}

fn gain(point: &Point) -> String {
    format!("{:.0}% ± {:.0}", point.gain.round() + 0.0, (point.high - point.gain).ceil())
}

fn write(report: &Report, out: &mut impl Write) -> io::Result<()> {
    let saved = match &report.measure {
        Measure::Throughput(name) => format!("the time per visit to {}", fit(name, 60)),
        Measure::Latency(name) => format!("the latency of {}", fit(name, 60)),
        _ => "the time from start to end".into(),
    };
    let measured: Vec<_> = report.targets.iter().filter(|target| target.was_tried()).collect();
    if let Some(best) = measured.first() {
        writeln!(
            out,
            "\nPredicted cut in {saved} if a target were faster, from {}",
            terminal::counted(report.experiments(), "experiment")
        )?;
        writeln!(out, "   25% faster   50% faster  CPU time  Target")?;
        for target in &measured {
            let [quarter, half] =
                [25, 50].map(|speedup| match (target.at(speedup), target.doubt_at(speedup)) {
                    (Some(point), _) => gain(point),
                    (None, Some(doubt)) => doubt.to_string(),
                    (None, None) => "-".into(),
                });
            let name = fit(&target.name, terminal::width() - 38);
            writeln!(out, "{quarter:>13}{half:>13}{:>9.0}%  {name}", target.cpu_share)?;
        }
        match best.at(50).filter(|point| point.low > 0.0) {
            Some(point) => writeln!(
                out,
                "\nMaking `{}` 50% faster gains {}.",
                fit(&best.name, 80),
                gain(point)
            )?,
            None if measured.iter().any(|it| it.doubt_at(50).is_some()) => {
                writeln!(out, "\nNo target shows a gain that can be stated.")?
            }
            None => writeln!(out, "\nNo target shows a gain that stands out from the noise.")?,
        }
    } else {
        writeln!(out, "\nNo gain was measured.")?;
    }
    report
        .warnings
        .iter()
        .try_for_each(|remark| writeln!(out, "Warning  {}", terminal::plain(remark)))
}
