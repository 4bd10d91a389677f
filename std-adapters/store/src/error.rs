//! What can go wrong with a store.

use std::io::{self, ErrorKind};

use super::{MAX_NAME_BYTES, MAX_NAMES, MAX_TEXT_BYTES, MAX_VALUES, Position};

/// Why a store refused an operation.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Another writer has the file open.
    #[error("another writer has the store open")]
    Locked,
    /// The file does not begin as a store does.
    #[error("not a sigring counter store")]
    NotAStore,
    /// The file is in this later version of the format.
    #[error("the store has format version {0}, which needs a newer sigring")]
    NewerVersion(u32),
    /// No record starts at this position.
    #[error("no record starts at offset {}", u64::from(*.0))]
    NotARecord(Position),
    /// A stretch of the file fails its checksum. The records around it are readable.
    #[error("the file is damaged at offset {offset}, length {len}")]
    Damaged {
        /// Where it starts.
        offset: u64,
        /// How many bytes it covers.
        len: u64,
    },
    /// The disk, a quota or the file size limit is full. Earlier records stay readable, and those
    /// still in the buffer are written by the next flush that finds room.
    #[error("no room left for the store")]
    DiskFull(#[source] io::Error),
    /// The store was opened with [`Store::open_read_only`](super::Store::open_read_only).
    #[error("the store is open for reading only")]
    ReadOnly,
    /// This is a forked child of the process that opened the store. Both would write to one place.
    #[error("the store belongs to the process that opened it. Open a store after the fork")]
    Forked,
    /// A counter or kernel id did not come from this store.
    #[error("the record has a counter or kernel id that the store did not give out")]
    UnknownId,
    /// A [`Drain`](super::Drain) found bytes in its ring that are not a counter record.
    #[error("the ring held something that is not a counter record")]
    ForeignRecord,
    /// A record has more than [`MAX_VALUES`] values.
    #[error("a record holds at most {MAX_VALUES} values")]
    TooManyValues,
    /// A name or note is longer than [`MAX_NAME_BYTES`].
    #[error("a name or note is at most {MAX_NAME_BYTES} bytes long")]
    NameTooLong,
    /// The store has reached [`MAX_NAMES`] or [`MAX_TEXT_BYTES`].
    #[error("a store holds at most {MAX_NAMES} names and notes, of {MAX_TEXT_BYTES} bytes in all")]
    TooManyNames,
    /// The operating system refused.
    #[error(transparent)]
    Io(io::Error),
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge => {
                Self::DiskFull(error)
            }
            _ => Self::Io(error),
        }
    }
}
