//! `sigring counters`.

mod answers;
mod derived;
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

/// Keep GPU counter values in a crash-safe store, and get answers from them.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  sigring counters plan --target gfx90a L2CacheHit VALUBusy FETCH_SIZE > passes.txt
  rocprofv3 -i passes.txt --output-format csv -d out -- ./app
  sigring counters import out -o run.counters
  sigring counters kernels run.counters
  sigring counters metrics run.counters L2CacheHit VALUBusy FETCH_SIZE
  sigring counters diff before.counters run.counters
  sigring counters summary run.counters --kernel gemm
  sigring counters export run.counters > run.csv
  sigring counters check run.counters")]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Add files or output folders of rocprofv3, rocprof or rocprofiler-compute to a store.
    ///
    /// Either every file goes in or the store stays as it was. Each run's dispatch ids are raised
    /// above those already there. A file whose name and bytes the store already has is skipped.
    #[command(after_help = "Examples:
  sigring counters import workloads/gemm/MI300X -o run.counters
  sigring counters import results_pmc_perf_0.csv.gz -o run.counters")]
    Import {
        /// Folders, or counter files: long or wide, plain or gzipped. `-` is standard input.
        #[arg(required = true)]
        csv: Vec<PathBuf>,
        /// The store to add to. It is made if it does not exist.
        #[arg(short, long, value_name = "STORE")]
        output: PathBuf,
    },
    /// Show each kernel's dispatches, time, registers and LDS, longest first.
    ///
    /// A dispatch that was replayed in several passes counts once, with its time in the first.
    #[command(after_help = "Example:
  sigring counters kernels run.counters")]
    Kernels {
        /// The store to read.
        store: PathBuf,
        #[command(flatten)]
        kernels: KernelTexts,
        #[command(flatten)]
        layout: Layout,
    },
    /// Work out derived metrics for each kernel.
    ///
    /// Each counter is averaged over a kernel's dispatches, and the metric is worked out from those
    /// means. So a rate is weighted by the work, and an amount is that of one dispatch.
    #[command(after_help = "Examples:
  sigring counters metrics run.counters L2CacheHit VALUBusy
  sigring counters metrics run.counters --defs counter_defs.yaml --target gfx942 FETCH_SIZE
  sigring counters metrics run.counters 'valu_per_wave=SQ_INSTS_VALU/SQ_WAVES'")]
    Metrics {
        /// The store to read.
        store: PathBuf,
        /// Metrics and counters by name, or your own as NAME=EXPRESSION.
        #[arg(required = true, value_name = "NAME")]
        names: Vec<String>,
        /// ROCm's counter_defs.yaml. By default, that of the installed ROCm.
        #[arg(long, value_name = "FILE")]
        defs: Option<PathBuf>,
        /// The GPU, such as gfx942. By default, the one that the profiler's files name.
        #[arg(long, value_name = "GFX")]
        target: Option<String>,
        /// A device constant, such as simd_count=1216 or CU_NUM=304. May be repeated.
        #[arg(long, value_name = "NAME=NUMBER", value_parser = derived::constant)]
        set: Vec<(String, f64)>,
        #[command(flatten)]
        kernels: KernelTexts,
        #[command(flatten)]
        layout: Layout,
    },
    /// Compare the time and counters of a dispatch in two stores, largest change first.
    #[command(after_help = "Example:
  sigring counters diff before.counters after.counters --kernel gemm")]
    Diff {
        /// The store from before the change.
        old: PathBuf,
        /// The store from after it.
        new: PathBuf,
        #[command(flatten)]
        texts: Texts,
        /// Show every counter, and not only the 20 that changed most.
        #[arg(long)]
        all: bool,
        #[command(flatten)]
        layout: Layout,
    },
    /// Pack counters and metrics into the fewest passes, as an input file for rocprofv3.
    ///
    /// Plans follow AMD's published block limits, and have not run on a GPU.
    #[command(after_help = "Example:
  sigring counters plan --target gfx90a L2CacheHit VALUBusy FETCH_SIZE > passes.txt")]
    Plan {
        /// Counters and metrics by name, or your own as NAME=EXPRESSION.
        #[arg(required = true, value_name = "NAME")]
        names: Vec<String>,
        /// ROCm's counter_defs.yaml. By default, that of the installed ROCm.
        #[arg(long, value_name = "FILE")]
        defs: Option<PathBuf>,
        /// The GPU, such as gfx942.
        #[arg(long, value_name = "GFX")]
        target: String,
        /// Print JSON.
        #[arg(long)]
        json: bool,
    },
    /// Show the count, sum, mean, minimum and maximum of each counter in each kernel.
    #[command(after_help = "Examples:
  sigring counters summary run.counters --kernel gemm --counter SQ_ --counter TCC_HIT
  sigring counters summary run.counters --json")]
    Summary {
        /// The store to read.
        store: PathBuf,
        #[command(flatten)]
        texts: Texts,
        #[command(flatten)]
        layout: Layout,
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

#[derive(clap::Args)]
struct KernelTexts {
    /// Only kernels whose names contain TEXT, in either letter case. May be repeated.
    #[arg(short, long, value_name = "TEXT")]
    kernel: Vec<String>,
}

impl KernelTexts {
    fn filter(&self) -> Filter {
        self.kernel.iter().fold(Filter::default(), |filter, text| filter.kernel(text))
    }
}

#[derive(clap::Args)]
struct Texts {
    #[command(flatten)]
    kernels: KernelTexts,
    /// Only counters whose names contain TEXT, in either letter case. May be repeated.
    #[arg(short, long, value_name = "TEXT")]
    counter: Vec<String>,
}

impl Texts {
    fn filter(&self) -> Filter {
        self.counter.iter().fold(self.kernels.filter(), |filter, text| filter.counter(text))
    }
}

#[derive(clap::Args)]
struct Layout {
    /// Do not shorten names to fit the terminal.
    #[arg(long)]
    full_names: bool,
    /// Print JSON, with whole names and unrounded numbers.
    #[arg(long)]
    json: bool,
}

impl Layout {
    /// Prints `answer` as JSON, or lets `tables` write it for a width.
    fn print(
        &self,
        answer: &impl serde::Serialize,
        tables: impl FnOnce(&mut dyn Write, usize) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut out = BufWriter::new(io::stdout().lock());
        if self.json {
            serde_json::to_writer_pretty(&mut out, answer)?;
            writeln!(out)?;
        } else {
            tables(&mut out, if self.full_names { usize::MAX } else { terminal::width() })?;
        }
        out.flush()
    }
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    match args.command {
        Command::Import { csv, output } => import::run(&csv, &output),
        Command::Kernels { store, kernels, layout } => {
            with_store(&store, |store| answers::kernels(store, &kernels.filter(), &layout))
        }
        Command::Metrics { store, names, defs, target, set, kernels, layout } => {
            let question = derived::Question { names, defs, target, constants: set };
            derived::metrics(&store, question, &kernels.filter(), &layout)
        }
        Command::Diff { old, new, texts, all, layout } => {
            answers::diff([&old, &new], &texts.filter(), all, &layout)
        }
        Command::Plan { names, defs, target, json } => {
            derived::plan(&names, defs, &target, json).map(|()| ExitCode::SUCCESS)
        }
        Command::Summary { store, texts, layout } => {
            with_store(&store, |store| summary(store, &texts.filter(), &layout))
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

fn summary(store: &Store, filter: &Filter, layout: &Layout) -> anyhow::Result<()> {
    let summary = counters::summarize(store, filter)?;
    layout.print(&summary, |out, width| table::write_summary(out, &summary, width))?;
    if summary.kernels.is_empty() && !layout.json {
        explain_nothing(store);
    }
    Ok(())
}

fn explain_nothing(store: &Store) {
    terminal::diagnose(match store.condition().values {
        0 => "the store has no values",
        _ => "no kernel and counter pass the filters",
    });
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
