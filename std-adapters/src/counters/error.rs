//! What can go wrong between a CSV file and a store.

use std::io;

use crate::store;

/// Why an import, export or summary failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The input has no header that a counter file would have.
    #[error(
        "not a counter CSV file: no header near its start has a kernel column (Kernel_Name or \
         KernelName) and a dispatch column (Dispatch_Id or Index)"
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
    /// The store has used the highest dispatch id, so no file's ids can follow.
    #[error("the store has no dispatch ids left; import into a new one")]
    NoDispatchIdsLeft,
    /// Reading the CSV input failed.
    #[error(transparent)]
    Input(io::Error),
    /// Writing the CSV output failed.
    #[error("cannot write the CSV")]
    Output(#[source] io::Error),
    /// The store refused.
    #[error(transparent)]
    Store(#[from] store::Error),
}

/// The start of a user's text, in quotes, for a message.
pub(super) fn excerpt(text: &str) -> String {
    match text.char_indices().nth(48) {
        Some((end, _)) => format!("\"{}…\"", &text[..end]),
        None => format!("\"{text}\""),
    }
}
