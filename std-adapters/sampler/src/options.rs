//! What to ask of the clocks.

use sigring_profile::Clock;

/// How to sample.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    #[doc(hidden)]
    pub hz: u32,
    #[doc(hidden)]
    pub clock: Option<Clock>,
    #[doc(hidden)]
    pub has_timeline: bool,
    #[doc(hidden)]
    pub keeps_native_frames: bool,
    #[doc(hidden)]
    pub has_wall: bool,
}

impl Default for Options {
    /// [`DEFAULT_HZ`](Self::DEFAULT_HZ) on the perf clock, or on the timer where perf is refused.
    fn default() -> Self {
        Self {
            hz: Self::DEFAULT_HZ,
            clock: None,
            has_timeline: false,
            keeps_native_frames: false,
            has_wall: false,
        }
    }
}

impl Options {
    /// Just off 1 kHz, so as not to keep step with work that repeats every millisecond.
    pub const DEFAULT_HZ: u32 = 997;
    /// Above this, a virtual machine spends most of its time on the interrupts.
    pub const MAX_HZ: u32 = 20_000;

    /// Asks for this many samples per second of each thread's CPU time.
    #[must_use]
    pub fn hz(self, hz: u32) -> Self {
        Self { hz, ..self }
    }

    /// Insists on one clock, unless it is [`Clock::Unknown`].
    #[must_use]
    pub fn clock(self, clock: Clock) -> Self {
        Self { clock: (clock != Clock::Unknown).then_some(clock), ..self }
    }

    /// Keeps the Python interpreter's own frames. Otherwise they count as the Python function that calls
    /// them.
    #[must_use]
    pub fn native(self, keeps_native_frames: bool) -> Self {
        Self { keeps_native_frames, ..self }
    }

    /// Also samples the time that threads spend blocked or waiting for a core, without waking them.
    /// The profile then has the value `wall`, which is selected.
    #[must_use]
    pub fn wall(self, has_wall: bool) -> Self {
        Self { has_wall, ..self }
    }

    /// Also keeps each sample's time, for [`Format::Timeline`](sigring_profile::Format::Timeline).
    #[must_use]
    pub fn timeline(self, has_timeline: bool) -> Self {
        Self { has_timeline, ..self }
    }
}
