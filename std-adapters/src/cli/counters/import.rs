//! `sigring counters import`.

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::Context;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use sigring::counters::{Error, Import, Outcome};

use super::{amounts, counted, shown, warn};
use crate::terminal;

pub fn run(files: &[PathBuf], store: &Path) -> anyhow::Result<ExitCode> {
    let sizes: Vec<_> = files.iter().map(|file| size(file)).collect::<Result<_, _>>()?;
    let mut import = Import::begin(store).with_context(|| shown(store))?;
    warn(store, import.condition());
    let (mut values, mut records) = (import.condition().values, import.condition().records);

    let bar = progress_bar(sizes.iter().copied().sum())?;
    let mut report = Vec::new();
    for (file, size) in files.iter().zip(sizes) {
        bar.set_message(terminal::fit(&file.to_string_lossy(), 30));
        let outcome;
        (import, outcome) = import.add(source(file), |bytes| bar.inc(bytes)).map_err(|error| {
            let at_fault = if matches!(error, Error::Store(_)) { store } else { file };
            anyhow::Error::new(error).context(shown(at_fault))
        })?;
        let Outcome::Added { source, counts, twin, .. } = outcome else {
            bar.inc(size.unwrap_or(0));
            report.push(format!("{}: skipped, already in the store", shown(file)));
            continue;
        };
        (values, records) = (values + counts.values, records + counts.records);
        let (held, shift) = (amounts(counts.values, counts.records), shift(source.dispatch_offset));
        report.push(format!("{}: {held}{shift}", shown(file)));

        let (blank, rounded) = (counted(counts.blank, "cell"), counted(counts.rounded, "value"));
        let remarks = [
            (counts.blank > 0).then(|| format!("{blank} with no value left out")),
            (counts.rounded > 0).then(|| format!("{rounded} above 2^53 rounded to a 64-bit float")),
            twin.map(|twin| format!("the same bytes as {twin}, so its values count twice")),
        ];
        let text_columns = counts.text_columns.iter().map(|name| {
            format!("column \"{}\" has no numbers and was left out", terminal::fit(name, 48))
        });
        for remark in remarks.into_iter().flatten().chain(text_columns) {
            bar.suspend(|| terminal::diagnose(format_args!("{}: {remark}", file.display())));
        }
    }
    import.commit().with_context(|| shown(store))?;
    drop(bar);

    // Only now: a closed pipe must not end the import, nor a line claim what may yet fail.
    report.push(format!("{} holds {}", shown(store), amounts(values, records)));
    writeln!(io::stdout(), "{}", report.join("\n"))?;
    Ok(ExitCode::SUCCESS)
}

pub fn shift(dispatch_offset: u64) -> String {
    match dispatch_offset {
        0 => String::new(),
        _ => format!(", dispatch ids raised by {dispatch_offset}"),
    }
}

fn source(file: &Path) -> &Path {
    if file == "-" { Path::new("/dev/stdin") } else { file }
}

/// `None` for a pipe. Asking first also finds a mistyped name before any long read.
fn size(file: &Path) -> anyhow::Result<Option<u64>> {
    let metadata = fs::metadata(source(file)).with_context(|| shown(file))?;
    Ok(metadata.is_file().then_some(metadata.len()))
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
