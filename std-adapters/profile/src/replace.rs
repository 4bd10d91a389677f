//! Replacing a file whole or not at all.

use std::{
    fs::{self, File, Metadata},
    io::{self, ErrorKind, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
};

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

type Content<'a> = &'a dyn Fn(&mut dyn Write) -> io::Result<()>;

/// Whether `path` can be written. It is left as it was.
pub fn check(path: &Path) -> io::Result<()> {
    match fs::metadata(path) {
        // Opening and closing a pipe would end its reader's input.
        #[cfg(unix)]
        Ok(existing) if std::os::unix::fs::FileTypeExt::is_fifo(&existing.file_type()) => Ok(()),
        Ok(_) => File::options().write(true).open(path).map(drop),
        Err(_) => File::create(path).and_then(|_| fs::remove_file(fs::canonicalize(path)?)),
    }
}

/// Whether `path` is a pipe, a device or anything else that cannot be replaced.
pub fn is_stream(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|existing| !existing.is_file())
}

pub fn write(path: &Path, content: Content<'_>) -> io::Result<()> {
    let Some(target) = link_target(path).filter(|_| !is_stream(path)) else {
        return content(&mut File::options().append(true).open(path)?);
    };
    // A rename would replace even a file that its owner has made read-only.
    let old = match File::options().write(true).open(&target) {
        Ok(old) => Some(old),
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        Err(error) => return Err(error),
    };
    let existing = old.as_ref().map(File::metadata).transpose()?;
    let cannot_rename = |error: &io::Error| {
        use ErrorKind::*;
        matches!(error.kind(), PermissionDenied | ReadOnlyFilesystem | ResourceBusy)
    };
    match (write_beside(&target, existing, content), old) {
        (Err(error), Some(old)) if cannot_rename(&error) => overwrite(&old, content),
        (outcome, _) => outcome,
    }
}

/// Where the symbolic links at `path` lead, even if nothing is there yet. `None` for an open
/// descriptor, such as `/dev/stdout`, whose owner would not see a new file.
fn link_target(path: &Path) -> Option<PathBuf> {
    let mut path = path.to_owned();
    for _ in 0..MAX_LINKS {
        let Ok(target) = fs::read_link(&path) else { break };
        if fs::canonicalize(folder(&path)).is_ok_and(|folder| folder.starts_with("/proc")) {
            return None;
        }
        path = folder(&path).join(target);
    }
    Some(path)
}

fn folder(path: &Path) -> &Path {
    path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."))
}

fn write_beside(target: &Path, old: Option<Metadata>, content: Content<'_>) -> io::Result<()> {
    let create = |path: &Path| File::create_new(path);
    let temporary = tempfile::Builder::new().prefix(".sigring-").make_in(folder(target), create)?;
    if let Some(old) = old {
        #[cfg(unix)]
        {
            use std::os::unix::fs::{MetadataExt, fchown};
            // Only root may give a file away, but a member may keep its group.
            let _ = fchown(&temporary, Some(old.uid()), Some(old.gid()))
                .or_else(|_| fchown(&temporary, None, Some(old.gid())));
        }
        temporary.as_file().set_permissions(old.permissions())?;
    }
    content(&mut WithinLimit { file: temporary.as_file(), room: size_limit() })?;
    // Some file systems report a full disk only now.
    temporary.as_file().sync_all()?;
    temporary.persist(target).map(drop).map_err(|failure| failure.error)
}

/// For a file that is mounted by itself, or is in another user's folder. Its new end is written
/// first, so that a full disk still leaves the old content.
fn overwrite(mut file: &File, content: Content<'_>) -> io::Result<()> {
    let mut bytes = Vec::new();
    content(&mut bytes)?;
    if bytes.len() as u64 > size_limit() {
        return Err(ErrorKind::FileTooLarge.into());
    }
    let old_len = file.seek(SeekFrom::End(0))?;
    let (start, end) = bytes.split_at(old_len.min(bytes.len() as u64) as usize);
    if let Err(error) = file.write_all(end).and_then(|()| file.sync_all()) {
        return file.set_len(old_len).and(Err(error));
    }
    file.rewind()?;
    file.write_all(start)?;
    file.set_len(bytes.len() as u64)
}

/// Fails where the kernel would kill the process, with `SIGXFSZ`.
struct WithinLimit<'a> {
    file: &'a File,
    room: u64,
}

impl Write for WithinLimit<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if bytes.len() as u64 > self.room {
            return Err(ErrorKind::FileTooLarge.into());
        }
        self.file.write(bytes).inspect(|written| self.room -= *written as u64)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// What `ulimit -f` allows, in bytes.
pub fn size_limit() -> u64 {
    #[cfg(unix)]
    {
        let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: the call only fills `limit`.
        if unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &raw mut limit) } == 0 {
            #[allow(clippy::unnecessary_cast, reason = "its type differs between platforms")]
            return limit.rlim_cur as u64;
        }
    }
    u64::MAX
}
