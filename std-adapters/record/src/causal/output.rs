//! Saving a report, in the format that a file's ending asks for.

use std::{
    io::{self, BufWriter, Write},
    path::{Path, PathBuf},
};

use sigring_profile::{OutputError, replace};

use super::{Report, coz, plot};

type Writer = fn(&Report, &mut dyn Write) -> io::Result<()>;

const ENDINGS: [(&str, Writer); 3] =
    [(".svg", plot::write), (".coz", coz::write), (".json", write_json)];

fn write_json(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "{:#}", report.to_json())
}

/// A file to save a report in: `.svg` for plots, `.coz` for Coz's viewer, or `.json`.
#[derive(Clone, Debug)]
pub struct Output {
    path: PathBuf,
    write: Writer,
}

impl Output {
    /// Picks the format by the path's ending, in any letter case.
    ///
    /// # Errors
    ///
    /// If the ending is none of the three.
    pub fn new(path: impl Into<PathBuf>) -> Result<Self, OutputError> {
        let path = path.into();
        let name = path.to_string_lossy().to_ascii_lowercase();
        match ENDINGS.into_iter().find(|(ending, _)| name.ends_with(ending)) {
            Some((_, write)) => Ok(Self { path, write }),
            None => Err(OutputError::UnknownReportEnding(path)),
        }
    }

    /// The file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Finds out, before a long run, whether the file can be written. It is left as it was.
    ///
    /// # Errors
    ///
    /// If it cannot.
    pub fn check(&self) -> Result<(), OutputError> {
        replace::check(&self.path).map_err(OutputError::unwritable(&self.path))
    }

    /// Writes the report, in place of what the file held. A failure leaves the file as it was.
    ///
    /// # Errors
    ///
    /// If the file cannot be written.
    pub fn save(&self, report: &Report) -> Result<(), OutputError> {
        let write = |out: &mut dyn Write| {
            let mut out = BufWriter::new(out);
            (self.write)(report, &mut out)?;
            out.flush()
        };
        replace::write(&self.path, &write).map_err(OutputError::unwritable(&self.path))
    }
}
