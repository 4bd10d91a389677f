//! Finding a process's `/tmp/perf-PID.map`, and deciding whether to trust it.

use std::{
    fs::{self, File},
    io,
    os::{
        fd::AsRawFd,
        unix::fs::{MetadataExt, OpenOptionsExt},
    },
    time::{Duration, SystemTime},
};

/// File times come from a coarser clock than ours.
const CLOCK_SLACK: Duration = Duration::from_secs(1);

/// A process's own `/tmp`, held because its map may come only as it ends.
pub struct MapFolder {
    folder: Option<File>,
    user: Option<u32>,
}

impl MapFolder {
    pub fn of(pid: u32) -> Self {
        let open =
            |path: &str| File::options().read(true).custom_flags(libc::O_PATH).open(path).ok();
        Self {
            folder: open(&format!("/proc/{pid}/root/tmp")).or_else(|| open("/tmp")),
            user: fs::metadata(format!("/proc/{pid}")).ok().map(|it| it.uid()),
        }
    }

    /// The map of a process that `started` no earlier. Anybody can put a file there.
    pub fn open(&self, local_pid: u32, started: SystemTime) -> io::Result<File> {
        let folder = self.folder.as_ref().ok_or(io::ErrorKind::NotFound)?.as_raw_fd();
        let file = File::options()
            .read(true)
            .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK)
            .open(format!("/proc/self/fd/{folder}/perf-{local_pid}.map"))?;
        let metadata = file.metadata()?;
        // SAFETY: geteuid takes no arguments.
        let trusted = [Some(0), Some(unsafe { libc::geteuid() }), self.user];
        if !metadata.is_file() {
            Err(io::Error::other("it is not a plain file"))
        } else if !trusted.contains(&Some(metadata.uid())) {
            Err(io::Error::other("it is another user's"))
        } else if metadata.modified()? + CLOCK_SLACK < started {
            Err(io::Error::other("it is older than the process"))
        } else {
            Ok(file)
        }
    }
}

/// What the report says of a map that exists and was not read, or not all of it.
pub fn trouble(local_pid: u32, cause: &io::Error) -> Option<String> {
    (cause.kind() != io::ErrorKind::NotFound)
        .then(|| format!("/tmp/perf-{local_pid}.map gives no names, or not all: {cause}"))
}
