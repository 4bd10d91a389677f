//! `sigring counters check`.

use std::{
    io::{self, Write},
    path::Path,
    process::ExitCode,
};

use sigring::counters;

use super::{
    condition::{amounts, findings, open, shown, status},
    import,
};
use crate::terminal;

pub fn run(path: &Path) -> anyhow::Result<ExitCode> {
    let store = open(path)?;
    let condition = store.condition();
    let verdict = if condition.is_damaged() { "damaged" } else { "ok" };
    let held = amounts(condition.values, condition.records);
    let sources = counters::sources(&store).into_iter().map(|source| {
        format!("imported from {}{}", source.name, import::shift(source.dispatch_offset))
    });

    let mut out = io::stdout().lock();
    let written = writeln!(out, "{}: {verdict}, {held}", shown(path)).and_then(|()| {
        let mut lines = findings(condition).chain(sources);
        lines.try_for_each(|line| writeln!(out, "  {}", terminal::plain(&line)))
    });
    match written {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        // The verdict stands, whether or not anyone read it.
        _ => Ok(status(condition)),
    }
}
