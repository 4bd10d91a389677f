//! The command line of `sigring counters`.

use std::path::PathBuf;

use sigring::counters::Filter;

use super::{derived::constant, layout::Layout};

/// Keep GPU counter values in a crash-safe store, and get answers from them.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  sigring counters plan --target gfx942 L2CacheHit VALUBusy FETCH_SIZE > passes.txt
  rocprofv3 -i passes.txt -d out -- ./app
  sigring counters import out -o run.counters
  sigring counters kernels run.counters
  sigring counters metrics run.counters L2CacheHit VALUBusy FETCH_SIZE
  sigring counters diff before.counters run.counters
  sigring counters summary run.counters --kernel gemm
  sigring counters export run.counters > run.csv
  sigring counters check run.counters")]
pub struct Args {
    #[command(subcommand)]
    pub(super) command: Command,
}

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Add files or output folders of rocprofv3, rocprof or rocprofiler-compute to a store.
    ///
    /// Either every file goes in or the store stays as it was. Each run's dispatch ids are raised
    /// above those already there. A file whose name and bytes the store already has is skipped.
    #[command(after_help = "Examples:
  sigring counters import workloads/gemm/MI300X -o run.counters
  sigring counters import host/1234_results.db -o run.counters
  sigring counters import results_pmc_perf_0.csv.gz -o run.counters")]
    Import {
        /// Folders, rocpd databases, rocprofv3's JSON, or CSV files of counters or kernel traces.
        /// `-` is standard input.
        #[arg(required = true, value_name = "PATH")]
        paths: Vec<PathBuf>,
        /// The store to add to. It is made if it does not exist.
        #[arg(short, long, value_name = "STORE")]
        output: PathBuf,
    },
    /// Show each kernel's dispatches, time, registers and LDS, longest first.
    ///
    /// A dispatch that was replayed in several passes counts once, with its time in a kernel trace
    /// or else in the first pass.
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
        /// ROCm's counter_defs.yaml. By default, the imported files' own definitions, and then those
        /// of the installed ROCm.
        #[arg(long, value_name = "FILE")]
        defs: Option<PathBuf>,
        /// The GPU, such as gfx942. By default, the one that the profiler's files name.
        #[arg(long, value_name = "GFX")]
        target: Option<String>,
        /// A device constant, such as simd_count=1216 or CU_NUM=304. May be repeated.
        #[arg(long, value_name = "NAME=NUMBER", value_parser = constant)]
        set: Vec<(String, f64)>,
        #[command(flatten)]
        kernels: KernelTexts,
        #[command(flatten)]
        layout: Layout,
    },
    /// Compare the time and counters of a dispatch in two stores, largest change first.
    ///
    /// If --kernel picks one kernel in each store, those are compared even if their names differ.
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
  sigring counters plan --target gfx942 L2CacheHit VALUBusy FETCH_SIZE > passes.txt")]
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
pub(super) struct KernelTexts {
    /// Only kernels whose names contain TEXT, in either letter case. May be repeated.
    #[arg(short, long, value_name = "TEXT")]
    kernel: Vec<String>,
}

impl KernelTexts {
    pub(super) fn filter(&self) -> Filter {
        self.kernel.iter().fold(Filter::default(), |filter, text| filter.kernel(text))
    }
}

#[derive(clap::Args)]
pub(super) struct Texts {
    #[command(flatten)]
    kernels: KernelTexts,
    /// Only counters whose names contain TEXT, in either letter case. May be repeated.
    #[arg(short, long, value_name = "TEXT")]
    counter: Vec<String>,
}

impl Texts {
    pub(super) fn filter(&self) -> Filter {
        self.counter.iter().fold(self.kernels.filter(), |filter, text| filter.counter(text))
    }
}
