//! A trace as files on disk.

use std::{
    fs,
    io::ErrorKind,
    path::Path,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use super::{CODE, INDEX, Trace, check};
use crate::{
    waitcnt::Target,
    waits::{Error, TraceReport, file},
};

/// Analyses a `ui_output_agent_*_dispatch_*` folder of `rocprofv3 --att`. `target` replaces the one
/// that the trace names. `progress` is called as each wave is taken up, from any thread, with how
/// many have been and how many there are.
///
/// # Errors
///
/// If the folder is no thread trace, its index or its code is damaged, or no wave is usable.
pub fn analyze_trace(
    folder: &Path,
    target: Option<Target>,
    progress: impl Fn(usize, usize) + Sync,
) -> Result<TraceReport, Error> {
    read_and_analyze(folder, target, progress).map(|(_, report)| report)
}

/// [`analyze_trace`], and a check of the trace's code for missing waits, on the paths that no wave
/// took too.
///
/// # Errors
///
/// As for [`analyze_trace`], or if the code is past a limit of the check.
pub fn check_trace(
    folder: &Path,
    target: Option<Target>,
    progress: impl Fn(usize, usize) + Sync,
) -> Result<TraceReport, Error> {
    let (trace, mut report) = read_and_analyze(folder, target, progress)?;
    let (check, notes) =
        check::check(&trace.code).map_err(|error| error.within(folder.join(CODE)))?;
    report.check = Some(check);
    report.notes.extend(notes.into_iter().map(|note| format!("the check is incomplete: {note}")));
    Ok(report)
}

fn read_and_analyze(
    folder: &Path,
    target: Option<Target>,
    progress: impl Fn(usize, usize) + Sync,
) -> Result<(Trace, TraceReport), Error> {
    let analyze = || {
        if !folder.join(INDEX).try_exists()? {
            return Err(not_a_trace(folder)?);
        }
        let part = |name| read(folder, name).map_err(|error| error.within(name));
        let trace = Trace::parse(&part(INDEX)?, &part(CODE)?, target)?;
        // Only a count, so it orders nothing.
        let started = AtomicUsize::new(0);
        let report = trace.analyze(|name| {
            progress(started.fetch_add(1, Relaxed) + 1, trace.wave_files().len());
            read(folder, name)
        })?;
        Ok((trace, report))
    };
    analyze().map_err(|error| error.within(folder))
}

fn read(folder: &Path, name: &str) -> Result<String, Error> {
    if Path::new(name).file_name() != Some(name.as_ref()) {
        return Err(Error::Format("not the name of a file in this folder".into()));
    }
    file::read_text(&folder.join(name)).map_err(|error| match error {
        Error::Io(error) if error.kind() == ErrorKind::NotFound => Error::Format("missing".into()),
        Error::NotText => Error::Format("malformed: not UTF-8 text".into()),
        other => other,
    })
}

pub(in crate::waits) fn is_or_holds_a_trace(folder: &Path) -> Result<bool, Error> {
    Ok([INDEX, CODE].iter().any(|name| folder.join(name).exists())
        || !traces_in(folder)?.is_empty())
}

fn traces_in(folder: &Path) -> Result<Vec<fs::DirEntry>, Error> {
    let entries = fs::read_dir(folder)?.flatten();
    Ok(entries.filter(|entry| entry.path().join(INDEX).is_file()).collect())
}

/// Says what is missing, and points to the traces one level down if there are any.
fn not_a_trace(folder: &Path) -> Result<Error, Error> {
    let mut traces = traces_in(folder)?;
    traces.sort_by_key(fs::DirEntry::file_name);
    Ok(Error::NotATrace(match traces.first() {
        None if folder.join(CODE).exists() => format!("it has no {INDEX}"),
        None => format!("it has no {INDEX}, and no sources or code objects either"),
        Some(first) => format!(
            "it has no {INDEX}; name one of the {} inside it, such as {}",
            traces.len(),
            first.path().display()
        ),
    }))
}
