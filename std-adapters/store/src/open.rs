//! Opening a store, and what that finds.

use std::{
    env,
    fs::{self, File, TryLockError},
    io,
    ops::Range,
    os::unix::fs::{FileExt, MetadataExt},
    path::Path,
};

use crossbeam_utils::CachePadded;

use super::{
    Error, Record, Store,
    catalog::Catalog,
    frame,
    header::{self, Header},
    mapping::Mapping,
    process::Process,
    record,
    walk::{Step, Walk},
    write::{SyncState, Tail},
};

/// What a store's file held when it was opened. Ranges are offsets in the file.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Condition {
    /// How many records were readable.
    pub records: u64,
    /// How many values those had.
    pub values: u64,
    /// The highest dispatch id among them.
    pub highest_dispatch_id: Option<u64>,
    /// The remains of an interrupted write. A writer has cut them off; a reader passes over them.
    pub torn_tail: Option<Range<u64>>,
    /// The stretches that fail their checksums, in order. They are left as they are.
    pub damage: Vec<Range<u64>>,
    /// What the file had at its last sync and has no longer, as when a copy stops short.
    pub missing: Option<Range<u64>>,
}

impl Condition {
    /// Whether anything is damaged or missing. A torn tail alone is neither: it was never flushed.
    pub fn is_damaged(&self) -> bool {
        !self.damage.is_empty() || self.missing.is_some()
    }

    fn add_damage(&mut self, span: Range<u64>) {
        match self.damage.last_mut() {
            Some(last) if last.end == span.start => last.end = span.end,
            _ => self.damage.push(span),
        }
    }
}

impl Store {
    /// A store with no name, in the system's temporary folder. It is gone when the process is.
    ///
    /// # Errors
    ///
    /// [`Error::DiskFull`] or [`Error::Io`] if the file cannot be made.
    pub fn temporary() -> Result<Self, Error> {
        Self::temporary_in(env::temp_dir())
    }

    /// Like [`Store::temporary`], on the file system of `folder`.
    ///
    /// # Errors
    ///
    /// [`Error::DiskFull`] or [`Error::Io`] if the file cannot be made.
    pub fn temporary_in(folder: impl AsRef<Path>) -> Result<Self, Error> {
        Self::start(tempfile::tempfile_in(folder)?, None)
    }

    /// A new kept store.
    ///
    /// # Errors
    ///
    /// [`Error::DiskFull`] or [`Error::Io`] if `path` exists or cannot be made, and
    /// [`Error::Locked`] if another writer opens it first.
    pub fn create(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let file = File::create_new(path)?;
        let lock = lock(&file, path)?;
        let store = Self::start(file, Some(lock))?;
        sync_folder(path)?;
        Ok(store)
    }

    /// Opens a kept store to append to it and read it. This verifies the whole file, and cuts off a
    /// torn tail; [`Store::condition`] reports what it found.
    ///
    /// # Errors
    ///
    /// [`Error::Locked`] while another writer has it, and those of
    /// [`open_read_only`](Self::open_read_only).
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let (file, lock) = open_locked(path.as_ref())?;
        Self::load(file, true, Some(lock))
    }

    /// Opens a kept store without changing or locking it, so a writer may be at work. It verifies
    /// the whole file, and holds what had been flushed by then.
    ///
    /// # Errors
    ///
    /// [`Error::NotAStore`], [`Error::NewerVersion`] or [`Error::Io`]. Damage is no error:
    /// [`condition`](Self::condition) reports it.
    pub fn open_read_only(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::load(open_regular(path.as_ref(), false)?, false, None)
    }

    /// What opening the store found.
    pub fn condition(&self) -> &Condition {
        &self.condition
    }

    fn start(file: File, lock: Option<Lock>) -> Result<Self, Error> {
        file.write_all_at(&header::fresh(), 0)?;
        Self::load(file, true, lock)
    }

    pub(super) fn load(file: File, writable: bool, lock: Option<Lock>) -> Result<Self, Error> {
        let mut condition = Condition::default();
        let (found, len) = header_and_len(&file)?;
        let (mut header, synced, appending) = match found {
            Header::Sound { bytes, synced, appending } => (bytes, synced, appending),
            Header::Cut => (header::fresh(), header::LEN as u64, false),
            Header::Damaged => {
                condition.add_damage(0..header::LEN as u64);
                (header::fresh(), 0, false)
            }
        };

        let committed = if appending { len.min(synced) } else { len };
        let catalog = verify(&file, committed, &mut condition)?;
        let mut end = condition.torn_tail.as_ref().map_or(committed, |torn| torn.start);
        condition.torn_tail = (end < len).then_some(end..len);
        condition.missing = (end < synced).then_some(end..synced);

        if writable && (end < len || end < synced || appending) {
            end = end.max(header::LEN as u64);
            if appending {
                // The header is all that disowns those bytes, so they must go first.
                file.set_len(end)?;
                file.sync_data()?;
            }
            header = header::with_synced(header, end.min(synced));
            file.write_all_at(&header, 0)?;
            file.set_len(end)?;
        }
        Ok(Self {
            file,
            origin: 0,
            writable,
            opener: Process::current()?,
            _lock: lock,
            condition,
            tail: CachePadded::new(Tail::new(catalog.id_bounds()).into()),
            catalog: catalog.into(),
            written: end.into(),
            mapping: Mapping::default(),
            sync: SyncState { header, failed: false }.into(),
        })
    }
}

