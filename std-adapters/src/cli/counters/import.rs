//! `sigring counters import`.

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::Context;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use sigring::counters::{Counts, Error, Import, Inputs, Outcome};

use super::{
    answers::dispatches,
    condition::{amounts, shown, warn},
};
use crate::terminal::{self, counted};

const STANDARD_INPUT: &str = "/dev/stdin";

pub fn run(paths: &[PathBuf], store: &Path) -> anyhow::Result<ExitCode> {
    let has_dash = paths.iter().any(|path| path == "-");
    let name =
        |file: &Path| if has_dash && file == STANDARD_INPUT { "-".into() } else { shown(file) };
    let blame = |error| match error {
        Error::File { path, source, .. } => anyhow::Error::new(source).context(name(&path)),
        _ => anyhow::Error::new(error).context(shown(store)),
    };
    let sources =
        paths.iter().map(|path| if path == "-" { STANDARD_INPUT.as_ref() } else { &**path });
    let inputs = Inputs::find(sources).map_err(blame)?;
    let import = Import::begin(store).map_err(blame)?;
    warn(store, import.condition());
    let (mut values, mut records) = (import.condition().values, import.condition().records);

    let (bar, mut current) = (progress_bar(inputs.bytes())?, PathBuf::new());
    let progress = |file: &Path, bytes| {
        if file != current {
            current = file.into();
            bar.set_message(terminal::fit(&name(file), 30));
        }
        bar.inc(bytes);
    };
    let (import, outcomes) = import.add_all(inputs, progress).map_err(blame)?;
    import.commit().with_context(|| shown(store))?;
    drop(bar);

    // Only now: a closed pipe must not end the import, nor a line claim what may yet fail.
    let mut report = Vec::new();
    for (file, outcome) in outcomes {
        let file = name(&file);
        let line = match outcome {
            Outcome::Added { source, counts, twin, overlap, .. } => {
                (values, records) = (values + counts.values, records + counts.records);
                for remark in remarks(&counts, twin, overlap) {
                    terminal::diagnose(format_args!("{file}: {remark}"));
                }
                let copies = match counts.copies {
                    0 => String::new(),
                    copies => format!(", without {copies} that the store has"),
                };
                let held = match counts.traced {
                    0 => amounts(counts.values, counts.records),
                    traced if traced == counts.records => {
                        format!("the times of {}", dispatches(traced))
                    }
                    traced => format!(
                        "{}, and the times of {} without counters",
                        amounts(counts.values - traced, counts.records - traced),
                        dispatches(traced)
                    ),
                };
                held + &copies + &shift(source.dispatch_offset)
            }
            Outcome::Device => "the GPU's target and constants".into(),
            Outcome::PassedOver(reason) => format!("skipped, {}", terminal::plain(&reason)),
            _ => "skipped, already in the store".into(),
        };
        report.push(format!("{file}: {line}"));
    }
    report.push(format!("{} holds {}", shown(store), amounts(values, records)));
    writeln!(io::stdout(), "{}", report.join("\n"))?;
    Ok(ExitCode::SUCCESS)
}

fn remarks(
    counts: &Counts,
    twin: Option<String>,
    overlap: Option<String>,
) -> impl Iterator<Item = String> {
    let (blank, rounded) = (counted(counts.blank, "cell"), counted(counts.rounded, "value"));
    let unnamed = "nothing tells what its SQ_ACCUM_PREV_HIRES accumulates, so that keeps its name";
    let remarks = [
        (counts.blank > 0).then(|| format!("{blank} with no value left out")),
        (counts.rounded > 0).then(|| format!("{rounded} above 2^53 rounded to a 64-bit float")),
        (counts.rounded_timestamps > 0).then(|| {
            let timestamps = counted(counts.rounded_timestamps, "timestamp");
            format!("{timestamps} left out, too rounded to give a time; did a spreadsheet save it?")
        }),
        (counts.without_dispatch > 0).then(|| {
            format!("{} of no dispatch left out", counted(counts.without_dispatch, "value"))
        }),
        counts.unnamed_accumulator.then(|| unnamed.into()),
        twin.map(|twin| format!("the same bytes as {twin}, so its values count twice")),
        overlap.map(|other| {
            let advice = "import their folder into a new store";
            format!("the store has {other}; if that is of this run, values count twice: {advice}")
        }),
    ];
    let text_columns = counts.text_columns.iter().map(|name| {
        format!("column \"{}\" has no numbers and was left out", terminal::fit(name, 48))
    });
    remarks.into_iter().flatten().chain(text_columns)
}

pub fn shift(dispatch_offset: u64) -> String {
    match dispatch_offset {
        0 => String::new(),
        _ => format!(", dispatch ids raised by {dispatch_offset}"),
    }
}

/// It draws only on a terminal, and clears itself when dropped.
fn progress_bar(total: Option<u64>) -> anyhow::Result<ProgressBar> {
    let (bar, template) = match total {
        Some(total) => (ProgressBar::new(total), "{msg} {wide_bar} {bytes}/{total_bytes} {eta}"),
        None => (ProgressBar::no_length(), "{msg} {spinner} {bytes}"),
    };
    let style = ProgressStyle::with_template(template)?;
    Ok(bar.with_style(style).with_finish(ProgressFinish::AndClear))
}
