//! Waits in a rocprofv3 thread trace, or in the same folder with PC samples.

mod check;
mod code;
mod folder;
mod format;
mod samples;
mod time;
mod totals;
mod wave;

use std::{
    fmt,
    num::NonZero,
    panic,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    thread,
};

pub(super) use self::folder::is_or_holds_a_trace;
pub use self::folder::{analyze_trace, check_trace};
use self::{code::Code, format::Index, totals::Totals, wave::Wave};
use super::{Dependency, Error, LeftOut, TraceReport, file, parse_target};
use crate::{
    viewer::{CODE, CodeFile, INDEX},
    waitcnt::Target,
};

/// One execution of a wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ExecutedWait<'a> {
    /// The wait's line.
    pub line: u32,
    /// The cycles that it stalled.
    pub stall: u32,
    /// What it retired: one counter after another, and oldest first on each.
    pub retired: &'a [Dependency],
}

/// A trace's decoded code and the names of its waves. It reads no file itself; for a folder, call
/// [`analyze_trace`].
pub struct Trace {
    code: Code,
    wave_files: Vec<String>,
    notes: Vec<String>,
}

impl fmt::Debug for Trace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Trace").field("wave_files", &self.wave_files).finish_non_exhaustive()
    }
}

impl Trace {
    /// Reads the text of `filenames.json` and of `code.json`. `target` replaces the one that the
    /// trace names.
    ///
    /// # Errors
    ///
    /// If either text is damaged or empty, or the target is unknown or unsupported.
    pub fn parse(filenames: &str, code: &str, target: Option<Target>) -> Result<Self, Error> {
        file::check_size(code.len())?;
        let index: Index = format::parse(filenames).map_err(|error| error.within(INDEX))?;
        let is_old = index.old_family().is_some();
        let is_navi = index.old_family() == Some("navi");
        let major = index.gfxip.or((index.old_family() == Some("vega")).then_some(9));
        let stated = major.map(|major| format!("gfx{major}"));
        let has_samples = index.pc_sampling;
        let wave_files = index.into_wave_files();
        if wave_files.is_empty() && !has_samples {
            return Err(Error::EmptyCapture("filenames.json names no wave"));
        }
        let CodeFile { code: rows } = format::parse(code).map_err(|error| error.within(CODE))?;
        let rows = rows.filter(|rows| !rows.is_empty());
        let rows = rows.ok_or(Error::EmptyCapture("code.json holds no code"))?;

        let mut notes = Vec::new();
        if is_old {
            notes.push("this older layout records no stalls: a wait or a barrier is charged its whole duration, and other stalls count as issuing".into());
        }
        let (target, alternatives): (_, &[Target]) = match (target, stated) {
            (Some(given), stated) => {
                if let Some(other) = stated.filter(|name| !given.name().starts_with(name)) {
                    notes.push(format!("the trace is from {other}, but is read as {given}"));
                }
                (given, &[])
            }
            // A trace has the major number only, which gfx12 and gfx1250 share.
            (None, Some(name)) => {
                let stated = parse_target(&name).map_err(|error| error.within(INDEX))?;
                (stated, if stated == Target::Gfx12 { &[Target::Gfx1250] } else { &[] })
            }
            // Disassembled waits mean the same on gfx10 and gfx11.
            (None, None) if is_navi => (Target::Gfx10, &[Target::Gfx11, Target::Gfx12]),
            (None, None) => return Err(Error::NoTarget.within(INDEX)),
        };
        let code =
            Code::new(rows, is_old, target, alternatives).map_err(|error| error.within(CODE))?;
        Ok(Self { code, wave_files, notes })
    }

    /// The names of the wave files, sorted. A folder of PC samples has none.
    pub fn wave_files(&self) -> &[String] {
        &self.wave_files
    }

    /// Reads the text of one wave file and calls `on_wait` for each wait, in executed order.
    /// Returns the wave's share of [`TraceReport::dropped_operations`].
    ///
    /// # Errors
    ///
    /// If the text is damaged, or names a line that the code lacks.
    pub fn replay(&self, wave: &str, mut on_wait: impl FnMut(ExecutedWait)) -> Result<u64, Error> {
        let code = &self.code;
        let mut retired = Vec::new();
        Ok(Wave::parse(wave, code)?.replay(code, |wait, operations| {
            let named = operations.iter().map(|operation| Dependency {
                line: code.line(operation.id),
                counter: operation.counter,
                operation: 0,
            });
            retired.clear();
            retired.extend(named);
            on_wait(ExecutedWait {
                line: code.line(wait.row),
                stall: wait.stall,
                retired: &retired,
            });
        }))
    }

    /// Analyses all waves, on one thread per core and one wave at a time on each. `read` gives the
    /// text of a wave file. A wave that is unusable is left out.
    ///
    /// # Errors
    ///
    /// If no wave is usable, or none executed an instruction.
    pub fn analyze(
        &self,
        read: impl Fn(&str) -> Result<String, Error> + Sync,
    ) -> Result<TraceReport, Error> {
        if self.wave_files.is_empty() {
            return samples::analyze(&self.code, self.notes.clone());
        }
        // Only hands out distinct indices, so it orders nothing.
        let next = AtomicUsize::new(0);
        let work = || {
            let mut totals = Totals::default();
            while let Some(file) = self.wave_files.get(next.fetch_add(1, Relaxed)) {
                match read(file).and_then(|json| Wave::parse(&json, &self.code)) {
                    Ok(wave) => totals.add(&wave, &self.code),
                    Err(error) => {
                        totals
                            .left_out
                            .push(LeftOut { file: file.clone(), reason: error.to_string() });
                    }
                }
            }
            totals
        };
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        let mut totals = thread::scope(|scope| {
            // If a thread cannot be had, the others do its share.
            let spawn = |_| thread::Builder::new().spawn_scoped(scope, work).ok();
            let helpers: Vec<_> = (1..cores.min(self.wave_files.len())).filter_map(spawn).collect();
            helpers.into_iter().fold(work(), |totals, helper| {
                totals.merge(helper.join().unwrap_or_else(|cause| panic::resume_unwind(cause)))
            })
        });
        totals.left_out.sort_unstable_by(|a, b| a.file.cmp(&b.file));
        match totals.left_out.first() {
            Some(LeftOut { file, reason }) if totals.waves == 0 => {
                let first = format!("{file}: {reason}");
                Err(Error::NoUsableWave { waves: self.wave_files.len(), first })
            }
            None if totals.instructions == 0 => {
                Err(Error::EmptyCapture("no wave executed an instruction"))
            }
            _ => Ok(totals.into_report(&self.code, self.notes.clone(), None)),
        }
    }
}
