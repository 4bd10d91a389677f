//! Reading a file that may change under us.
//!
//! Nothing is mapped, because a mapped file that is cut short raises SIGBUS. Nothing seeks, because
//! other threads may hold the same open file.

use std::{
    fs::File,
    io,
    os::unix::fs::{FileExt, MetadataExt},
    sync::atomic::{AtomicBool, Ordering},
};

pub const REWRITTEN: &str = "it was rewritten during the run";

/// A file with the contents that it had when it was opened.
pub enum Source {
    File { file: File, opened_as: Version, was_rewritten: AtomicBool },
    Memory(Vec<u8>),
}

#[derive(PartialEq)]
pub struct Version {
    size: u64,
    modified: (i64, i64),
}

impl Version {
    fn of(file: &File) -> io::Result<Self> {
        let it = file.metadata()?;
        Ok(Self { size: it.len(), modified: (it.mtime(), it.mtime_nsec()) })
    }
}

impl Source {
    pub fn new(file: File) -> io::Result<Self> {
        Ok(Self::File { opened_as: Version::of(&file)?, file, was_rewritten: false.into() })
    }

    pub fn len(&self) -> u64 {
        match self {
            Self::File { opened_as, .. } => opened_as.size,
            Self::Memory(bytes) => bytes.len() as u64,
        }
    }

    /// Whether a read has failed for that reason.
    pub fn was_rewritten(&self) -> bool {
        matches!(self, Self::File { was_rewritten, .. } if was_rewritten.load(Ordering::Relaxed))
    }

    pub fn read(&self, offset: u64, size: u64) -> io::Result<Vec<u8>> {
        self.check_range(offset, size)?;
        let mut bytes = vec![0; size as usize];
        self.read_into(offset, &mut bytes)?;
        Ok(bytes)
    }

    pub fn check_range(&self, offset: u64, size: u64) -> io::Result<()> {
        let is_inside = offset.checked_add(size).is_some_and(|end| end <= self.len());
        is_inside.then_some(()).ok_or_else(|| io::Error::other("the file is cut short"))
    }

    /// The range lies inside the file.
    fn read_into(&self, offset: u64, into: &mut [u8]) -> io::Result<()> {
        match self {
            Self::File { file, opened_as, was_rewritten } => {
                let outcome = file.read_exact_at(into, offset);
                // After the read, so that no byte of the new contents passes for the old.
                if Version::of(file)? != *opened_as {
                    was_rewritten.store(true, Ordering::Relaxed);
                    return Err(io::Error::other(REWRITTEN));
                }
                outcome
            }
            Self::Memory(bytes) => {
                into.copy_from_slice(&bytes[offset as usize..][..into.len()]);
                Ok(())
            }
        }
    }
}

/// What `object` reads a file through.
pub struct Cursor<'a> {
    source: &'a Source,
    offset: u64,
}

impl<'a> Cursor<'a> {
    pub fn cache(source: &'a Source) -> object::ReadCache<Self> {
        object::ReadCache::new(Self { source, offset: 0 })
    }
}

impl io::Read for Cursor<'_> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let size = self.source.len().saturating_sub(self.offset).min(bytes.len() as u64);
        self.source.check_range(self.offset, size)?;
        self.source.read_into(self.offset, &mut bytes[..size as usize])?;
        self.offset += size;
        Ok(size as usize)
    }
}

impl io::Seek for Cursor<'_> {
    fn seek(&mut self, to: io::SeekFrom) -> io::Result<u64> {
        self.offset = match to {
            io::SeekFrom::Start(offset) => offset,
            io::SeekFrom::End(step) => self.source.len().saturating_add_signed(step),
            io::SeekFrom::Current(step) => self.offset.saturating_add_signed(step),
        };
        Ok(self.offset)
    }
}
