//! The names of one process's generated code, from its `/tmp/perf-PID.map`.

use std::{
    fs::{self, File},
    io,
    os::{
        fd::AsRawFd,
        unix::fs::{MetadataExt, OpenOptionsExt},
    },
    time::{Duration, SystemTime},
};

use sigring_symbols::PerfMap;

use crate::collector::event::Process;

/// File times come from a coarser clock than ours.
const CLOCK_SLACK: Duration = Duration::from_secs(1);

pub struct JitNames {
    /// The process's own `/tmp`, held because the file may come only as the process ends.
    folder: Option<File>,
    name: String,
    started: SystemTime,
    user: Option<u32>,
    map: Option<PerfMap>,
}

impl JitNames {
    pub fn new(process: &Process) -> Self {
        let Process { pid, local_pid, started, .. } = *process;
        let open =
            |path: &str| File::options().read(true).custom_flags(libc::O_PATH).open(path).ok();
        Self {
            folder: open(&format!("/proc/{pid}/root/tmp")).or_else(|| open("/tmp")),
            name: format!("perf-{local_pid}.map"),
            started,
            user: fs::metadata(format!("/proc/{pid}")).ok().map(|it| it.uid()),
            map: None,
        }
    }

    /// Reads what is new. The error says why a file that exists was not read, or not all of it.
    pub fn refresh(&mut self, has_ended: bool) -> Result<(), String> {
        let name = format!("/tmp/{}", self.name);
        self.read(has_ended).or_else(|cause| match cause.kind() {
            io::ErrorKind::NotFound => Ok(()),
            _ => Err(format!("{name} gives no names, or not all: {cause}")),
        })
    }

    fn read(&mut self, has_ended: bool) -> io::Result<()> {
        let map = match self.map.take() {
            Some(map) => map,
            None => PerfMap::read(self.open()?)?,
        };
        let map = self.map.insert(map);
        if has_ended { map.read_to_end() } else { map.read_more() }
    }

    /// Anybody can put a file there.
    fn open(&self) -> io::Result<File> {
        let folder = self.folder.as_ref().ok_or(io::ErrorKind::NotFound)?.as_raw_fd();
        let file = File::options()
            .read(true)
            .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK)
            .open(format!("/proc/self/fd/{folder}/{}", self.name))?;
        let metadata = file.metadata()?;
        // SAFETY: geteuid takes no arguments.
        let trusted = [Some(0), Some(unsafe { libc::geteuid() }), self.user];
        if !metadata.is_file() {
            Err(io::Error::other("it is not a plain file"))
        } else if !trusted.contains(&Some(metadata.uid())) {
            Err(io::Error::other("it is another user's"))
        } else if metadata.modified()? + CLOCK_SLACK < self.started {
            Err(io::Error::other("it is older than the process"))
        } else {
            Ok(file)
        }
    }

    pub fn find(&self, address: u64) -> Option<&str> {
        self.map.as_ref()?.find(address)
    }
}
