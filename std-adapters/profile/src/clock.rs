//! The clocks that a profile can come from.

use std::fmt;

/// What decides when a thread is sampled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Clock {
    /// Perf events, at the full rate. System time is sampled once per scheduler tick, for every user.
    Perf,
    /// The thread CPU timer, which needs no permission and covers user and system time. It fires at
    /// most once per scheduler tick, and each sample then stands for more time.
    Timer,
    /// That of a profile which was read from a file or built by hand.
    Unknown,
}

impl fmt::Display for Clock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Perf => "perf",
            Self::Timer => "timer",
            Self::Unknown => "unknown",
        })
    }
}
