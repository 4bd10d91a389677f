//! Several CSV files into a kept store, all or nothing.

use std::{
    fs::{self, File},
    io::{self, Read},
    path::Path,
};

use serde::{Deserialize, Serialize};

use super::{Counts, Error, read_csv};
use crate::store::{Condition, Draft, Store};

/// A file that was imported into a store.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Source {
    /// Its name, without the folder.
    #[serde(rename = "imported")]
    pub name: String,
    /// Its length.
    pub bytes: u64,
    /// The CRC-32 of its bytes.
    pub crc32: u32,
    /// What was added to its dispatch ids, to put them above those already in the store.
    pub dispatch_offset: u64,
}

/// The files that were imported into `store`, oldest first.
pub fn sources(store: &Store) -> Vec<Source> {
    store.notes().iter().filter_map(|note| serde_json::from_str(note).ok()).collect()
}

/// What became of a file that was added to an [`Import`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// It was read.
    #[non_exhaustive]
    Added {
        /// What the store remembers of it.
        source: Source,
        /// What it held.
        counts: Counts,
        /// The name of an earlier file with the same bytes, whose values now count twice.
        twin: Option<String>,
    },
    /// It was left out, because the store has a file of the same name and bytes.
    AlreadyThere,
}

/// Files on their way into a kept store. Nothing changes at the store's path until
/// [`Import::commit`], and other writers are locked out of an existing store meanwhile.
///
/// ```no_run
/// let mut import = sigring::counters::Import::begin("run.counters")?;
/// for file in ["pass_1.csv", "pass_2.csv"] {
///     (import, _) = import.add(file, |_bytes_read| ())?;
/// }
/// import.commit()?;
/// # Ok::<(), sigring::counters::Error>(())
/// ```
#[derive(Debug)]
pub struct Import {
    draft: Draft,
    sources: Vec<Source>,
    highest_dispatch_id: Option<u64>,
    changed: bool,
}

impl Import {
    /// Starts adding to the store at `path`, or to a new one if there is none.
    pub fn begin(path: impl AsRef<Path>) -> Result<Self, Error> {
        let draft = Draft::begin(path.as_ref())?;
        let highest_dispatch_id = draft.store.condition().highest_dispatch_id;
        Ok(Self { sources: sources(&draft.store), highest_dispatch_id, draft, changed: false })
    }

    /// What the store held before this import.
    pub fn condition(&self) -> &Condition {
        self.draft.store.condition()
    }

    /// Reads a CSV file or a pipe, and tells `progress` how many more bytes have been read. An error
    /// ends the import, so half a file can never be committed.
    pub fn add(
        mut self,
        csv: impl AsRef<Path>,
        progress: impl FnMut(u64),
    ) -> Result<(Self, Outcome), Error> {
        let path = csv.as_ref();
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        if self.has(path, &name).map_err(Error::Input)? {
            return Ok((self, Outcome::AlreadyThere));
        }
        let dispatch_offset = match self.highest_dispatch_id {
            None => 0,
            Some(highest) => highest.checked_add(1).ok_or(Error::NoDispatchIdsLeft)?,
        };
        let mut input = Measured::open(path, progress).map_err(Error::Input)?;
        let counts = read_csv(&self.draft.store, &mut input, dispatch_offset)?;

        let (bytes, crc32) = input.fingerprint();
        let twin = self.sources.iter().find(|old| (old.bytes, old.crc32) == (bytes, crc32));
        let twin = twin.map(|old| old.name.clone());
        let source = Source { name, bytes, crc32, dispatch_offset };
        self.draft.store.add_note(&serde_json::json!(source).to_string())?;
        self.sources.push(source.clone());
        self.highest_dispatch_id = self.highest_dispatch_id.max(counts.highest_dispatch_id);
        self.changed = true;
        Ok((self, Outcome::Added { source, counts, twin }))
    }

    /// Syncs the result to disk and puts it at the store's path in one step. If no file was added,
    /// it does nothing.
    pub fn commit(self) -> Result<(), Error> {
        if self.changed {
            self.draft.commit()?;
        }
        Ok(())
    }

    /// Reads the file only if its name and length match. A pipe cannot be read twice.
    fn has(&self, path: &Path, name: &str) -> io::Result<bool> {
        let file = fs::metadata(path)?;
        let mut alike =
            self.sources.iter().filter(|old| old.name == name && old.bytes == file.len());
        if !file.is_file() || alike.clone().next().is_none() {
            return Ok(false);
        }
        let mut input = Measured::open(path, drop)?;
        io::copy(&mut input, &mut io::sink())?;
        let (_, crc32) = input.fingerprint();
        Ok(alike.any(|old| old.crc32 == crc32))
    }
}

/// A file that sums and reports its bytes as they are read.
struct Measured<P> {
    file: File,
    progress: P,
    bytes: u64,
    hasher: crc32fast::Hasher,
}

impl<P: FnMut(u64)> Measured<P> {
    fn open(path: &Path, progress: P) -> io::Result<Self> {
        Ok(Self { file: File::open(path)?, progress, bytes: 0, hasher: crc32fast::Hasher::new() })
    }

    fn fingerprint(self) -> (u64, u32) {
        (self.bytes, self.hasher.finalize())
    }
}

impl<P: FnMut(u64)> Read for Measured<P> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let len = self.file.read(out)?;
        self.hasher.update(&out[..len]);
        self.bytes += len as u64;
        (self.progress)(len as u64);
        Ok(len)
    }
}
