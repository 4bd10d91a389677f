//! Prints the costliest operations and source lines of a thread trace, or of PC samples.

use std::{
    cmp::Reverse,
    collections::BTreeSet,
    io::{self, Write},
};

use indicatif::HumanCount;
use sigring::waits::{Blame, Samples, TraceReport};
use unicode_width::UnicodeWidthStr;

use super::{counted, instruction, short_source};
use crate::terminal::{self, fit, plain};

/// Rows per table. One more sums the rest.
const SHOWN: usize = 25;

pub fn print(out: &mut impl Write, report: &TraceReport) -> io::Result<()> {
    let kernels: BTreeSet<_> = report.waits.iter().map(|wait| &*wait.kernel).collect();
    for kernel in kernels.into_iter().filter(|kernel| !kernel.is_empty()) {
        writeln!(out, "{}", plain(kernel))?;
    }
    match &report.samples {
        Some(samples) => print_samples(out, report, samples)?,
        None => print_waves(out, report)?,
    }
    if !report.blame.is_empty() {
        print_operations(out, report)?;
        print_sources(out, report)?;
    }
    Ok(())
}

fn print_samples(out: &mut impl Write, report: &TraceReport, samples: &Samples) -> io::Result<()> {
    writeln!(out, "{}, {}", report.target, counted(samples.total, "PC sample"))?;
    let mut states = Vec::from_iter(&samples.states);
    states.sort_by_key(|&(_, count)| Reverse(count));
    if !states.is_empty() {
        writeln!(out, "\n{} ISSUED, OR WHY NOT", cost_header(report))?;
    }
    for (state, &count) in states {
        writeln!(out, "{} {state}", cost(count, report))?;
    }
    writeln!(
        out,
        "\nWaits stall {}, {} of all; {} of them in waits that retire nothing",
        counted(report.stall(), "sample"),
        share(report.stall(), report),
        HumanCount(report.unattributed_stall),
    )
}

fn print_waves(out: &mut impl Write, report: &TraceReport) -> io::Result<()> {
    writeln!(
        out,
        "{}, {}, {}, {} of wave time",
        report.target,
        counted(report.waves, "wave"),
        counted(report.instructions, "instruction"),
        counted(report.wave_cycles, "cycle"),
    )?;
    for wave in &report.left_out {
        writeln!(out, "Left out {}: {}", plain(&wave.file), plain(&wave.reason))?;
    }
    print_time(out, report)?;
    writeln!(
        out,
        "\nWaits stall {}, {} of wave time; {} of them in waits that retire nothing",
        counted(report.stall(), "cycle"),
        share(report.stall(), report),
        HumanCount(report.unattributed_stall),
    )
}

fn print_time(out: &mut impl Write, report: &TraceReport) -> io::Result<()> {
    let time = &report.time;
    let mut kinds = vec![("issuing".to_owned(), time.issuing)];
    kinds.extend(
        time.waiting.iter().map(|(counter, cycles)| (format!("waiting on {counter}"), *cycles)),
    );
    kinds.extend([
        ("waits that retire nothing".into(), time.unattributed),
        ("barriers".into(), time.barriers),
        ("other stalls".into(), time.other_stalls),
        ("ending, in s_endpgm".into(), time.ending),
        ("idle".into(), time.idle),
    ]);
    writeln!(out, "\n{} WAVE TIME", cost_header(report))?;
    for (kind, cycles) in kinds {
        writeln!(out, "{} {kind}", cost(cycles, report))?;
    }
    if time.barriers > report.stall() {
        writeln!(
            out,
            "Barriers cost more than all the waits below: look at why waves arrive unevenly."
        )?;
    }
    Ok(())
}

fn print_operations(out: &mut impl Write, report: &TraceReport) -> io::Result<()> {
    let (shown, rest) = report.blame.split_at(report.blame.len().min(SHOWN));
    let row = |blame: &Blame| {
        let operation = &blame.operation;
        [instruction(operation), short_source(operation).into(), paid_at(blame, report)]
    };
    let header = ["OPERATION", "SOURCE", "PAID AT"].map(String::from);
    let rows: Vec<_> = [header].into_iter().chain(shown.iter().map(row)).collect();
    let widest = |column: usize| rows.iter().map(|row| row[column].width()).max().unwrap_or(0);

    let room = terminal::width().saturating_sub(COST_WIDTH + 6 + 3 * 2);
    let paid = widest(2).min(room / 3);
    let source = widest(1).min(room / 3);
    let operation = widest(0).min(room - paid - source);
    writeln!(out)?;
    for (index, [text, place, wait]) in rows.iter().enumerate() {
        let (cost, line) = match index.checked_sub(1).map(|index| &shown[index]) {
            Some(blame) => (cost(blame.stall, report), blame.operation.number.to_string()),
            None => (cost_header(report), "LINE".into()),
        };
        let (text, place, wait) = (cell(text, operation), cell(place, source), fit(wait, paid));
        writeln!(out, "{cost}{line:>6}  {text}  {place}  {wait}")?;
    }
    print_rest(out, rest.iter().map(|blame| blame.stall), "more operation", report)
}

fn print_sources(out: &mut impl Write, report: &TraceReport) -> io::Result<()> {
    let (shown, rest) = report.sources.split_at(report.sources.len().min(SHOWN));
    writeln!(out, "\n{}{:>6}  SOURCE", cost_header(report), "OPS")?;
    for sum in shown {
        let source = plain(sum.source.as_deref().unwrap_or("(no debug information)"));
        writeln!(out, "{}{:>6}  {source}", cost(sum.stall, report), sum.operations.len())?;
    }
    print_rest(out, rest.iter().map(|sum| sum.stall), "more source line", report)
}

fn print_rest(
    out: &mut impl Write,
    stalls: impl ExactSizeIterator<Item = u64>,
    noun: &str,
    report: &TraceReport,
) -> io::Result<()> {
    if stalls.len() == 0 {
        return Ok(());
    }
    let rest = counted(stalls.len() as u64, noun);
    writeln!(out, "{}{:6}  {rest}; --json has all", cost(stalls.sum(), report), "")
}

/// The wait that paid most, and how many others paid too.
fn paid_at(blame: &Blame, report: &TraceReport) -> String {
    let Some((most, others)) = blame.paid_at.split_first() else { return String::new() };
    let found = report.waits.binary_search_by_key(&most.line, |traced| traced.wait.line.number);
    let text = found.map(|at| instruction(&report.waits[at].wait.line)).unwrap_or_default();
    let counts = text.strip_prefix("s_waitcnt ").unwrap_or(&text);
    let more = if others.is_empty() { String::new() } else { format!(" +{}", others.len()) };
    format!("{} {counts}{more}", most.line)
}

const COST_WIDTH: usize = 21;

fn cost_header(report: &TraceReport) -> String {
    format!(" SHARE {:>13} ", if report.samples.is_some() { "SAMPLES" } else { "CYCLES" })
}

fn cost(stall: u64, report: &TraceReport) -> String {
    format!("{:>6} {:>13} ", share(stall, report), HumanCount(stall).to_string())
}

fn share(stall: u64, report: &TraceReport) -> String {
    let whole = report.samples.as_ref().map_or(report.wave_cycles, |samples| samples.total);
    format!("{:.1}%", 100.0 * stall as f64 / whole.max(1) as f64)
}

fn cell(text: &str, columns: usize) -> String {
    let text = fit(text, columns);
    let padding = columns.saturating_sub(text.width());
    format!("{text}{:padding$}", "")
}
