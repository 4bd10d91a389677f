//! A thread's files in `/proc`. Reading them does not wake it.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::FileExt,
};

use sigring_probe::{schedstat::SchedStat, sys};

use super::ledger::{Reading, Switches};
use crate::procfs::{self, Stat, Status};

/// Where a thread has entered the kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry {
    /// A system call's number and arguments, or `None` for a fault or a stop.
    pub call: Option<(libc::c_long, [u64; 6])>,
    pub sp: u64,
    pub pc: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// On a core, or waiting for one.
    Running,
    Blocked(Entry),
    /// Blocked, and the kernel does not say where. It holds the error's number.
    Hidden(i32),
    Gone,
}

pub struct Task {
    pub pid: u32,
    pub tid: u32,
    schedstat: Option<File>,
    syscall: Option<File>,
    /// As under gVisor, and in a kernel built without scheduler statistics.
    lacks_schedstat: bool,
}

impl Task {
    pub fn new(pid: u32, tid: u32) -> Self {
        Self { pid, tid, schedstat: None, syscall: None, lacks_schedstat: false }
    }

    pub fn path(&self, name: &str) -> String {
        format!("/proc/{}/task/{}/{name}", self.pid, self.tid)
    }

    pub fn stat(&self) -> Option<Stat> {
        Stat::read(&self.path(""))
    }

    pub fn open_files(&self) -> usize {
        usize::from(self.schedstat.is_some()) + usize::from(self.syscall.is_some())
    }

    pub fn close_files(&mut self) {
        (self.schedstat, self.syscall) = (None, None);
    }

    pub fn is_gone(&self) -> bool {
        !fs::exists(self.path("")).unwrap_or(true)
    }

    pub fn reading(&mut self) -> Option<Reading> {
        if !self.lacks_schedstat {
            let mut text = [0; SchedStat::MAX_BYTES];
            let stat = self.read("schedstat", |it| &mut it.schedstat, &mut text);
            match stat.map(SchedStat::parse) {
                Ok(Some(stat)) => return Some(Reading { time: sys::now(), stat }),
                Err(error) if error.kind() != io::ErrorKind::NotFound || self.is_gone() => {
                    return None;
                }
                _ => self.lacks_schedstat = true,
            }
        }
        let run = self.stat()?.own_time.total().as_nanos() as u64;
        Some(Reading { time: sys::now(), stat: SchedStat { run, ..SchedStat::default() } })
    }

    pub fn state(&mut self) -> State {
        let mut text = [0; 256];
        let error = match self.read("syscall", |it| &mut it.syscall, &mut text).map(parse_state) {
            Ok(Some(state)) => return state,
            Ok(None) => libc::ENOSYS,
            Err(error) => error.raw_os_error().unwrap_or(libc::ENOSYS),
        };
        match self.stat().map(|stat| stat.state) {
            Some('Z' | 'X') => State::Gone,
            None if self.is_gone() => State::Gone,
            Some('R') | None => State::Running,
            Some(_) => State::Hidden(error),
        }
    }

    pub fn switches(&self) -> Option<Switches> {
        let status = Status::read(self.pid, self.tid)?;
        let count = |name| status.field(name)?.parse().ok();
        Some(Switches {
            sleeps: count("voluntary_ctxt_switches:")?,
            preemptions: count("nonvoluntary_ctxt_switches:")?,
        })
    }

    /// Padded with zeros.
    pub fn name(&self) -> Option<[u8; 16]> {
        procfs::padded_name(&self.path("comm"))
    }

    fn read<'t>(
        &mut self,
        name: &str,
        file: fn(&mut Self) -> &mut Option<File>,
        text: &'t mut [u8],
    ) -> io::Result<&'t [u8]> {
        let opened = file(self).take().map_or_else(|| File::open(self.path(name)), Ok)?;
        let len = opened.read_at(text, 0)?;
        *file(self) = Some(opened);
        Ok(&text[..len])
    }
}

fn parse_state(text: &[u8]) -> Option<State> {
    let mut fields = str::from_utf8(text).ok()?.split_ascii_whitespace();
    let number: libc::c_long = match fields.next()? {
        "running" => return Some(State::Running),
        number => number.parse().ok()?,
    };
    let mut word = || u64::from_str_radix(fields.next()?.strip_prefix("0x")?, 16).ok();
    let call = match number {
        ..0 => None,
        _ => Some((number, [word()?, word()?, word()?, word()?, word()?, word()?])),
    };
    Some(match (word()?, word()?) {
        // A thread that has ended has no stack.
        (0, 0) if call.is_none() => State::Gone,
        (sp, pc) => State::Blocked(Entry { call, sp, pc }),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_of_the_syscall_file_is_read() {
        let blocked = |call| Some(State::Blocked(Entry { call, sp: 0x70, pc: 0x40 }));
        assert_eq!(parse_state(b"running\n"), Some(State::Running));
        assert_eq!(parse_state(b"-1 0x0 0x0\n"), Some(State::Gone));
        assert_eq!(parse_state(b"-1 0x70 0x40\n"), blocked(None));
        let in_call = parse_state(b"7 0x1 0x2 0x3 0x4 0x5 0xffffffffffffffff 0x70 0x40\n");
        assert_eq!(in_call, blocked(Some((7, [1, 2, 3, 4, 5, u64::MAX]))));
        assert_eq!((parse_state(b""), parse_state(b"7 0x1")), (None, None));
    }
}
