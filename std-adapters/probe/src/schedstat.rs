//! The scheduler's account of a thread, from its `schedstat` file.

use crate::sys::{self, Fd};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SchedStat {
    /// Nanoseconds on a core. While the thread runs, it lags by up to a scheduler tick.
    pub run: u64,
    /// Nanoseconds spent waiting for a core. A wait is added when it ends.
    pub delay: u64,
    /// How often it has got a core.
    pub slices: u64,
}

impl SchedStat {
    pub const MAX_BYTES: usize = 64;

    pub fn parse(text: &[u8]) -> Option<Self> {
        let mut fields = str::from_utf8(text).ok()?.split_ascii_whitespace();
        let mut number = || fields.next()?.parse().ok();
        Some(Self { run: number()?, delay: number()?, slices: number()? })
    }

    /// The calling thread's, with no lag.
    pub fn own() -> Option<Self> {
        let mut text = [0; Self::MAX_BYTES];
        let file = Fd::open(c"/proc/thread-self/schedstat", libc::O_RDONLY).ok()?;
        let len = file.read(&mut text).ok()?;
        Some(Self { run: sys::own_cpu_time(), ..Self::parse(text.get(..len)?)? })
    }

    pub fn to_words(self) -> [u64; 3] {
        [self.run, self.delay, self.slices]
    }

    pub fn from_words([run, delay, slices]: [u64; 3]) -> Self {
        Self { run, delay, slices }
    }
}
