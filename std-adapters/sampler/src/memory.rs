//! The memory behind a channel.

use std::{ffi::CStr, fmt, fs::File, io, os::fd::FromRawFd, ptr::NonNull, thread};

use memmap2::{MmapOptions, MmapRaw};
use sigring_probe::shm::Channel;

pub struct ChannelMemory {
    /// Attached once, before the program can write over the stamps that `attach` checks.
    channel: Channel<'static>,
    _map: MmapRaw,
    pub lanes: usize,
}

impl ChannelMemory {
    /// For a collector in the measured process.
    pub fn private() -> io::Result<Self> {
        let (lanes, size) = dimensions();
        Ok(Self::new(MmapOptions::new().len(size).map_anon()?.into(), lanes))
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
        Ok((Self::new(map, lanes), file))
    }

    fn new(map: MmapRaw, lanes: usize) -> Self {
        let start = NonNull::new(map.as_mut_ptr()).expect("a mapping is not at address zero");
        // SAFETY: the mapping started as zeros, cannot shrink, and outlives each borrow of `channel`.
        let channel =
            unsafe { Channel::attach(NonNull::slice_from_raw_parts(start, map.len()), lanes) };
        Self { channel: channel.expect("the mapping has the channel's size"), _map: map, lanes }
    }

    pub fn channel(&self) -> Channel<'_> {
        self.channel
    }
}

impl fmt::Debug for ChannelMemory {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("ChannelMemory").field("lanes", &self.lanes).finish_non_exhaustive()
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
