//! Changing a kept store all at once, or not at all.

use std::{
    fs::{self, File, Permissions},
    io::{self, ErrorKind, Read, Seek},
    os::unix::fs::{FileExt, PermissionsExt},
    path::{Path, PathBuf},
};

use super::{
    Error, Store, header,
    open::{Lock, folder_of, open_locked, sync_folder},
};

/// A working copy of the store at a path, or of an empty one. It has no name until it is committed,
/// so a process that dies before then leaves nothing behind.
#[derive(Debug)]
pub(crate) struct Draft {
    pub store: Store,
    path: PathBuf,
    original: Option<(File, Lock)>,
}

impl Draft {
    pub fn begin(path: &Path) -> Result<Self, Error> {
        let (mut original, lock) = match open_locked(path) {
            Ok(locked) => locked,
            Err(Error::Io(error)) if error.kind() == ErrorKind::NotFound => {
                let store = Store::temporary_in(folder_of(path))?;
                return Ok(Self { store, path: path.into(), original: None });
            }
            Err(error) => return Err(error),
        };
        // It is the file that gets replaced, and not a link to it.
        let path = fs::canonicalize(path)?;
        let mut start = Vec::new();
        (&original).take(header::LEN as u64).read_to_end(&mut start)?;
        header::parse(&start)?;

        let mut copy = tempfile::tempfile_in(folder_of(&path))?;
        if start.is_empty() {
            copy.write_all_at(&header::fresh(), 0)?;
        }
        original.rewind()?;
        io::copy(&mut original, &mut copy)?;
        Ok(Self { store: Store::load(copy, true)?, path, original: Some((original, lock)) })
    }

    pub fn commit(self) -> Result<(), Error> {
        self.store.flush()?;
        let mut named = tempfile::Builder::new()
            .prefix(".sigring-")
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(folder_of(&self.path))?;
        if let Some((original, _)) = &self.original {
            named.as_file().set_permissions(original.metadata()?.permissions())?;
        }
        let mut source = &self.store.file;
        let mut start = [0; header::LEN];
        source.read_exact_at(&mut start, 0)?;
        if let header::Header::Damaged = header::parse(&start)? {
            start = header::fresh();
        }
        source.rewind()?;
        let len = io::copy(&mut source, named.as_file_mut())?;
        named.as_file().write_all_at(&header::with_synced(start, len), 0)?;
        named.as_file().sync_all()?;

        let renamed = match self.original {
            Some(_) => named.persist(&self.path),
            None => named.persist_noclobber(&self.path),
        };
        renamed.map_err(|refusal| match refusal.error.kind() {
            ErrorKind::AlreadyExists if self.path.is_file() => Error::Locked,
            _ => refusal.error.into(),
        })?;
        Ok(sync_folder(&self.path)?)
    }
}
