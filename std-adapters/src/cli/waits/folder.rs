//! Prints each file of a folder as it is done, and then a summary.

use std::{
    io::{self, IsTerminal, Write},
    path::Path,
    time::{Duration, Instant},
};

use indicatif::ProgressBar;
use serde::Serialize;
use sigring::waits::{Batch, Error, ListingReport, Options, Summary};

use super::{Outcome, baseline, check, counted, listing, warn, warn_of};
use crate::terminal::{self, plain};

/// How often progress is written to a log, where no bar can be drawn.
const LOG_EVERY: Duration = Duration::from_secs(5);

#[derive(Serialize)]
struct Entry<'a> {
    path: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    #[serde(flatten)]
    report: Option<&'a ListingReport>,
}

pub fn run(
    out: &mut impl Write,
    batch: &Batch,
    options: &Options,
    baseline: &mut baseline::Mode,
    json: bool,
) -> Outcome {
    let all = batch.files().len();
    let (bar, mut logged) = (ProgressBar::new(all as u64), Instant::now());
    let mut printed = write!(out, "{}", if json { "{\"files\":[" } else { "" });
    let mut is_first = true;
    let filter = |path: &Path, report: &mut ListingReport| baseline.apply(path, report);
    let summary = batch.analyze_filtered(options, filter, |path, result| {
        if let Some(result) = result.filter(|_| printed.is_ok()) {
            let is_first = std::mem::take(&mut is_first);
            printed = bar.suspend(|| print(out, path, &result, json, is_first));
        }
        bar.inc(1);
        if !io::stderr().is_terminal() && logged.elapsed() > LOG_EVERY {
            terminal::diagnose(format_args!("{} of {all} files done", bar.position()));
            logged = Instant::now();
        }
        // A check goes on with no reader, for its exit status.
        if options.check { Ok(()) } else { std::mem::replace(&mut printed, Ok(())) }
    });
    bar.finish_and_clear();
    let summary = summary?;

    let mut text = format!("{} of {} analysed", summary.analysed, counted(all as u64, "file"));
    for (count, what) in [(summary.failed, "failed"), (summary.skipped, "with nothing to analyse")]
    {
        text.extend((count > 0).then(|| format!(", {count} {what}")));
    }
    text += &format!(": {}", check::summary(&summary, options.check));
    let printed = printed.and_then(|()| {
        if !json {
            return writeln!(out, "{text}");
        }
        terminal::diagnose(&text);
        writeln!(out, "],\"summary\":{}}}", serde_json::to_string(&summary)?)
    });
    Ok((summary.analysed > 0 && summary.failed == 0 && baseline.passes(summary.certain), printed))
}

fn print(
    out: &mut impl Write,
    path: &Path,
    result: &Result<ListingReport, Error>,
    json: bool,
    is_first: bool,
) -> io::Result<()> {
    match result {
        Ok(report) => warn_of(path, report),
        Err(error) => warn(path, &error.to_string()),
    }
    let name = path.display().to_string();
    match result {
        _ if json => {
            let error = result.as_ref().err().map(Error::to_string);
            write!(out, "{}", if is_first { "" } else { ",\n" })?;
            serde_json::to_writer(
                &mut *out,
                &Entry { path: name, error, report: result.as_ref().ok() },
            )?;
        }
        Ok(report @ ListingReport { check: Some(found), .. }) => {
            check::print(out, path, found)?;
            writeln!(out, "{}: {}", plain(&name), check::summary(&Summary::of(report), true))?;
        }
        Ok(report) => {
            writeln!(out, "{}:", plain(&name))?;
            listing::print(out, report)?;
            writeln!(out)?;
        }
        Err(_) => {}
    }
    out.flush()
}
