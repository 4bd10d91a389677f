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

/// Further uses that are listed for one operation.
const USES_SHOWN: usize = 8;

/// Prints what is certain, then what is so on some path, then the waits that retire nothing.
pub fn print(out: &mut impl Write, path: &Path, check: &Check) -> io::Result<()> {
    for is_certain in [true, false] {
        let mut function = None;
        let is_same =
            |a: &Missing, b: &Missing| (&a.operation, a.processor) == (&b.operation, b.processor);
        for same in check.missing.chunk_by(is_same) {
            let uses: Vec<_> =
                same.iter().filter(|missing| missing.is_certain == is_certain).collect();
            let Some(first) = uses.first() else { continue };
            let Missing { kernel, processor, .. } = first;
            if function.replace((kernel, processor)) != function {
                let target = processor.map_or(String::new(), |name| format!(" for {name}"));
                let heading = format!("{}: In function `{kernel}`{target}:", path.display());
                writeln!(out, "{}", plain(&heading))?;
            }
            print_operation(out, path, &uses)?;
        }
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

/// `uses` are all of one operation.
fn print_operation(out: &mut impl Write, path: &Path, uses: &[&Missing]) -> io::Result<()> {
    // In a loop the use to cure first is the next one after the operation.
    let is_later = |missing: &&&Missing| missing.user.number > missing.operation.number;
    let first = uses.iter().find(is_later).unwrap_or(&uses[0]);
    let Missing { user, operation, .. } = first;
    let registers = first.registers.map(|registers| registers.to_string()).unwrap_or_default();
    let (fault, cause) = match first.hazard {
        Hazard::Source => (
            format!("{registers} is overwritten too early if the access is replayed"),
            format!("this operation may still read {registers}"),
        ),
        Hazard::Entry => (
            format!("{registers} is used before the caller's operations are waited for"),
            "under LLVM's convention this function starts with those pending".into(),
        ),
        Hazard::Return => (
            "this returns with an operation pending".into(),
            "under LLVM's convention the caller takes this operation as finished".into(),
        ),
        _ => {
            let path = if first.is_certain { "certain" } else { "on some path" };
            (
                format!("{registers} is used too early ({path})"),
                format!("this operation may still be writing {registers}"),
            )
        }
    };
    let severity = if first.is_certain { "error" } else { "warning" };
    diagnose(out, path, user, &format!("{severity}: missing wait: {fault}"))?;
    diagnose(out, path, operation, &format!("note: {cause}"))?;

    let (here, elsewhere): (Vec<&Missing>, Vec<_>) =
        uses.iter().partition(|missing| missing.user == *user);
    let waits: Vec<_> = here.iter().map(|missing| format!("`{}`", missing.wait())).collect();
    let cure = format!("{}: note: put {} before the use", place(path, user), waits.join(" and "));
    writeln!(out, "{}", plain(&cure))?;
    let others =
        BTreeMap::from_iter(elsewhere.iter().map(|m| ((&m.user.file, m.user.number), &m.user)));
    if !others.is_empty() {
        let mut list: Vec<_> =
            others.values().take(USES_SHOWN).map(|line| super::listing::position(line)).collect();
        list.extend(
            (others.len() > USES_SHOWN).then(|| format!("and {} more", others.len() - USES_SHOWN)),
        );
        let note = format!(
            "{}: note: it is also used early at {}",
            place(path, operation),
            list.join(", ")
        );
        writeln!(out, "{}", plain(&note))?;
    }
    Ok(())
}

fn diagnose(out: &mut impl Write, path: &Path, line: &Line, message: &str) -> io::Result<()> {
    writeln!(out, "{}", plain(&format!("{}: {message}", place(path, line))))?;
    let mut code = instruction(line);
    code.extend(line.expanded_from.iter().map(|body| format!("  ; in a macro, at {body}")));
    code.extend(line.source.iter().map(|source| format!("  ; {source}")));
    writeln!(out, "    {}", plain(&code))
}

fn place(path: &Path, line: &Line) -> String {
    let file = line.file.clone().unwrap_or_else(|| path.display().to_string());
    match line.address {
        Some(address) => format!("{file}:{address:#x}"),
        None => format!("{file}:{}", line.number),
    }
}

pub fn findings(certain: usize, on_some_path: usize) -> String {
    match [certain, on_some_path].map(|count| HumanCount(count as u64)) {
        [HumanCount(0), HumanCount(0)] => "no missing wait".into(),
        [certain, on_some_path] => {
            format!("missing waits: {certain} certain, {on_some_path} on some path")
        }
    }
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
        text += &format!("; {}", findings(summary.certain, summary.on_some_path));
    }
    text
}
