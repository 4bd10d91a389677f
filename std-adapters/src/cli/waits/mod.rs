//! `sigring waits`.

mod baseline;
mod check;
mod folder;
mod listing;
mod trace;

use std::{
    io::{self, BufWriter, Write},
    path::{Path, PathBuf},
    process::ExitCode,
};

use indicatif::ProgressBar;
use sigring::waits::{self, Batch, Check, Line, ListingReport, Options, Summary};

use crate::terminal;

/// Notes printed for one file. One more counts the rest.
const NOTES_SHOWN: usize = 50;

const EXAMPLES: &str = "\
With --check the exit status is 1 if a wait is certain to be missing, unless that finding is in the baseline.

Examples:
  sigring waits kernel.s                        from clang -S, hipcc --save-temps or Triton
  sigring waits ui_output_agent_1_dispatch_2    from rocprofv3 --att; adds the cycles stalled
  sigring waits gemm.s --check -I inc -D K=64   missing waits in a source with macros
  sigring waits libfoo.so --kernel gemm         a kernel inside a HIP library
  sigring waits kernels/ --check --write-baseline waits.baseline    accept today's findings
  sigring waits kernels/ --check --baseline waits.baseline          report only new ones";

/// Find what each wait in an AMD GPU kernel waits for, and which waits are missing
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A listing, a source, a code object, a HIP library or program, a folder of these, or a
    /// thread-trace folder
    path: PathBuf,
    /// Find each use of a register that a memory operation may still be writing
    #[arg(long)]
    check: bool,
    /// Report only the findings that are not in FILE
    #[arg(long, value_name = "FILE", requires = "check")]
    baseline: Option<PathBuf>,
    /// Save the findings in FILE, and pass
    #[arg(long, value_name = "FILE", requires = "check", conflicts_with_all = ["baseline", "kernel"])]
    write_baseline: Option<PathBuf>,
    /// The GPU, such as gfx942 or gfx1201 [default: each one that PATH names]
    #[arg(long, value_name = "gfxNNN", value_parser = known_target)]
    target: Option<String>,
    /// Only the kernel of this name, or else those whose name contains it
    #[arg(long, value_name = "NAME")]
    kernel: Option<String>,
    /// A folder for `.include` to look in
    #[arg(short = 'I', value_name = "FOLDER")]
    include: Vec<PathBuf>,
    /// A symbol for a source; VALUE is an integer [default: 1]
    #[arg(short = 'D', value_name = "NAME[=VALUE]")]
    define: Vec<String>,
    /// Print everything as JSON
    #[arg(long)]
    json: bool,
}

fn known_target(name: &str) -> Result<String, waits::Error> {
    waits::parse_target(name).map(|_| name.into())
}

pub fn run(
    Args { path, check, baseline, write_baseline, target, kernel, include, define, json }: Args,
) -> anyhow::Result<ExitCode> {
    let mut options = Options::default();
    (options.check, options.target, options.kernel) = (check, target, kernel);
    (options.include_folders, options.defines) = (include, define);
    let mut baseline = baseline::Mode::new(&path, baseline, write_baseline)?;
    let mut out = BufWriter::new(io::stdout().lock());
    let (passed, printed) = if !path.is_dir() {
        run_file(&mut out, &path, &options, &mut baseline, json)?
    } else if let Some(batch) = Batch::find(&path)? {
        folder::run(&mut out, &batch, &options, &mut baseline, json)?
    } else {
        run_trace(&mut out, &path, &options, &mut baseline, json)?
    };
    let printed = printed.and_then(|()| out.flush());
    baseline.finish(passed)?;
    match printed {
        // A reader that has seen enough does not make a failed check pass.
        Err(error) if passed || error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE }),
    }
}

/// Whether the input passed, and how printing went.
type Outcome = anyhow::Result<(bool, io::Result<()>)>;

fn run_file(
    out: &mut impl Write,
    path: &Path,
    options: &Options,
    baseline: &mut baseline::Mode,
    json: bool,
) -> Outcome {
    let mut report = with_bar(|progress| waits::analyze_file(path, options, progress))?;
    baseline.apply(path, &mut report);
    warn_of(path, &report);
    let printed = match &report.check {
        _ if json => report.write_json(out),
        Some(found) => check::print(out, path, found)
            .and_then(|()| writeln!(out, "{}", check::summary(&Summary::of(&report), true))),
        None => listing::print(out, &report),
    };
    Ok((baseline.passes(certain(report.check.as_ref())), printed))
}

fn run_trace(
    out: &mut impl Write,
    path: &Path,
    options: &Options,
    baseline: &mut baseline::Mode,
    json: bool,
) -> Outcome {
    anyhow::ensure!(
        options.kernel.is_none(),
        "{}: a thread trace is of one dispatch, so --kernel has nothing to pick",
        path.display()
    );
    let target = options.target.as_deref().map(waits::parse_target).transpose()?;
    let mut report = with_bar(|progress| match options.check {
        true => waits::check_trace(path, target, progress),
        false => waits::analyze_trace(path, target, progress),
    })?;
    report.check.iter_mut().for_each(|check| baseline.apply_to_trace(path, check));
    for wave in &report.left_out {
        warn(path, &format!("left out {}: {}", wave.file, wave.reason));
    }
    warn_each(path, &report.notes, report.check.as_ref());
    let printed = match &report.check {
        _ if json => report.write_json(out),
        Some(found) => check::print(out, &path.join("code.json"), found)
            .and_then(|()| writeln!(out, "{}", check::findings(&Summary::of_check(found)))),
        None => trace::print(out, &report),
    };
    Ok((baseline.passes(certain(report.check.as_ref())), printed))
}

/// The bar draws only on a terminal.
fn with_bar<T>(work: impl FnOnce(&(dyn Fn(usize, usize) + Sync)) -> T) -> T {
    let bar = ProgressBar::no_length();
    let result = work(&|done, all| {
        bar.set_length(all as u64);
        bar.set_position(done as u64);
    });
    bar.finish_and_clear();
    result
}

fn certain(check: Option<&Check>) -> usize {
    check.map_or(0, |check| Summary::of_check(check).certain)
}

fn warn(path: &Path, note: &str) {
    terminal::diagnose(format_args!("{}: {note}", path.display()));
}

fn warn_each(path: &Path, notes: &[String], check: Option<&Check>) {
    let (shown, rest) = notes.split_at(notes.len().min(NOTES_SHOWN));
    shown.iter().for_each(|note| warn(path, note));
    if !rest.is_empty() {
        warn(path, &format!("{}; --json has all", counted(rest.len() as u64, "more note")));
    }
    for what in check.iter().flat_map(|check| &check.not_modelled) {
        warn(path, &format!("not modelled: {what}"));
    }
}

fn warn_of(path: &Path, report: &ListingReport) {
    warn_each(path, &report.notes, report.check.as_ref());
    if !report.is_complete() {
        warn(path, "the answer is incomplete");
    }
}

/// An instruction on one line, with single spaces.
fn instruction(line: &Line) -> String {
    line.instruction.split_ascii_whitespace().collect::<Vec<_>>().join(" ")
}

/// A path, or `file:line`, without its folders.
fn without_folders(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}

fn short_source(line: &Line) -> &str {
    without_folders(line.source.as_deref().unwrap_or_default())
}

fn counted(count: u64, noun: &str) -> String {
    terminal::counted(indicatif::HumanCount(count), noun)
}
