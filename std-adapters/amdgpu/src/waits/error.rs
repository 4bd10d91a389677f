//! What can be wrong with a listing or a trace.

use std::{io, path::PathBuf};

use crate::waitcnt::{DecodeError, Target};

/// Why a listing, a trace or one of its waves cannot be analysed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Another error, and the file or folder that it is about.
    #[error("{}: {cause}", path.display())]
    In {
        /// The file or folder.
        path: PathBuf,
        /// What is wrong with it.
        cause: Box<Error>,
    },
    /// Another error, and the code object in a binary file that it is about.
    #[error("{name}: {cause}")]
    InCodeObject {
        /// Its processor and its place in the file, in words.
        name: String,
        /// What is wrong with it.
        cause: Box<Error>,
    },
    /// A file cannot be read.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// A file is binary but of no known kind, or in an encoding that it does not announce.
    #[error("no AMDGPU listing or code object: not UTF-8 text, and not an ELF file or a bundle")]
    NotText,
    /// A listing holds no AMDGPU instruction.
    #[error("no AMDGPU code; expected an assembly listing or a thread-trace folder")]
    NoCode,
    /// A binary file holds no code object.
    #[error("no AMDGPU code object with code in it")]
    NoCodeObject,
    /// A binary file holds code objects, but none for the target that was asked for.
    #[error("no code object for {wanted:.80}; there are some for {}", found.join(", "))]
    NoSuchTarget {
        /// What was asked for.
        wanted: String,
        /// The processors that it has code for.
        found: Vec<String>,
    },
    /// No function has the name that was asked for.
    #[error("no kernel's name contains `{wanted:.80}`; its names include {examples:.80?}")]
    NoKernel {
        /// What was asked for.
        wanted: String,
        /// A few of the names that there are.
        examples: Vec<String>,
    },
    /// One of LLVM's tools is needed, and is not installed.
    #[error(
        "this needs LLVM's `{0}`, which is not on the PATH or in a ROCm installation; install the \
         package `llvm` or ROCm's `rocm-llvm`, or set ROCM_PATH"
    )]
    NoTool(&'static str),
    /// One of LLVM's tools failed.
    #[error("{} {reason}", tool.display())]
    Tool {
        /// The program.
        tool: PathBuf,
        /// What it said.
        reason: String,
    },
    /// Neither the input nor the caller names a target.
    #[error("names no target; give one, such as `--target gfx942`")]
    NoTarget,
    /// The target is not one whose counters are known.
    #[error("unsupported target `{0:.80}`; supported are gfx9, gfx10, gfx11, gfx12 and gfx1250")]
    UnsupportedTarget(String),
    /// A line cannot be understood.
    #[error("line {line}: {reason}")]
    Line {
        /// Its number.
        line: u32,
        /// What is wrong with it.
        reason: String,
    },
    /// The input is past a stated limit.
    #[error("more than {limit} {what}, which is the limit")]
    TooLarge {
        /// How many there may be.
        limit: usize,
        /// What there is too much of.
        what: &'static str,
    },
    /// A folder is not the output of one traced dispatch.
    #[error("not a thread-trace folder: {0}")]
    NotATrace(String),
    /// A code object, or a file of a trace, is cut off or does not have the expected shape.
    #[error("{0}")]
    Format(String),
    /// The trace caught no wave or no code.
    #[error("empty capture: {0}")]
    EmptyCapture(&'static str),
    /// Every wave of a trace had to be left out.
    #[error("no wave file can be analysed, out of {waves}; {first}")]
    NoUsableWave {
        /// How many the trace names.
        waves: usize,
        /// The first of them, and what is wrong with it.
        first: String,
    },
}

impl Error {
    pub(super) fn within(self, path: impl Into<PathBuf>) -> Self {
        Self::In { path: path.into(), cause: Box::new(self) }
    }
}

pub(super) fn undecodable(error: DecodeError, target: Target) -> String {
    match error {
        DecodeError::NotOnTarget(_) => format!("{error} ({target})"),
        _ => error.to_string(),
    }
}

/// [`Target::from_name`], with an error that says which targets there are.
///
/// # Errors
///
/// [`Error::UnsupportedTarget`] for any other name.
pub fn parse_target(name: &str) -> Result<Target, Error> {
    Target::from_name(name).ok_or_else(|| Error::UnsupportedTarget(name.into()))
}

pub(super) fn within_limit(count: usize, limit: usize, what: &'static str) -> Result<(), Error> {
    if count > limit { Err(Error::TooLarge { limit, what }) } else { Ok(()) }
}
