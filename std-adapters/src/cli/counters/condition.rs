//! Opening a store, and saying what it holds and what is wrong with it.

use std::{path::Path, process::ExitCode};

use anyhow::Context;
use sigring::store::{Condition, Store};

use crate::terminal::{self, counted};

pub fn open(path: &Path) -> anyhow::Result<Store> {
    Store::open_read_only(path).with_context(|| path.display().to_string())
}

/// A damaged store still gives what it has, but not with a status that a script would trust.
pub fn with_store(
    path: &Path,
    print: impl FnOnce(&Store) -> anyhow::Result<()>,
) -> anyhow::Result<ExitCode> {
    let store = open(path)?;
    warn(path, store.condition());
    unless_pipe_closed(print(&store)).with_context(|| path.display().to_string())?;
    Ok(status(store.condition()))
}

/// A reader that stops early, such as `head`, must not hide the store's status.
pub fn unless_pipe_closed(printed: Result<(), impl Into<anyhow::Error>>) -> anyhow::Result<()> {
    printed
        .map_err(Into::into)
        .or_else(|error| if crate::is_closed_pipe(&error) { Ok(()) } else { Err(error) })
}

pub fn explain_nothing(store: &Store) {
    terminal::diagnose(match store.condition().values {
        0 => "the store has no values",
        _ => "no kernel and counter pass the filters",
    });
}

pub fn findings(condition: &Condition) -> impl Iterator<Item = String> {
    let damage = condition.damage.iter().map(|span| (span, "damaged"));
    let missing = condition.missing.iter().map(|span| (span, "missing: the file was cut short"));
    let torn = condition.torn_tail.iter().filter(|_| condition.missing.is_none());
    let torn = torn.map(|span| (span, "left out: a torn tail, from an unfinished write"));
    damage.chain(missing).chain(torn).map(|(span, what)| {
        format!("{} at offset {} {what}", counted(span.end - span.start, "byte"), span.start)
    })
}

pub fn warn(path: &Path, condition: &Condition) {
    const SHOWN: usize = 10;
    let mut findings = findings(condition);
    for finding in findings.by_ref().take(SHOWN) {
        terminal::diagnose(format_args!("{}: {finding}", path.display()));
    }
    if findings.next().is_some() {
        terminal::diagnose("`sigring counters check` lists the rest of the damage");
    }
}

pub fn status(condition: &Condition) -> ExitCode {
    if condition.is_damaged() { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}

pub fn shown(path: &Path) -> String {
    terminal::plain(&path.to_string_lossy())
}

pub fn amounts(values: u64, records: u64) -> String {
    format!("{} in {}", counted(values, "value"), counted(records, "record"))
}
