//! What the kernel grants of the options.

use std::io;

use sigring_probe::{
    clock::{Settings, Source, TimerSafety, kernel},
    perf::Alarm,
    signal::SIGNAL,
    sys::{self, NANOS_PER_SECOND},
};
use sigring_profile::{Clock, Coverage};

use super::{Error, Options, timer_trial::timer_safety};

/// The options as the kernel allows them.
pub struct ClockChoice {
    pub settings: Settings,
    hz: u32,
    refusal: Option<String>,
    /// While one perf event exists, opening another is quick.
    _perf: Option<Alarm>,
}

impl ClockChoice {
    pub fn new(options: Options) -> Result<Self, Error> {
        if !(1..=Options::MAX_HZ).contains(&options.hz) {
            return Err(Error::BadRate(options.hz));
        }
        let never = || Alarm::set(sys::thread_id(), SIGNAL, 1 << 62);
        let perf = (options.clock != Some(Clock::Timer)).then(never).transpose();
        let (perf, refusal) = match perf.map_err(io::Error::from_raw_os_error) {
            Ok(perf) => (perf, None),
            Err(cause) if options.clock.is_some() => return Err(Error::PerfRefused(cause)),
            Err(cause) => (None, Some(cause.to_string())),
        };
        let source = if perf.is_some() { Source::Perf } else { Source::Timer };
        // With no ticks, another thread expires the timers, also after the program has gone to sleep.
        let safety = match kernel::stated_tick() {
            Some(_) => timer_safety(),
            None if options.clock == Some(Clock::Timer) => TimerSafety::Deferred,
            None => TimerSafety::Unsafe,
        };
        let settings = Settings::new(source, safety, NANOS_PER_SECOND / u64::from(options.hz));
        Ok(Self { settings, hz: options.hz, refusal, _perf: perf })
    }

    /// The coverage of a profile with nothing in it yet.
    pub fn coverage(&self) -> Coverage {
        let clock = if self.settings.source == Source::Timer { Clock::Timer } else { Clock::Perf };
        let mut coverage = Coverage::new(clock, self.hz);
        coverage.remarks.extend(
            self.refusal.iter().map(|cause| {
                format!("perf events are refused ({cause}), so the timer is the clock")
            }),
        );
        coverage.samples_system_time = self.settings.safety == TimerSafety::Deferred;
        if kernel::stated_tick().is_none() && self.settings.source == Source::Timer {
            let harm = "under gVisor a sample can make a sleep fail with EINTR, or a write come back short";
            match self.settings.safety {
                TimerSafety::Unsafe => coverage.evidence.obstacles.push(format!(
                    "nothing was sampled, because {harm}. If the program can bear that, pass --clock timer"
                )),
                _ => coverage.remarks.push(harm.into()),
            }
        } else if (self.settings.source, self.settings.safety)
            == (Source::Timer, TimerSafety::Unsafe)
        {
            coverage.evidence.obstacles.push(
                "nothing was sampled, because this kernel's CPU timers would make the program's system calls \
                 fail with EINTR. Allow perf events, or use Linux 5.9 or later".into(),
            );
        }
        coverage
    }
}