/// A header and the length that goes with it, though a writer may be changing both. A length from
/// before a sync would make the file look cut, and one from inside an import would show part of it.
fn header_and_len(file: &File) -> Result<(Header, u64), Error> {
    const ATTEMPTS: usize = 100;
    let mut header = read_header(file)?;
    for _ in 0..ATTEMPTS {
        let len = file.metadata()?.len();
        let again = read_header(file)?;
        if again == header {
            return Ok((header, len));
        }
        header = again;
    }
    // Only a writer that syncs without pause gets here, and it is no import.
    Ok((header, file.metadata()?.len()))
}

fn read_header(file: &File) -> Result<Header, Error> {
    let mut bytes = vec![0; file.metadata()?.len().min(header::LEN as u64) as usize];
    file.read_exact_at(&mut bytes, 0)?;
    header::parse(&bytes)
}

fn verify(file: &File, len: u64, condition: &mut Condition) -> io::Result<Catalog> {
    let (mut catalog, mut record) = (Catalog::default(), Record::default());
    let mut walk = Walk::new(file, len, Vec::new());
    while let Some(step) = walk.step()? {
        match step {
            Step::Frame { span, kind, body } => {
                let understood = match kind {
                    frame::RECORD => record::decode(body, &mut record).map(|()| {
                        catalog.reserve_ids(&record);
                        condition.records += 1;
                        condition.values += record.values.len() as u64;
                        condition.highest_dispatch_id =
                            condition.highest_dispatch_id.max(Some(record.dispatch.id));
                    }),
                    frame::COUNTER_NAME | frame::KERNEL_NAME | frame::NOTE => {
                        catalog.load(kind, body)
                    }
                    // A later release's.
                    _ => Some(()),
                };
                if understood.is_none() {
                    condition.add_damage(span);
                }
            }
            Step::Damage(span) => condition.add_damage(span),
            Step::Torn(span) => condition.torn_tail = Some(span),
        }
    }
    Ok(catalog)
}

/// Looks before it opens, because opening a pipe would wait for its other end.
fn open_regular(path: &Path, write: bool) -> Result<File, Error> {
    if !fs::metadata(path)?.is_file() {
        return Err(Error::NotAStore);
    }
    Ok(File::options().read(true).write(write).open(path)?)
}

/// A writer's lock. It is let go by name, because closing the file is not enough while a child that
/// is being spawned shares the descriptor.
#[derive(Debug)]
pub(super) struct Lock {
    file: File,
    /// A forked child shares the lock, and must leave it to this process.
    holder: Process,
}

impl Drop for Lock {
    fn drop(&mut self) {
        if self.holder.is_current() {
            let _ = self.file.unlock();
        }
    }
}

pub(super) fn open_locked(path: &Path) -> Result<(File, Lock), Error> {
    let file = open_regular(path, true)?;
    let lock = lock(&file, path)?;
    Ok((file, lock))
}

fn lock(file: &File, path: &Path) -> Result<Lock, Error> {
    let lock = Lock { file: file.try_clone()?, holder: Process::current()? };
    file.try_lock().map_err(|error| match error {
        TryLockError::WouldBlock => Error::Locked,
        TryLockError::Error(error) => error.into(),
    })?;
    // Another program may have put a new file at `path` since this one was opened.
    let (ours, named) = (file.metadata()?, fs::metadata(path)?);
    if (ours.dev(), ours.ino()) == (named.dev(), named.ino()) {
        Ok(lock)
    } else {
        Err(Error::Locked)
    }
}

pub(super) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Makes the name of `path` outlive a loss of power, on file systems that can.
pub(super) fn sync_folder(path: &Path) -> io::Result<()> {
    use io::ErrorKind::{InvalidInput, PermissionDenied, Unsupported};
    match File::open(folder_of(path)).and_then(|folder| folder.sync_all()) {
        Err(error) if matches!(error.kind(), InvalidInput | PermissionDenied | Unsupported) => {
            Ok(())
        }
        outcome => outcome,
    }
}
