//! What the caller asks for.

use std::path::PathBuf;

use super::{Error, listing::Request, parse_target};

/// How to read kernels, and what to find out.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// A processor such as `gfx942`, or a family such as `gfx9`. It replaces the one that a listing
    /// or a source names, and picks among the code objects of a binary file.
    pub target: Option<String>,
    /// Whether to look for missing waits.
    pub check: bool,
    /// Only the functions of this name or, if there are none, those whose name contains it.
    pub kernel: Option<String>,
    /// Where `.include` looks, after the folder of the file that has it.
    pub include_folders: Vec<PathBuf>,
    /// Symbols for a source, each as `NAME=VALUE`, or as `NAME` for 1.
    pub defines: Vec<String>,
}

impl Options {
    pub(super) fn request(&self) -> Result<Request<'_>, Error> {
        let target = self.target.as_deref().map(parse_target).transpose()?;
        Ok(Request { target, check: self.check, kernel: self.kernel.as_deref(), object: None })
    }
}
