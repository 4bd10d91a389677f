//! The perf map that names the generated code which a forked child has inherited.

use core::{ffi::CStr, num::NonZeroU64};

use super::sys;

/// The start of an ancestor's `/tmp/perf-PID.map`. Later lines are about code that the child lacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct InheritedMap {
    /// The ancestor's id in its own namespace.
    pub pid: u32,
    /// The file's length at the fork.
    pub len: u32,
}

impl InheritedMap {
    /// What the process `pid` has written so far, if anything.
    pub fn of(pid: u32) -> Option<Self> {
        let digits = (0..=pid.checked_ilog10()?).rev();
        let digits = digits.map(|at| b'0' + (pid / 10u32.pow(at) % 10) as u8);
        let name = b"/tmp/perf-".iter().copied().chain(digits).chain(*b".map");
        let mut path = [0; 32];
        path.iter_mut().zip(name).for_each(|(to, from)| *to = from);
        let size = sys::status(CStr::from_bytes_until_nul(&path).ok()?).ok()?.st_size;
        (size > 0).then(|| Self { pid, len: size.try_into().unwrap_or(u32::MAX) })
    }

    /// Never zero.
    pub fn to_word(self) -> u64 {
        u64::from(self.pid) << 32 | u64::from(self.len)
    }

    pub fn from_word(word: u64) -> Option<Self> {
        NonZeroU64::new(word).map(|_| Self { pid: (word >> 32) as u32, len: word as u32 })
    }
}
