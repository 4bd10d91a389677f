//! `sigring diff`.

use std::{
    io::{self, BufWriter, Write},
    path::PathBuf,
    process::ExitCode,
};

use clap::builder::{PathBufValueParser, TypedValueParser};
use serde_json::json;
use sigring::profile::{Diff, Format, FunctionChange, Output, ValueType};

use super::{Reading, filters::Filters, json_type, json_value, short, tables};
use crate::terminal;

const EXAMPLES: &str = "\
Examples:
  sigring diff before.pb.gz after.pb.gz
  sigring diff before.folded after.folded -o change.svg";

/// In nanoseconds. A smaller change of time would be printed as zero.
const MIN_TIME_SHOWN: u64 = 500_000;
const MIN_COLUMNS: usize = 9;
/// Of the change in per cent, and the mark.
const RELATIVE_COLUMNS: usize = 12;
const CAVEAT: &str = "Two profiles cannot show the noise between runs, such as the machine's load. Repeat a run to see it.";

/// List the functions whose time, or other value, changed between two profiles
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The profile from before, in pprof's format or as folded stacks
    old: PathBuf,
    /// The profile from after
    new: PathBuf,
    /// Rows in the table, besides every change that is larger than sampling noise
    #[arg(long, value_name = "N", default_value_t = tables::FUNCTIONS)]
    top: usize,
    /// Draw a differential flame graph
    #[arg(short, long, value_name = "FILE.svg", value_parser = PathBufValueParser::new().try_map(flame_graph))]
    output: Option<Output>,
    /// Print every function as JSON, with times in seconds
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    reading: Reading,
    #[command(flatten)]
    filters: Filters,
}

fn flame_graph(path: PathBuf) -> Result<Output, &'static str> {
    let output = Output::new(path).ok().filter(|output| output.format() == Format::FlameGraph);
    output.ok_or("a difference is drawn as a flame graph, whose name ends in .svg")
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (mut old, mut new) =
        (args.reading.sum(&[args.old], true)?, args.reading.sum(&[args.new], true)?);
    // Go's `heap` and `allocs` profiles differ only in the value that they select.
    if new.select(&old.value_type().name).is_err() {
        // If this fails too, the mismatch says why.
        let _ = old.select(&new.value_type().name);
    }
    let [(old, old_emptied), (new, new_emptied)] = [old, new].map(|it| args.filters.apply(it));
    // Code may well be in only one of them.
    if let Some(emptied) = old_emptied.and(new_emptied) {
        anyhow::bail!(emptied);
    }
    let diff = Diff::new(&old, &new);
    if let Some(mismatch) = diff.mismatch() {
        anyhow::bail!(mismatch);
    }
    let saved = args.output.as_ref().map(|output| diff.save(output).map(|()| output.path()));
    diff.warnings().iter().for_each(terminal::diagnose);

    let totals = [old.total(), new.total()];
    let mut out = BufWriter::new(io::stdout().lock());
    let printed = if args.json {
        write_json(&diff, totals, &mut out)
    } else {
        print(&diff, totals, args.top, &mut out)
    };
    let printed = printed.and_then(|()| out.flush());
    if let Some(path) = saved.transpose()? {
        terminal::diagnose(format_args!("wrote {}", path.display()));
    }
    printed?;
    Ok(ExitCode::SUCCESS)
}

fn write_json(diff: &Diff<'_>, [old, new]: [u64; 2], out: &mut impl Write) -> io::Result<()> {
    let value = |value| json_value(diff.value_type(), value);
    let function = |it: &FunctionChange| json!({"name": it.name, "old": value(it.old_value), "new": value(it.new_value), "significant": it.significant});
    let warnings = [diff.warnings(), vec![CAVEAT.into()]].concat();
    let mut all = json!({"old": value(old), "new": value(new), "warnings": warnings});
    all["type"] = json_type(diff.value_type());
    all["functions"] = diff.functions().iter().map(function).collect();
    writeln!(out, "{all}")
}

fn print(
    diff: &Diff<'_>,
    [old, new]: [u64; 2],
    top: usize,
    out: &mut impl Write,
) -> io::Result<()> {
    let value_type = diff.value_type();
    let width = tables::cell(value_type, old.max(new)).len().max(MIN_COLUMNS);
    let least = if value_type.is_time() { MIN_TIME_SHOWN } else { 1 };
    let columns = |old, new| columns(value_type, [old, new], least, width);
    let (subject, unit) = match value_type.is_time() {
        true => ("time".into(), " (s)"),
        false => (terminal::fit(&value_type.name, 40), ""),
    };
    let [old_heading, new_heading] = ["Old", "New"].map(|it| format!("{it}{unit}"));
    let heading = format!(
        "{old_heading:>width$} {new_heading:>width$}  {:>width$}{:RELATIVE_COLUMNS$}",
        "Change", ""
    );
    let room = terminal::width().saturating_sub(heading.len());
    writeln!(out, "Self {subject}, largest change first\n{heading}Function")?;
    let changed = diff.functions().iter().filter(|it| it.old_value.abs_diff(it.new_value) >= least);
    for (_, it) in changed.enumerate().filter(|(row, it)| *row < top || it.significant) {
        let (mark, name) =
            (if it.significant { '*' } else { ' ' }, short::function(&it.name, room));
        writeln!(out, "{} {mark}  {name}", columns(it.old_value, it.new_value))?;
    }
    writeln!(out, "{}    in all\n", columns(old, new))?;
    match diff.functions().iter().filter(|it| it.significant).count() {
        0 => writeln!(out, "No change is larger than sampling noise."),
        1 => writeln!(out, "* 1 change is larger than sampling noise."),
        count => writeln!(out, "* {count} changes are larger than sampling noise."),
    }?;
    writeln!(out, "{CAVEAT}")
}

fn columns(value_type: &ValueType, [old, new]: [u64; 2], least: u64, width: usize) -> String {
    let relative = match new as f64 / old as f64 {
        _ if old.abs_diff(new) < least => String::new(),
        _ if old == 0 => "new".into(),
        _ if new == 0 => "gone".into(),
        ratio if ratio >= 10.0 => format!("{ratio:.0}×"),
        ratio => format!("{:+.0}%", 100.0 * (ratio - 1.0)),
    };
    let sign = if new < old { '-' } else { '+' };
    let [old, new, change] = [old, new, old.abs_diff(new)].map(|it| tables::cell(value_type, it));
    format!(
        "{old:>width$} {new:>width$} {:>1$} {relative:>7}",
        format!("{sign}{change}"),
        width + 1
    )
}
