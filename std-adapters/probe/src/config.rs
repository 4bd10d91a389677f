//! How the recorder tells the preload library what to do: one environment variable, which a stray
//! write to the shared memory cannot change.

use core::{ffi::CStr, fmt};

use super::clock::{Source, TimerSafety};

pub const VARIABLE: &str = "SIGRING_RECORDER";

/// Written as `PATH,INODE,LANES,PERIOD,SOURCE,SAFETY,FILTERS,SOCKET`.
pub struct AgentConfig<'a> {
    /// The shared memory, as a descriptor of the recorder under `/proc`. Only the same user can
    /// open that, and it goes away with the recorder.
    pub path: &'a str,
    pub inode: u64,
    pub lanes: usize,
    pub period: u64,
    pub source: Source,
    pub safety: TimerSafety,
    /// How many of the process's seccomp filters are known to be harmless: the recorder's own, and those
    /// that an ancestor was seen to install.
    pub seccomp_filters: u32,
    /// The recorder's socket, beside the preload library, or empty. It takes the files of modules,
    /// and hands the memory to a process whose `/proc` does not show the recorder.
    pub socket: &'a str,
}

/// The word that comes through the socket with an open module.
pub const SEND_MODULE: u32 = 1;
/// The word that asks for the shared memory. That comes with the asker's id, as the recorder sees it.
pub const REQUEST_SHM: u32 = 2;

/// A process that got no answer gives the socket this time of change, so that no other waits for a
/// stopped recorder. The recorder renews the time whenever it serves.
pub const STOPPED_MTIME: i64 = 0;

impl<'a> AgentConfig<'a> {
    pub fn parse(text: &'a [u8]) -> Option<Self> {
        let mut fields = str::from_utf8(text).ok()?.splitn(8, ',');
        let path = fields.next()?;
        let mut number = || fields.next()?.parse::<u64>().ok();
        let (inode, lanes, period, source) = (number()?, number()? as usize, number()?, number()?);
        let (safety, seccomp_filters) = (number()?, number()? as u32);
        let source = [Source::Timer, Source::Perf].into_iter().find(|it| *it as u64 == source)?;
        let safeties = [TimerSafety::Deferred, TimerSafety::UserTimeOnly, TimerSafety::Unsafe];
        let safety = safeties.into_iter().find(|it| *it as u64 == safety)?;
        Some(Self {
            path,
            inode,
            lanes,
            period,
            source,
            safety,
            seccomp_filters,
            socket: fields.next()?,
        })
    }

    /// What stands before and after `FILTERS`, in the variable's text or in its whole entry.
    pub fn around_filters(text: &[u8]) -> Option<(&[u8], &[u8])> {
        let mut commas = text.iter().enumerate().filter(|(_, byte)| **byte == b',').skip(5);
        Some((text.get(..=commas.next()?.0)?, text.get(commas.next()?.0..)?))
    }

    /// The path as a C string in `buffer`, which starts out zeroed.
    pub fn path<'b>(&self, buffer: &'b mut [u8]) -> Option<&'b CStr> {
        buffer.get_mut(..self.path.len())?.copy_from_slice(self.path.as_bytes());
        CStr::from_bytes_until_nul(buffer).ok()
    }
}

impl fmt::Display for AgentConfig<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { path, inode, lanes, period, source, safety, seccomp_filters, socket } = self;
        let (source, safety) = (*source as u64, *safety as u64);
        write!(f, "{path},{inode},{lanes},{period},{source},{safety},{seccomp_filters},{socket}")
    }
}
