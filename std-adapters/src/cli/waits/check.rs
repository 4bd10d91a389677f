//! Prints missing waits as a compiler prints its diagnostics.

use std::{
    collections::BTreeMap,
    io::{self, Write},
    path::Path,
};

use indicatif::HumanCount;
use sigring::waits::{Check, Hazard, Line, Missing, Summary};

use super::{counted, instruction};
use crate::terminal::plain;

/// The operations that are shown for one use.
const OPERATIONS_SHOWN: usize = 3;
/// Further uses that are listed for one cause.
const USES_SHOWN: usize = 8;

/// Prints each cause, the most urgent first, and then the waits that retire nothing.
pub fn print(out: &mut impl Write, path: &Path, check: &Check) -> io::Result<()> {
    let mut function = None;
    for cause in check.causes() {
        let Missing { kernel, processor, .. } = &cause[0];
        if function.replace((kernel, processor)) != function {
            let target = processor.map_or(String::new(), |name| format!(" for {name}"));
            let heading = format!("{}: In function `{kernel}`{target}:", path.display());
            writeln!(out, "{}", plain(&heading))?;
        }
        print_cause(out, path, cause)?;
    }
    for wait in &check.retire_nothing {
        diagnose(
            out,
            path,
            wait,
            "note: this wait retires nothing, though it may be needed as a delay",
        )?;
    }
    Ok(())
}

/// What is wrong at the use, and why the operation is to blame.
fn explain(missing: &Missing) -> (String, String) {
    let registers = missing.registers.map(|registers| registers.to_string()).unwrap_or_default();
    let earlier = format!("{} earlier", counted(missing.distance.into(), "instruction"));
    match missing.hazard {
        Hazard::Source => (
            format!("{registers} is overwritten too early if the access is replayed"),
            format!("this operation, {earlier}, may still read {registers}"),
        ),
        Hazard::Entry => (
            format!("{registers} is used before the caller's operations are waited for"),
            "under LLVM's convention this function starts with those pending".into(),
        ),
        Hazard::Return => (
            "this returns with an operation pending".into(),
            "under LLVM's convention the caller takes this operation as finished".into(),
        ),
        Hazard::Barrier => (
            "a write to LDS is pending at this barrier, and LDS is read after it".into(),
            format!("this operation, {earlier}, may still be writing LDS"),
        ),
        _ => {
            let path = if missing.is_certain { "certain" } else { "on some path" };
            (
                format!("{registers} is used too early ({path})"),
                format!("this operation, {earlier}, may still be writing {registers}"),
            )
        }
    }
}

/// Shows the most urgent use in full, and lists the others.
fn print_cause(out: &mut impl Write, path: &Path, cause: &[Missing]) -> io::Result<()> {
    let Missing { user, is_certain, hazard, .. } = &cause[0];
    let severity = if *is_certain { "error" } else { "warning" };
    diagnose(out, path, user, &format!("{severity}: missing wait: {}", explain(&cause[0]).0))?;

    let (mut here, elsewhere): (Vec<&Missing>, Vec<_>) =
        cause.iter().partition(|missing| missing.user == *user);
    let mut strictest = BTreeMap::<_, &Missing>::new();
    for missing in &here {
        let known = strictest.entry(missing.counter).or_insert(missing);
        *known = std::cmp::min_by_key(*known, missing, |it| it.count);
    }
    here.dedup_by_key(|missing| &missing.operation);
    for missing in here.iter().take(OPERATIONS_SHOWN) {
        diagnose(out, path, &missing.operation, &format!("note: {}", explain(missing).1))?;
    }
    let mut note = |text: String| {
        writeln!(out, "{}", plain(&format!("{}: note: {text}", location(path, user))))
    };
    if let Some(more @ 1..) = here.len().checked_sub(OPERATIONS_SHOWN) {
        note(format!("and {}", counted(more as u64, "more operation")))?;
    }
    let waits = Vec::from_iter(strictest.values().map(|missing| format!("`{}`", missing.wait())));
    let what = if *hazard == Hazard::Barrier { "barrier" } else { "use" };
    note(format!("put {} before the {what}", waits.join(" and ")))?;

    let others =
        BTreeMap::from_iter(elsewhere.iter().map(|m| ((&m.user.file, m.user.number), &m.user)));
    if !others.is_empty() {
        let mut list: Vec<_> =
            others.values().take(USES_SHOWN).map(|line| super::listing::position(line)).collect();
        list.extend(
            (others.len() > USES_SHOWN).then(|| format!("and {} more", others.len() - USES_SHOWN)),
        );
        note(format!("the same cause shows at {}", list.join(", ")))?;
    }
    Ok(())
}

fn diagnose(out: &mut impl Write, path: &Path, line: &Line, message: &str) -> io::Result<()> {
    writeln!(out, "{}", plain(&format!("{}: {message}", location(path, line))))?;
    let mut code = instruction(line);
    code.extend(line.expanded_from.iter().map(|body| format!("  ; in a macro, at {body}")));
    code.extend(line.source.iter().map(|source| format!("  ; {source}")));
    writeln!(out, "    {}", plain(&code))
}

fn location(path: &Path, line: &Line) -> String {
    let file = line.file.clone().unwrap_or_else(|| path.display().to_string());
    match line.address {
        Some(address) => format!("{file}:{address:#x}"),
        None => format!("{file}:{}", line.number),
    }
}

pub fn findings(summary: &Summary) -> String {
    let &Summary { certain, on_some_path, at_barriers, causes, suppressed, .. } = summary;
    let count = |count: usize| HumanCount(count as u64);
    let new = if suppressed > 0 { "new " } else { "" };
    let mut text = format!("no {new}missing wait");
    if causes > 0 {
        let (certain, on_some_path) = (count(certain), count(on_some_path));
        text = format!("{new}missing waits: {certain} certain, {on_some_path} on some path");
        text.extend((at_barriers > 0).then(|| format!(", {} at barriers", count(at_barriers))));
        text += &format!(", from {}", counted(causes as u64, "cause"));
    }
    text.extend((suppressed > 0).then(|| format!("; {} in the baseline", count(suppressed))));
    text
}

pub fn summary(summary: &Summary, is_check: bool) -> String {
    let mut text = counted(summary.functions as u64, "function");
    if summary.incomplete > 0 {
        text += &format!(" ({} incomplete)", HumanCount(summary.incomplete as u64));
    }
    text += &format!(", {}", counted(summary.waits as u64, "wait"));
    if summary.partly_read > 0 {
        text +=
            &format!("; code objects left out of {}", counted(summary.partly_read as u64, "file"));
    }
    if is_check {
        text += &format!("; {}", findings(summary));
    }
    text
}
