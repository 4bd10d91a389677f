//! Adding to a kept store all at once, or not at all.

use std::{
    fs::{self, File, Permissions},
    io::{self, ErrorKind, Seek, SeekFrom},
    mem,
    os::unix::fs::{FileExt, PermissionsExt},
    path::{Path, PathBuf},
    sync::PoisonError,
};

use super::{
    Error, Store, header,
    open::{folder_of, open_locked, sync_folder},
};

/// The frames that are to follow those of the store at a path, in a file with no name. A process
/// that dies before the commit leaves nothing behind.
#[derive(Debug)]
#[doc(hidden)]
pub struct Transaction {
    /// It has the original's names, notes and condition, and takes appends. It must not be read or synced.
    pub store: Store,
    path: PathBuf,
    original: Option<File>,
}

impl Transaction {
    pub fn begin(path: &Path) -> Result<Self, Error> {
        let (file, lock) = match open_locked(path) {
            Ok(locked) => locked,
            Err(Error::Io(error)) if error.kind() == ErrorKind::NotFound => {
                let store = Store::temporary_in(folder_of(path))?;
                return Ok(Self { store, path: path.into(), original: None });
            }
            Err(error) => return Err(error),
        };
        // Loaded as a reader would, since even a torn tail stays until the commit.
        let mut store = Store::load(file, false, Some(lock))?;
        if store.file.metadata()?.len() == 0 {
            // As `mktemp` leaves it: no store yet, and not one that was cut short.
            store.condition.missing = None;
        }
        let frames = tempfile::tempfile_in(folder_of(&fs::canonicalize(path)?))?;
        let original = mem::replace(&mut store.file, frames);
        store.origin = store.written().max(header::LEN as u64);
        store.written = store.origin.into();
        store.writable = true;
        Ok(Self { store, path: path.into(), original: Some(original) })
    }

    pub fn commit(self) -> Result<(), Error> {
        self.store.flush()?;
        match &self.original {
            Some(original) => self.append_to(original),
            None => self.create(),
        }
    }

    /// The header disowns the new frames until the disk has them all.
    fn append_to(&self, original: &File) -> Result<(), Error> {
        let bytes = self.store.sync.lock().unwrap_or_else(PoisonError::into_inner).header;
        let old_end = self.store.origin;
        let set_header = |bytes: [u8; header::LEN]| {
            original.write_all_at(&bytes, 0).and_then(|()| original.sync_data())
        };
        let end_at = |end| {
            original.set_len(end)?;
            original.sync_data()?;
            set_header(header::with_synced(bytes, end))
        };
        set_header(header::appending(bytes, old_end))
            .and_then(|()| self.copy_to(original))
            .and_then(|()| end_at(self.store.written()))
            // Should this fail too, the header still disowns them.
            .inspect_err(|_| _ = end_at(old_end))?;
        Ok(())
    }

    fn create(&self) -> Result<(), Error> {
        let named = tempfile::Builder::new()
            .prefix(".sigring-")
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(folder_of(&self.path))?;
        let file = named.as_file();
        self.copy_to(file)?;
        file.write_all_at(&header::with_synced(header::fresh(), self.store.written()), 0)?;
        file.sync_all()?;
        named.persist_noclobber(&self.path).map_err(|refusal| match refusal.error.kind() {
            ErrorKind::AlreadyExists if self.path.is_file() => Error::Locked,
            _ => refusal.error.into(),
        })?;
        Ok(sync_folder(&self.path)?)
    }

    fn copy_to(&self, mut target: &File) -> io::Result<()> {
        let mut frames = &self.store.file;
        frames.rewind()?;
        target.seek(SeekFrom::Start(self.store.origin))?;
        io::copy(&mut frames, &mut target).map(drop)
    }
}
