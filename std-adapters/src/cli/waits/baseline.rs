//! `--baseline` and `--write-baseline`.

use std::path::{Path, PathBuf};

use sigring::waits::{Baseline, Check, Error, ListingReport};

use super::{counted, warn};

/// What this run does with a baseline.
pub enum Mode {
    None,
    Read(PathBuf, Baseline),
    Write(PathBuf, Baseline),
}

impl Mode {
    pub fn new(root: &Path, read: Option<PathBuf>, write: Option<PathBuf>) -> Result<Self, Error> {
        Ok(match (read, write) {
            (Some(path), _) => Baseline::read(&path, root).map(|it| Self::Read(path, it))?,
            (None, Some(path)) => Self::Write(path, Baseline::new(root)),
            (None, None) => Self::None,
        })
    }

    pub fn apply(&mut self, path: &Path, report: &mut ListingReport) {
        match (self, &report.check) {
            (Self::Read(_, baseline), _) => baseline.suppress(path, report),
            (Self::Write(_, baseline), Some(check)) => baseline.add(path, check),
            _ => {}
        }
    }

    pub fn apply_to_trace(&mut self, path: &Path, check: &mut Check) {
        match self {
            Self::Read(_, baseline) => baseline.suppress_in_trace(path, check),
            Self::Write(_, baseline) => baseline.add(path, check),
            Self::None => {}
        }
    }

    /// Whether a check passes with this many certain findings.
    pub fn passes(&self, certain: usize) -> bool {
        certain == 0 || matches!(self, Self::Write(..))
    }

    /// A run in which a file failed leaves the baseline as it was.
    pub fn finish(self, has_passed: bool) -> Result<(), Error> {
        let findings = |baseline: &Baseline| counted(baseline.len() as u64, "finding");
        match self {
            Self::Write(path, baseline) if has_passed => {
                baseline.write(&path)?;
                warn(&path, &format!("saved {}", findings(&baseline)));
            }
            Self::Write(path, _) => warn(&path, "not written, since not all input was analysed"),
            Self::Read(path, baseline) if !baseline.is_empty() => {
                warn(&path, &format!("{} not met in this run", findings(&baseline)));
            }
            Self::Read(..) | Self::None => {}
        }
        Ok(())
    }
}
