//! `sigring counters`.

mod import;
mod table;

use std::{
    io::{self, BufWriter, Write},
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::Context;
use sigring::{
    counters::{self, Filter},
    store::{Condition, Store},
};

use crate::terminal;

/// Keep GPU counter values in a crash-safe store.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  sigring counters import pmc_*/*_counter_collection.csv -o run.counters
  sigring counters summary run.counters --kernel gemm
  sigring counters export run.counters > run.csv
  sigring counters check run.counters")]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Add CSV files from rocprofv3, rocprof or rocprofiler-compute to a store.
    ///
    /// Either every file goes in or the store stays as it was. Each file's dispatch ids are raised
    /// above those already there. A file whose name and bytes the store already has is skipped.
    #[command(after_help = "Examples:
  sigring counters import pmc_perf.csv -o run.counters
  zcat counters.csv.gz | sigring counters import - -o run.counters")]
    Import {
        /// Counter files, long or wide; `-` is standard input.
        #[arg(required = true)]
        csv: Vec<PathBuf>,
        /// The store to add to. It is made if it does not exist.
        #[arg(short, long, value_name = "STORE")]
        output: PathBuf,
    },
    /// Show the count, sum, mean, minimum and maximum of each counter in each kernel.
    #[command(after_help = "Examples:
  sigring counters summary run.counters --kernel gemm --counter SQ_ --counter TCC_HIT
  sigring counters summary run.counters --json")]
    Summary {
        /// The store to read.
        store: PathBuf,
        /// Only kernels whose names contain TEXT, in either letter case. May be repeated.
        #[arg(short, long, value_name = "TEXT")]
        kernel: Vec<String>,
        /// Only counters whose names contain TEXT, in either letter case. May be repeated.
        #[arg(short, long, value_name = "TEXT")]
        counter: Vec<String>,
        /// Do not shorten names to fit the terminal.
        #[arg(long)]
        full_names: bool,
        /// Print JSON, with whole names and unrounded numbers.
        #[arg(long)]
        json: bool,
    },
    /// Print a store as CSV, a row for each value.
    #[command(after_help = "Example:
  sigring counters export run.counters > run.csv")]
    Export {
        /// The store to read.
        store: PathBuf,
    },
    /// Verify every checksum in a store, and exit 1 if it is damaged.
    #[command(after_help = "Example:
  sigring counters check run.counters")]
    Check {
        /// The store to verify. It is not changed.
        store: PathBuf,
    },
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    match args.command {
        Command::Import { csv, output } => import::run(&csv, &output),
        Command::Summary { store, kernel, counter, full_names, json } => {
            let filter = kernel.iter().fold(Filter::default(), |filter, text| filter.kernel(text));
            let filter = counter.iter().fold(filter, |filter, text| filter.counter(text));
            with_store(&store, |store| summary(store, &filter, full_names, json))
        }
        Command::Export { store } => {
            with_store(&store, |store| Ok(counters::export(store, io::stdout().lock())?))
        }
        Command::Check { store } => check(&store),
    }
}

fn open(path: &Path) -> anyhow::Result<Store> {
    Store::open_read_only(path).with_context(|| path.display().to_string())
}

/// A damaged store still gives what it has, but not with a status that a script would trust.
fn with_store(
    path: &Path,
    print: impl FnOnce(&Store) -> anyhow::Result<()>,
) -> anyhow::Result<ExitCode> {
    let store = open(path)?;
    warn(path, store.condition());
    print(&store).with_context(|| path.display().to_string())?;
    Ok(status(store.condition()))
}

fn summary(store: &Store, filter: &Filter, full_names: bool, json: bool) -> anyhow::Result<()> {
    let summary = counters::summarize(store, filter)?;
    let mut out = BufWriter::new(io::stdout().lock());
    if json {
        serde_json::to_writer_pretty(&mut out, &summary).map_err(io::Error::from)?;
        writeln!(out)?;
    } else if !summary.kernels.is_empty() {
        table::write(&mut out, &summary, if full_names { usize::MAX } else { terminal::width() })?;
    } else if store.condition().values == 0 {
        terminal::diagnose("the store has no values");
    } else {
        terminal::diagnose("no kernel and counter pass the filters");
    }
    Ok(out.flush()?)
}

fn check(path: &Path) -> anyhow::Result<ExitCode> {
    let store = open(path)?;
    let condition = store.condition();
    let verdict = if condition.is_damaged() { "damaged" } else { "ok" };
    let held = amounts(condition.values, condition.records);
    let sources = counters::sources(&store).into_iter().map(|source| {
        format!("imported from {}{}", source.name, import::shift(source.dispatch_offset))
    });

    let mut out = io::stdout().lock();
    let written = writeln!(out, "{}: {verdict}, {held}", shown(path)).and_then(|()| {
        let mut lines = findings(condition).chain(sources);
        lines.try_for_each(|line| writeln!(out, "  {}", terminal::plain(&line)))
    });
    match written {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        // The verdict stands, whether or not anyone read it.
        _ => Ok(status(condition)),
    }
}

fn findings(condition: &Condition) -> impl Iterator<Item = String> {
    let damage = condition.damage.iter().map(|span| (span, "damaged"));
    let missing = condition.missing.iter().map(|span| (span, "missing: the file was cut short"));
    let torn = condition.torn_tail.iter().filter(|_| condition.missing.is_none());
    let torn = torn.map(|span| (span, "left out: a torn tail, from an unfinished write"));
    damage.chain(missing).chain(torn).map(|(span, what)| {
        format!("{} at offset {} {what}", counted(span.end - span.start, "byte"), span.start)
    })
}

fn warn(path: &Path, condition: &Condition) {
    const SHOWN: usize = 10;
    let mut findings = findings(condition);
    for finding in findings.by_ref().take(SHOWN) {
        terminal::diagnose(format_args!("{}: {finding}", path.display()));
    }
    if findings.next().is_some() {
        terminal::diagnose("`sigring counters check` lists the rest of the damage");
    }
}

fn status(condition: &Condition) -> ExitCode {
    if condition.is_damaged() { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}

fn shown(path: &Path) -> String {
    terminal::plain(&path.to_string_lossy())
}

fn amounts(values: u64, records: u64) -> String {
    format!("{} in {}", counted(values, "value"), counted(records, "record"))
}

fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
