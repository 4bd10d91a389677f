//! A trace as files on disk.

use std::{
    fs,
    io::ErrorKind,
    path::Path,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use super::{CODE, INDEX, Trace};
use crate::{
    waitcnt::Target,
    waits::{Error, TraceReport, file},
};

/// Analyses a `ui_output_agent_*_dispatch_*` folder of `rocprofv3 --att`. `target` replaces the one
/// that the trace names. `progress` is called as each wave is taken up, from any thread, with how
/// many have been and how many there are.
pub fn analyze_trace(
    folder: &Path,
    target: Option<Target>,
    progress: impl Fn(usize, usize) + Sync,
) -> Result<TraceReport, Error> {
    let analyze = || {
        if !folder.join(INDEX).try_exists()? {
            return Err(not_a_trace(folder)?);
        }
        let part = |name| read(folder, name).map_err(|error| error.within(name));
        let trace = Trace::parse(&part(INDEX)?, &part(CODE)?, target)?;
        // Only a count, so it orders nothing.
        let started = AtomicUsize::new(0);
        trace.analyze(|name| {
            progress(started.fetch_add(1, Relaxed) + 1, trace.wave_files().len());
            read(folder, name)
        })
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

/// Says what is missing, and points to the traces one level down if there are any.
fn not_a_trace(folder: &Path) -> Result<Error, Error> {
    let entries = fs::read_dir(folder)?.flatten();
    let mut traces: Vec<_> = entries.filter(|entry| entry.path().join(INDEX).is_file()).collect();
    traces.sort_by_key(fs::DirEntry::file_name);
    Ok(Error::NotATrace(match traces.first() {
        None => format!("it has no {INDEX}"),
        Some(first) => format!(
            "it has no {INDEX}; name one of the {} inside it, such as {}",
            traces.len(),
            first.path().display()
        ),
    }))
}
