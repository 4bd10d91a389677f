//! A crash-safe file of counter records.
//!
//! Any number of threads append to and read one [`Store`] at once; one process writes a file at a
//! time. An append goes to a buffer, where it can be read at once. What [`Store::flush`] has
//! acknowledged survives the death of the process, and what [`Store::sync`] has, a loss of power.
//! Nothing is returned without passing its checksum.
//!
//! A store locks and allocates, so it is not for signal handlers. A handler calls [`push_record`],
//! and a [`Drain`] moves its records into the store.
//!
//! ```
//! use sigring_store::{Detail, Dispatch, Store};
//!
//! let store = Store::temporary()?;
//! let waves = store.counter("SQ_WAVES")?;
//! let dispatch = Dispatch::new(1, store.kernel("vector_add")?).with(Detail::GridSize, 1 << 20);
//! let position = store.append(&dispatch, &[(waves, 16384.0)])?;
//!
//! let record = store.read(position)?;
//! assert_eq!((record.dispatch, &record.values[..]), (dispatch, &[(waves, 16384.0)][..]));
//! # Ok::<(), sigring_store::Error>(())
//! ```

mod catalog;
mod drain;
mod error;
mod frame;
mod header;
mod limits;
mod mapping;
mod open;
mod process;
mod read;
mod record;
mod transaction;
mod walk;
mod write;

use std::{
    fmt,
    fs::File,
    sync::{Mutex, RwLock, atomic::AtomicU64},
};

use crossbeam_utils::CachePadded;

pub use drain::{Drain, DrainError, push_record, push_record_to_lane};
pub use error::Error;
pub use limits::{MAX_NAME_BYTES, MAX_NAMES, MAX_TEXT_BYTES};
pub use open::Condition;
pub use read::Scan;
pub use record::{CounterId, Detail, Dispatch, KernelId, MAX_VALUES, Position, Record};
#[doc(hidden)]
pub use transaction::Transaction;

/// A file of counter records, temporary or kept.
///
/// Dropping a store flushes it, and has no way to report a failure: call [`Store::flush`] first.
///
/// Only the process that opened a store writes to it. In a forked child an append or a flush fails with
/// [`Error::Forked`], and dropping the store leaves the file and its lock to the parent.
pub struct Store {
    file: File,
    /// The offset that the file's first byte stands for: 0, except in a transaction, which is never read.
    origin: u64,
    writable: bool,
    /// It alone may write.
    opener: process::Process,
    /// A kept store's writer holds it until after its last flush.
    _lock: Option<open::Lock>,
    condition: Condition,
    /// Locked before `tail`, by whoever needs both.
    catalog: RwLock<catalog::Catalog>,
    /// Padded, so that appends do not take from readers the cache line of `written`.
    tail: CachePadded<Mutex<write::Tail>>,
    /// The file's bytes below this offset are final. It only grows, and only under `tail`'s lock.
    written: AtomicU64,
    mapping: mapping::Mapping,
    sync: Mutex<write::SyncState>,
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Store")
            .field("file", &self.file)
            .field("condition", &self.condition)
            .finish_non_exhaustive()
    }
}
