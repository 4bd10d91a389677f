//! A profile from samples that somebody else's handler took.

use std::time::{Duration, SystemTime};

#[cfg(sampler)]
use sigring_core::stack::StackTableView;

use super::{
    Clock, Coverage, Profile,
    builder::{Builder, nanos},
};

/// Makes a [`Profile`] from frames and weights, which then has every table and output but the
/// timeline. It allocates, so it is not for a handler.
///
/// ```
/// use std::time::Duration;
///
/// let mut builder = sigring_profile::ProfileBuilder::new();
/// builder.add_names("worker", ["parse", "main"], 3, Duration::from_millis(30));
/// assert_eq!(builder.finish().stacks().next().unwrap().frames, ["main", "parse"]);
/// ```
#[derive(Debug, Default)]
pub struct ProfileBuilder {
    builder: Builder,
    #[cfg(sampler)]
    loaded: super::loaded::Loaded,
    dropped: u64,
}

impl ProfileBuilder {
    /// One with no samples.
    pub fn new() -> Self {
        Self::default()
    }

    /// Says when the sampling began, and how long it went on.
    pub fn set_time(&mut self, start: SystemTime, wall_time: Duration) {
        self.builder.set_time(start, wall_time);
    }

    /// Adds `samples` of one stack, which stand for `time` in all. Its functions are innermost first.
    pub fn add_names(
        &mut self,
        thread: &str,
        functions: impl IntoIterator<Item: AsRef<str>>,
        samples: u64,
        time: Duration,
    ) {
        let locations = functions.into_iter().map(|name| self.builder.marker(name.as_ref()));
        let locations = locations.collect();
        self.add(thread, locations, samples, time);
    }

    /// As [`add_names`](Self::add_names), with addresses in this process as a walk gives them: the
    /// program counter, then each return address. They get their functions, inlined calls and
    /// lines now, so their libraries must still be loaded. Needs the feature `sampler`.
    #[cfg(sampler)]
    pub fn add_addresses(
        &mut self,
        thread: &str,
        addresses: impl IntoIterator<Item = u64>,
        samples: u64,
        time: Duration,
    ) {
        let locations = addresses.into_iter().enumerate().map(|(depth, address)| {
            // A return address can be on the next line, or in the next function.
            self.loaded.location(address.wrapping_sub(u64::from(depth > 0)), &mut self.builder)
        });
        let locations = locations.collect();
        self.add(thread, locations, samples, time);
    }

    /// Adds each stack of a table as [`add_addresses`](Self::add_addresses) does. A count of 1 is
    /// one sample of `period`. What the table refused is reported as a gap.
    #[cfg(sampler)]
    pub fn add_table(&mut self, thread: &str, table: &StackTableView, period: Duration) {
        for stack in table.iter().filter(|stack| stack.count > 0) {
            let time = Duration::from_nanos(nanos(period).saturating_mul(stack.count));
            self.add_addresses(thread, stack.frames(), stack.count, time);
        }
        self.dropped = self.dropped.saturating_add(table.dropped());
    }

    /// Its clock is [`Clock::Unknown`].
    pub fn finish(self) -> Profile {
        let mut coverage = Coverage::new(Clock::Unknown, 0);
        #[cfg(sampler)]
        coverage.remarks.extend(self.loaded.remarks());
        coverage.lost = self.dropped;
        if self.dropped > 0 {
            coverage.remarks.push(format!("{} samples found their stack table full", self.dropped));
        }
        let mut profile = self.builder.finish(coverage);
        profile.coverage_mut().hz = profile.coverage().delivered_hz().round() as u32;
        profile
    }

    fn add(&mut self, thread: &str, locations: Vec<u32>, samples: u64, time: Duration) {
        let thread = self.builder.thread(thread, 0, 0, "");
        let call = self.builder.stack(locations.into_iter().rev());
        self.builder.add(thread, call, samples, nanos(time));
    }
}
