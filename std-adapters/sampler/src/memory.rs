//! The memory behind a channel.

use std::{ffi::CStr, fs::File, io, os::fd::FromRawFd, ptr::NonNull, thread};

use memmap2::{MmapOptions, MmapRaw};
use sigring_probe::shm::Channel;

pub struct ChannelMemory {
    map: MmapRaw,
    pub lanes: usize,
}

impl ChannelMemory {
    /// For a collector in the measured process.
    pub fn private() -> io::Result<Self> {
        let (lanes, size) = dimensions();
        Ok(Self { map: MmapOptions::new().len(size).map_anon()?.into(), lanes })
    }

    /// For other processes to open. The file has no name, and only its owner can read it.
    pub fn shared() -> io::Result<(Self, File)> {
        use std::os::{fd::AsRawFd, unix::fs::PermissionsExt};

        let (lanes, size) = dimensions();
        // Past the limit, sizing the file would end this process by a signal.
        if sigring_profile::replace::size_limit() < size as u64 {
            return Err(io::Error::other(format!("`ulimit -f` is below its {size} bytes")));
        }
        let file = memory_file(c"sigring")?;
        file.set_permissions(PermissionsExt::from_mode(0o600))?;
        file.set_len(size as u64)?;
        // A program that shrank the file would make the recorder fault.
        let seals = libc::F_SEAL_SHRINK | libc::F_SEAL_GROW | libc::F_SEAL_SEAL;
        // SAFETY: this command takes an integer.
        if unsafe { libc::fcntl(file.as_raw_fd(), libc::F_ADD_SEALS, seals) } != 0 {
            return Err(io::Error::last_os_error());
        }
        // Populated now, so that no handler waits for the kernel to find it a page.
        drop(
            MmapOptions::new()
                .len(Channel::hot_size(lanes).unwrap_or(size))
                .populate()
                .map_raw(&file)?,
        );
        let map = MmapOptions::new().map_raw(&file)?;
        Ok((Self { map, lanes }, file))
    }

    pub fn channel(&self) -> Channel<'_> {
        let start = NonNull::new(self.map.as_mut_ptr()).expect("a mapping is not at address zero");
        // SAFETY: the mapping started as zeros, cannot shrink, and lives as long as `self`.
        unsafe { Channel::attach(NonNull::slice_from_raw_parts(start, self.map.len()), self.lanes) }
            .expect("the mapping has the channel's size")
    }
}

/// Lanes for samples, and the bytes that they need. A lane is held for microseconds, so beyond one
/// per core they are buffer space for a collector that falls behind.
fn dimensions() -> (usize, usize) {
    let lanes = (2 * thread::available_parallelism().map_or(1, usize::from)).clamp(16, 64);
    (lanes, Channel::size(lanes).expect("that many lanes are a valid geometry"))
}

/// An empty file that exists only in memory.
pub fn memory_file(name: &CStr) -> io::Result<File> {
    // SAFETY: `name` ends in a zero byte.
    match unsafe { libc::memfd_create(name.as_ptr(), libc::MFD_CLOEXEC | libc::MFD_ALLOW_SEALING) }
    {
        -1 => Err(io::Error::last_os_error()),
        // SAFETY: the descriptor is new, and nobody else's.
        fd => Ok(unsafe { File::from_raw_fd(fd) }),
    }
}
