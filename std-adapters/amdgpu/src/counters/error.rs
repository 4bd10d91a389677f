//! What can go wrong between a profiler's file and a store.

use std::{io, path::PathBuf};

use crate::store;

/// Why an import, an export or a question failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The input has no header that a counter file would have.
    #[error(
        "not a counter CSV file: no header near its start has a kernel column (Kernel_Name or \
         KernelName) and a dispatch column (Dispatch_Id or Index); nor is it rocprofv3's database \
         or JSON"
    )]
    NoHeader,
    /// A row cannot be read.
    #[error("line {line}: {cause}")]
    #[non_exhaustive]
    Row {
        /// The line on which it starts, counted from 1.
        line: u64,
        /// What is wrong with it.
        cause: String,
    },
    /// A database or a JSON file is damaged, or is not as rocprofv3 writes it.
    #[error("{0}")]
    Format(String),
    /// The store has used the highest dispatch id, so no file's ids can follow.
    #[error("the store has no dispatch ids left; import into a new one")]
    NoDispatchIdsLeft,
    /// A CSV file starts with the whole of an imported file of its name, so rows would count twice.
    #[error(
        "it has grown since it was imported, so its first rows would count twice; import it into \
         a new store without the shorter file, or rename it if it is another run"
    )]
    Grown,
    /// One of the [`Inputs`](super::Inputs) is at fault.
    #[error("{}", path.display())]
    #[non_exhaustive]
    File {
        /// The file or folder.
        path: PathBuf,
        /// What is wrong with it.
        source: Box<Error>,
    },
    /// A folder holds nothing to import.
    #[error("the folder has no counter CSV file, kernel trace, rocpd database or rocprofv3 JSON")]
    NoCounterFiles,
    /// A file of counter definitions cannot be used.
    #[error("{0}")]
    Definitions(String),
    /// A metric's expression cannot be used, or no pass can count what it needs.
    #[error("{}: {cause}", excerpt(name))]
    #[non_exhaustive]
    Metric {
        /// The metric.
        name: String,
        /// What is wrong with it.
        cause: String,
    },
    /// A name is no counter, metric or constant.
    #[error("unknown name {}{}", excerpt(name), suggestion(nearest))]
    #[non_exhaustive]
    UnknownName {
        /// The name.
        name: String,
        /// The known names that are most like it.
        nearest: Vec<String>,
    },
    /// The temporary files that stand in for memory failed.
    #[error("cannot use a temporary file; TMPDIR says where they go")]
    Scratch(#[source] io::Error),
    /// Reading the input failed.
    #[error(transparent)]
    Input(io::Error),
    /// Writing the CSV output failed.
    #[error("cannot write the CSV")]
    Output(#[source] io::Error),
    /// The store refused.
    #[error(transparent)]
    Store(#[from] store::Error),
}

impl Error {
    /// Blames `path`, unless the store is at fault.
    pub(super) fn in_file(self, path: impl Into<PathBuf>) -> Self {
        match self {
            Self::Store(_) => self,
            _ => Self::File { path: path.into(), source: self.into() },
        }
    }
}

fn suggestion(nearest: &[String]) -> String {
    if nearest.is_empty() { String::new() } else { format!("; nearest: {}", nearest.join(", ")) }
}

/// The start of a user's text, in quotes, for a message.
pub(crate) fn excerpt(text: &str) -> String {
    match text.char_indices().nth(48) {
        Some((end, _)) => format!("\"{}…\"", &text[..end]),
        None => format!("\"{text}\""),
    }
}
