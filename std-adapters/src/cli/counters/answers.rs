//! `sigring counters summary`, `kernels` and `diff`.

use std::{
    io::{self, Write},
    panic,
    path::Path,
    process::ExitCode,
    thread,
};

use sigring::{
    counters::{self, Filter, KernelChange, KernelTime},
    store::Store,
};

use super::{
    condition::{explain_nothing, open, status, unless_pipe_closed, warn},
    layout::Layout,
    table::{self, number},
};
use crate::terminal::{self, counted};

/// A full profile has thousands.
const COUNTERS_SHOWN: usize = 20;
const RENAMED: &str = "  in the old store: ";

pub fn summary(store: &Store, filter: &Filter, layout: &Layout) -> anyhow::Result<()> {
    let summary = counters::summarize(store, filter)?;
    layout.print(&summary, |out, width| table::write_summary(out, &summary, width))?;
    if summary.kernels.is_empty() && !layout.json {
        explain_nothing(store);
    }
    Ok(())
}

pub fn kernels(store: &Store, filter: &Filter, layout: &Layout) -> anyhow::Result<()> {
    const HEADINGS: [&str; 9] =
        ["dispatches", "total", "mean", "share", "VGPRs", "AGPRs", "SGPRs", "LDS", "scratch"];
    let found = counters::kernels(store, filter)?;
    let kernels = &found.kernels;
    layout.print(&found, |out, width| {
        let mut rows = vec![("kernel", HEADINGS.map(String::from).to_vec())];
        rows.extend(kernels.iter().map(|kernel| (kernel.name.as_str(), kernel_cells(kernel))));
        table::drop_empty_columns(&mut rows, 4);
        if kernels.is_empty() { Ok(()) } else { table::write_rows(out, &rows, 0, width) }
    })?;
    let untimed: u64 = kernels.iter().map(|it| it.dispatches - it.timed_dispatches).sum();
    if kernels.is_empty() {
        explain_nothing(store);
    } else if untimed > 0 {
        terminal::diagnose(format_args!("no timestamps for {}", dispatches(untimed)));
    } else if kernels.iter().all(|kernel| kernel.time_ns == Some(0)) {
        terminal::diagnose(
            "every dispatch ends when it starts; did a spreadsheet round the timestamps?",
        );
    }
    Ok(())
}

fn kernel_cells(kernel: &KernelTime) -> Vec<String> {
    let mut cells = vec![
        kernel.dispatches.to_string(),
        or_dash(kernel.time_ns.map(|total| time(total as f64))),
        or_dash(kernel.mean_ns.map(time)),
        or_dash(kernel.share.map(|share| format!("{:.1}%", 100.0 * share))),
    ];
    cells.extend(resources(kernel).map(|(_, used)| or_dash(used.map(|used| used.to_string()))));
    cells
}

fn resources(kernel: &KernelTime) -> [(&'static str, Option<u64>); 5] {
    [
        ("VGPRs", kernel.vgprs),
        ("AGPRs", kernel.accum_vgprs),
        ("SGPRs", kernel.sgprs),
        ("LDS", kernel.lds_bytes),
        ("scratch", kernel.scratch_bytes),
    ]
}

pub fn diff(
    paths: [&Path; 2],
    filter: &Filter,
    all: bool,
    layout: &Layout,
) -> anyhow::Result<ExitCode> {
    // Opening verifies a whole store.
    let (old, new) = thread::scope(|scope| {
        let (old, new) = (scope.spawn(|| open(paths[0])), open(paths[1]));
        (old.join().unwrap_or_else(|cause| panic::resume_unwind(cause)), new)
    });
    let (old, new) = (old?, new?);
    warn(paths[0], old.condition());
    warn(paths[1], new.condition());
    let diff = counters::diff(&old, &new, filter)?;
    unless_pipe_closed(layout.print(&diff, |out, width| {
        diff.kernels.iter().enumerate().try_for_each(|(index, kernel)| {
            table::write_title(out, index, &kernel.name, width)?;
            write_change(out, kernel, if all { usize::MAX } else { COUNTERS_SHOWN }, width)
        })
    }))?;
    if diff.kernels.is_empty() {
        explain_nothing(if old.condition().values > 0 { &old } else { &new });
    }
    Ok(status(if old.condition().is_damaged() { old.condition() } else { new.condition() }))
}

fn write_change(
    out: &mut dyn Write,
    kernel: &KernelChange,
    max_rows: usize,
    width: usize,
) -> io::Result<()> {
    let (old, new) = match (&kernel.old, &kernel.new) {
        (Some(old), Some(new)) => (old, new),
        (Some(only), None) => return write_only(out, "old", only),
        (None, only) => return only.iter().try_for_each(|only| write_only(out, "new", only)),
    };
    if old.name != new.name {
        let name = terminal::fit(&old.name, width.saturating_sub(RENAMED.len()));
        writeln!(out, "{RENAMED}{name}")?;
    }
    let amount = |count: Option<u64>| count.map(|count| count as f64);
    let mut rows = vec![
        ("per dispatch", ["old", "new", "change"].map(String::from).to_vec()),
        ("time", change(old.mean_ns, new.mean_ns, time)),
    ];
    let changed = resources(old).into_iter().zip(resources(new)).filter(|(old, new)| old != new);
    rows.extend(changed.map(|(old, new)| (old.0, change(amount(old.1), amount(new.1), number))));
    let counters = kernel.counters.iter().take(max_rows);
    rows.extend(counters.map(|it| (it.name.as_str(), change(it.old, it.new, number))));
    rows.push((
        "(dispatches)",
        change(Some(old.dispatches as f64), Some(new.dispatches as f64), number),
    ));
    table::write_rows(out, &rows, table::GAP, width)?;
    match kernel.counters.len().saturating_sub(max_rows) {
        0 => Ok(()),
        more => writeln!(out, "  and {}, which --all shows", counted(more as u64, "more counter")),
    }
}

fn write_only(out: &mut dyn Write, side: &str, kernel: &KernelTime) -> io::Result<()> {
    let each = kernel.mean_ns.map(|mean| format!(" of {}", time(mean))).unwrap_or_default();
    writeln!(out, "  only in the {side} store: {}{each}", dispatches(kernel.dispatches))
}

fn change(old: Option<f64>, new: Option<f64>, shown: fn(f64) -> String) -> Vec<String> {
    let change = old.zip(new).map(|(old, new)| match (new - old) / old.abs() {
        _ if old == new => "0%".into(),
        _ if old == 0.0 => "from 0".into(),
        ratio => format!("{:+.1}%", 100.0 * ratio),
    });
    [old.map(shown), new.map(shown), change].map(or_dash).to_vec()
}

pub fn dispatches(count: u64) -> String {
    counted(count, "dispatch")
}

fn or_dash(cell: Option<String>) -> String {
    cell.unwrap_or(table::NONE.into())
}

fn time(nanoseconds: f64) -> String {
    match nanoseconds {
        1e9.. => format!("{:.2} s", nanoseconds / 1e9),
        1e6.. => format!("{:.2} ms", nanoseconds / 1e6),
        1e3.. => format!("{:.2} us", nanoseconds / 1e3),
        _ => format!("{nanoseconds:.0} ns"),
    }
}
