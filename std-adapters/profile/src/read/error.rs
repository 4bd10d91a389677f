//! What can be wrong with a profile's file.

use std::{io, path::PathBuf};

/// Why a profile cannot be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ReadError {
    /// Another error, and the file that it is about.
    #[error("{}: {cause}", path.display())]
    In {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        cause: Box<ReadError>,
    },
    /// The file cannot be read or unpacked.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// A line of folded stacks cannot be understood.
    #[error("line {line}: {reason}")]
    Line {
        /// Its number, from 1.
        line: u64,
        /// What is wrong with it.
        reason: String,
    },
    /// The file is in another format, is damaged, or cannot be added to the others.
    #[error("{0}")]
    Format(String),
    /// The file is past a stated limit.
    #[error("more than {limit} {what}, which is the limit")]
    TooLarge {
        /// How many there may be.
        limit: u64,
        /// What there is too much of.
        what: &'static str,
    },
}

pub fn within_limit(count: u64, limit: u64, what: &'static str) -> Result<(), ReadError> {
    if count > limit { Err(ReadError::TooLarge { limit, what }) } else { Ok(()) }
}
