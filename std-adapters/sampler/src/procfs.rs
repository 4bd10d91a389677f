//! What `/proc` says about other processes. Any of them may end at any moment.

use std::{fs, io, time::Duration};

use hashbrown::HashSet;
use sigring_probe::{maps::Mapping, sys};

use super::usage::CpuTime;

/// What the times in `/proc` count, whatever the kernel's own tick.
const TICK: Duration = Duration::from_millis(10);

/// A line of `/proc/PID/stat`.
pub struct Stat {
    pub name: String,
    /// Its letter, such as `R`.
    pub state: char,
    pub parent: u32,
    /// No thread of it can run again, and nobody has waited for it yet.
    pub is_zombie: bool,
    /// The kernel reaps its children, and adds their time to nobody's.
    pub ignores_children: bool,
    pub own_time: CpuTime,
    /// That of the children that it has waited for.
    pub childrens_time: CpuTime,
    /// Since the boot, rounded down.
    started: Duration,
}

impl Stat {
    /// `folder` is a process's or a thread's.
    pub fn read(folder: &str) -> Option<Self> {
        Self::parse(&read(&format!("{folder}/stat"))?)
    }

    /// A time of the monotonic clock that is at most 10 ms after its start.
    pub fn started_by(&self) -> u64 {
        let age = sys::time(libc::CLOCK_BOOTTIME).unwrap_or(0);
        let age = age.saturating_sub((self.started + TICK).as_nanos() as u64);
        sys::now().saturating_sub(age)
    }

    fn parse(line: &str) -> Option<Self> {
        let (name, rest) = line.split_once('(')?.1.rsplit_once(')')?;
        let fields: Vec<_> = rest.split_ascii_whitespace().take(31).collect();
        let number = |index: usize| fields.get(index)?.parse::<u64>().ok();
        let time = |index| {
            number(index).map(|ticks| Duration::from_millis(TICK.as_millis() as u64 * ticks))
        };
        Some(Self {
            name: name.into(),
            state: fields.first()?.chars().next()?,
            started: time(19)?,
            parent: number(1)? as u32,
            is_zombie: fields[0] == "Z" && number(17)? <= 1,
            ignores_children: number(30).is_some_and(|set| set >> (libc::SIGCHLD - 1) & 1 != 0),
            own_time: CpuTime { user: time(11)?, system: time(12)? },
            childrens_time: CpuTime { user: time(13)?, system: time(14)? },
        })
    }
}

pub fn read(path: &str) -> Option<String> {
    fs::read(path).ok().map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}

/// The name in a `comm` file, padded with zeros.
pub fn padded_name(path: &str) -> Option<[u8; 16]> {
    let text = fs::read(path).ok()?;
    let text = text.strip_suffix(b"\n").unwrap_or(&text);
    Some(std::array::from_fn(|index| text.get(index).copied().unwrap_or(0)))
}

/// A thread's `status` file.
pub struct Status(String);

impl Status {
    pub fn read(pid: u32, tid: u32) -> Option<Self> {
        read(&format!("/proc/{pid}/task/{tid}/status")).map(Self)
    }

    /// The last value on the line that starts so.
    pub fn field(&self, name: &str) -> Option<&str> {
        self.0.lines().find_map(|line| line.strip_prefix(name))?.split_whitespace().next_back()
    }

    /// The thread's id in its own namespace.
    pub fn local_id(&self) -> Option<u32> {
        self.field("NSpid:")?.parse().ok()
    }

    pub fn has_signal(&self, set: &str, signal: libc::c_int) -> bool {
        let set = self.field(set).and_then(|set| u64::from_str_radix(set, 16).ok());
        set.is_some_and(|set| set >> (signal - 1) & 1 != 0)
    }
}

/// The ids of a process's threads.
pub fn threads(process: &str) -> io::Result<Vec<u32>> {
    let id = |entry: fs::DirEntry| entry.file_name().to_str()?.parse::<u32>().ok();
    fs::read_dir(format!("{process}/task"))?.filter_map(|entry| entry.map(id).transpose()).collect()
}

/// The low halves of the inode numbers that a process has mapped. `None` if it does not let us see.
pub fn mapped_inodes(pid: u32) -> Option<HashSet<u32>> {
    // The process's own file is empty once its main thread has ended.
    let mut texts = threads(&format!("/proc/{pid}")).ok()?.into_iter().take(4);
    let text = texts.find_map(|tid| {
        fs::read(format!("/proc/{pid}/task/{tid}/maps")).ok().filter(|text| !text.is_empty())
    })?;
    let mappings = text.split(|byte| *byte == b'\n').filter_map(Mapping::parse);
    Some(mappings.map(|mapping| mapping.inode as u32).collect())
}

/// Whether a process has a file mapped. `None` if it does not let us see.
pub fn has_mapped(pid: u32, inode: u64) -> Option<bool> {
    mapped_inodes(pid).map(|inodes| inodes.contains(&(inode as u32)))
}

/// An overlay file system may change the high bits of an inode number.
pub fn is_same_inode(one: u64, other: u64) -> bool {
    one as u32 == other as u32
}

/// Whether no thread of this process can run again. One that nobody has waited for is gone too.
pub fn is_gone(pid: u32) -> bool {
    let Ok(id @ 1..) = libc::pid_t::try_from(pid) else { return true };
    // SAFETY: signal zero is not sent.
    if unsafe { libc::kill(id, 0) } != 0 {
        return io::Error::last_os_error().raw_os_error() == Some(libc::ESRCH);
    }
    Stat::read(&format!("/proc/{pid}")).is_some_and(|stat| stat.is_zombie)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_shift_the_fields() {
        let stat = Stat::parse("7 (a) Z (b) Z 5 7 7 0 -1 0 0 0 0 0 150 20 3 1 20 0 1 0 9").unwrap();
        assert_eq!((&*stat.name, stat.parent, stat.is_zombie), ("a) Z (b", 5, true));
        let times = [stat.own_time, stat.childrens_time].map(|it| it.total().as_millis());
        assert_eq!(times, [1700, 40]);
        assert!(Stat::parse("7 (a) R 5").is_none());
    }
}
