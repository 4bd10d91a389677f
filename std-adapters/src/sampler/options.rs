//! What to ask of the clocks, and what the kernel grants.

use std::{io, time::Duration};

use super::{
    Error,
    probe::{
        clock::{PerfProbe, Settings, Source},
        sys::NANOS_PER_SECOND,
    },
};
use crate::profile::{Clock, Coverage};

/// How to sample.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    hz: u32,
    clock: Option<Clock>,
}

impl Default for Options {
    /// [`DEFAULT_HZ`](Self::DEFAULT_HZ) on the perf clock, or on the timer where perf is refused.
    fn default() -> Self {
        Self { hz: Self::DEFAULT_HZ, clock: None }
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

    pub(super) fn plan(self) -> Result<Plan, Error> {
        if !(1..=Self::MAX_HZ).contains(&self.hz) {
            return Err(Error::BadRate(self.hz));
        }
        let perf = (self.clock != Some(Clock::Timer)).then(PerfProbe::open).transpose();
        let (perf, refusal) = match perf.map_err(io::Error::from_raw_os_error) {
            Ok(perf) => (perf, None),
            Err(cause) if self.clock.is_some() => return Err(Error::PerfRefused(cause)),
            Err(cause) => (None, Some(cause.to_string())),
        };
        let source = perf.as_ref().map_or(Source::Timer, PerfProbe::source);
        let settings = Settings::new(source, NANOS_PER_SECOND / u64::from(self.hz));
        Ok(Plan { settings, hz: self.hz, refusal, _perf: perf })
    }
}

/// The options as the kernel allows them.
pub(super) struct Plan {
    pub(super) settings: Settings,
    hz: u32,
    refusal: Option<String>,
    _perf: Option<PerfProbe>,
}

impl Plan {
    /// The coverage of a run that used this much CPU time, before any sample is counted.
    pub(super) fn coverage(&self, used: CpuTime) -> Coverage {
        let source = self.settings.source;
        let clock = if source == Source::Timer { Clock::Timer } else { Clock::Perf };
        let mut coverage = Coverage::new(clock, self.hz);
        coverage.covers_system_time = source != Source::Perf;
        (coverage.user_time, coverage.system_time) = (used.user, used.system);
        coverage.remarks.extend(
            self.refusal.iter().map(|cause| {
                format!("perf events are refused ({cause}), so the timer is the clock")
            }),
        );
        coverage
    }
}

/// CPU time as the kernel accounts it.
#[derive(Clone, Copy)]
pub(super) struct CpuTime {
    user: Duration,
    system: Duration,
}

impl CpuTime {
    pub(super) fn from_usage(usage: &libc::rusage) -> Self {
        let time =
            |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
        Self { user: time(usage.ru_utime), system: time(usage.ru_stime) }
    }

    /// That of this process, without the calling thread's.
    pub(super) fn of_other_threads() -> Self {
        let [process, thread] = [libc::RUSAGE_SELF, libc::RUSAGE_THREAD].map(|who| {
            // SAFETY: `rusage` is plain data, and the call only fills it.
            Self::from_usage(&unsafe {
                let mut usage = std::mem::zeroed();
                libc::getrusage(who, &raw mut usage);
                usage
            })
        });
        process.since(thread)
    }

    pub(super) fn since(self, earlier: Self) -> Self {
        Self {
            user: self.user.saturating_sub(earlier.user),
            system: self.system.saturating_sub(earlier.system),
        }
    }
}
