//! What to ask of the clocks, and what the kernel grants.

use std::io;

use super::{
    Error,
    probe::{
        SIGNAL,
        clock::{Settings, Source},
        perf::Alarm,
        sys::{self, NANOS_PER_SECOND},
    },
};
use crate::profile::{Clock, Coverage};

/// How to sample.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    hz: u32,
    clock: Option<Clock>,
    has_timeline: bool,
}

impl Default for Options {
    /// [`DEFAULT_HZ`](Self::DEFAULT_HZ) on the perf clock, or on the timer where perf is refused.
    fn default() -> Self {
        Self { hz: Self::DEFAULT_HZ, clock: None, has_timeline: false }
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

    /// Also keeps each sample's time, for [`Format::Timeline`](crate::profile::Format::Timeline).
    #[must_use]
    pub fn timeline(self, has_timeline: bool) -> Self {
        Self { has_timeline, ..self }
    }

    pub(super) fn has_timeline(self) -> bool {
        self.has_timeline
    }

    pub(super) fn plan(self) -> Result<Plan, Error> {
        if !(1..=Self::MAX_HZ).contains(&self.hz) {
            return Err(Error::BadRate(self.hz));
        }
        let never = || Alarm::set(sys::thread_id(), SIGNAL, 1 << 62);
        let perf = (self.clock != Some(Clock::Timer)).then(never).transpose();
        let (perf, refusal) = match perf.map_err(io::Error::from_raw_os_error) {
            Ok(perf) => (perf, None),
            Err(cause) if self.clock.is_some() => return Err(Error::PerfRefused(cause)),
            Err(cause) => (None, Some(cause.to_string())),
        };
        let source = if perf.is_some() { Source::Perf } else { Source::Timer };
        let settings = Settings::new(source, NANOS_PER_SECOND / u64::from(self.hz));
        Ok(Plan { settings, hz: self.hz, refusal, _perf: perf })
    }
}

/// The options as the kernel allows them.
pub(super) struct Plan {
    pub(super) settings: Settings,
    hz: u32,
    refusal: Option<String>,
    /// While one perf event exists, opening another is quick.
    _perf: Option<Alarm>,
}

impl Plan {
    /// The coverage of a profile with nothing in it yet.
    pub(super) fn coverage(&self) -> Coverage {
        let clock = if self.settings.source == Source::Timer { Clock::Timer } else { Clock::Perf };
        let mut coverage = Coverage::new(clock, self.hz);
        coverage.remarks.extend(
            self.refusal.iter().map(|cause| {
                format!("perf events are refused ({cause}), so the timer is the clock")
            }),
        );
        coverage
    }
}
