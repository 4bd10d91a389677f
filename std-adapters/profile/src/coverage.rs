//! What the samples cover, and what they miss.

use std::time::Duration;

use super::{Clock, Evidence, ThreadStates};

/// A difference from the kernel's account below this share is the noise of sampling.
pub(crate) const TOLERANCE: f64 = 0.03;
/// Sampled time that exceeds the account by this share, and by this many seconds, is no noise. The
/// account of another process moves in steps of 10 ms, and a sample may stand for time before the start.
const EXCESS: (f64, f64) = (0.15, 0.05);

/// The sampled time beside the kernel's own account of the run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Coverage {
    /// The clock that was used.
    pub clock: Clock,
    /// Samples per second of CPU time that were asked for.
    pub hz: u32,
    /// Samples in the profile.
    pub samples: u64,
    /// The CPU time that they stand for.
    pub sampled_time: Duration,
    /// User time, as the kernel accounts it.
    pub user_time: Duration,
    /// System time, as the kernel accounts it.
    pub system_time: Duration,
    /// Whether this kernel lets system time be sampled safely. One before Linux 5.9 may not.
    pub samples_system_time: bool,
    /// System time that is only counted, because sampling it could have made a system call fail: all of
    /// it on such a kernel, and otherwise that of threads which wait in io_uring.
    pub unattributed_system_time: Duration,
    /// Samples that found the ring full. Their time is not in the profile.
    pub lost: u64,
    /// Samples whose stack went on past 1,024 frames.
    pub too_deep: u64,
    /// Samples whose stack ran into code with no unwind data.
    pub without_unwind_data: u64,
    /// Samples whose stack is whole, but needed a step by the frame pointer. Such a step passes over
    /// the caller of a function that keeps none.
    pub by_frame_pointer: u64,
    /// What the threads did, by the kernel's accounts, where their waits were not sampled. The last
    /// moments of each thread are left out.
    pub thread_states: Option<ThreadStates>,
    /// The producer's own sentences, with which [`gaps`](Self::gaps) begins.
    pub remarks: Vec<String>,
    #[doc(hidden)]
    pub evidence: Evidence,
}

impl Coverage {
    /// The coverage of a run with no samples.
    pub fn new(clock: Clock, hz: u32) -> Self {
        Self {
            clock,
            hz,
            samples: 0,
            sampled_time: Duration::ZERO,
            user_time: Duration::ZERO,
            system_time: Duration::ZERO,
            samples_system_time: true,
            unattributed_system_time: Duration::ZERO,
            lost: 0,
            too_deep: 0,
            without_unwind_data: 0,
            by_frame_pointer: 0,
            thread_states: None,
            remarks: Vec::new(),
            evidence: Evidence::default(),
        }
    }

    /// The CPU time that the clock could have sampled.
    pub fn covered_time(&self) -> Duration {
        self.user_time + self.system_time.saturating_sub(self.unattributed_system_time)
    }

    /// Samples per second of sampled time, or zero without samples.
    pub fn delivered_hz(&self) -> f64 {
        if self.sampled_time.is_zero() {
            0.0
        } else {
            self.samples as f64 / self.sampled_time.as_secs_f64()
        }
    }

    /// Why fewer samples a second were delivered than asked for, if that is by more than 3%.
    #[doc(hidden)]
    pub fn rate_shortfall(&self) -> Option<&'static str> {
        let shortfall = 1.0 - self.delivered_hz() / f64::from(self.hz);
        let in_kernel = self.system_time.div_duration_f64(self.sampled_time);
        (self.samples > 0 && shortfall > TOLERANCE).then_some(match self.clock {
            Clock::Perf if in_kernel > shortfall / 2.0 => {
                "system time is sampled once per scheduler tick"
            }
            Clock::Perf => "some of the clock's signals merged",
            Clock::Timer => "the timer fires at most once per scheduler tick",
            Clock::Unknown => return None,
        })
    }

    /// Samples whose stack is marked `[truncated]`.
    pub fn truncated(&self) -> u64 {
        self.too_deep + self.without_unwind_data
    }

    /// A sentence for each way in which the profile is incomplete or off. The wording may change.
    pub fn gaps(&self) -> Vec<String> {
        let mut gaps = self.remarks.clone();
        if self.clock == Clock::Unknown {
            // There is no account of the kernel's to compare with.
            return gaps;
        }
        let [sampled, user, system] =
            [self.sampled_time, self.user_time, self.system_time].map(|time| time.as_secs_f64());
        let missing = self.missing_time();
        if self.samples == 0 && missing.is_empty() {
            gaps.push(format!("no samples were taken, in {:.3} s of CPU time", user + system));
        }
        gaps.extend(missing);
        let unattributed = self.unattributed_system_time.as_secs_f64();
        if unattributed > TOLERANCE * (user + system) {
            let cause = match self.samples_system_time {
                true => "a sample could make a wait in io_uring fail",
                false => "on this kernel a sample could make a system call fail",
            };
            gaps.push(format!(
                "{unattributed:.3} s of system time is charged to no function, because {cause}"
            ));
        }
        let (actual, excess) = (user + system, sampled - user - system);
        // Ten samples' worth, at a low rate.
        let is_many_samples = excess * f64::from(self.hz) >= 10.0;
        if actual > 0.0 && excess > (EXCESS.0 * actual).max(EXCESS.1) && is_many_samples {
            gaps.push(format!(
                "the samples stand for {excess:.3} s ({:.0}%) more than the kernel accounts, so times are too high. \
                 Another profiler may be sampling the program, or a virtual machine's host may have taken its core",
                100.0 * excess / actual,
            ));
        }
        gaps
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sampled_time_well_above_the_actual_is_a_gap() {
        let gaps = |hz, actual, sampled| {
            let [user_time, sampled_time] = [actual, sampled].map(Duration::from_millis);
            Coverage { samples: 1, user_time, sampled_time, ..Coverage::new(Clock::Perf, hz) }
                .gaps()
        };
        assert!(gaps(997, 500, 1000)[0].contains("0.500 s (100%) more than the kernel accounts"));
        for (hz, actual, sampled) in [(997, 5000, 5500), (997, 20, 45), (1, 1400, 2000)] {
            assert_eq!(gaps(hz, actual, sampled), [""; 0]);
        }
    }
}
