//! A profile from samples that somebody else's handler took.

use std::time::{Duration, SystemTime};

#[cfg(sampler)]
use sigring_core::stack::StackTableView;

use super::{
    Clock, Coverage, Profile, ValueType,
    builder::{Builder, nanos},
};

/// Makes a [`Profile`] from frames and values, which then has every table and output but the
/// timeline. It allocates, so it is not for a handler.
///
/// ```
/// use sigring::profile::{ProfileBuilder, Unit, ValueType};
///
/// let mut builder = ProfileBuilder::with_values([ValueType::new("space", Unit::Bytes)]);
/// builder.add_names_with("worker", ["parse", "main"], &[4096]);
/// let profile = builder.finish();
/// assert_eq!(profile.stacks().next().unwrap().frames, ["main", "parse"]);
/// assert_eq!(profile.total(), 4096);
/// ```
#[derive(Debug, Default)]
pub struct ProfileBuilder {
    builder: Builder,
    #[cfg(sampler)]
    loaded: super::loaded::Loaded,
    labels: Vec<(String, String)>,
    dropped: u64,
}

impl ProfileBuilder {
    /// One for CPU time. Its values are [`samples`](ValueType::samples) and [`cpu`](ValueType::cpu).
    pub fn new() -> Self {
        Self::default()
    }

    /// One for any values, such as counts and bytes, to be added with the methods that end in
    /// `_with`. The last type is selected.
    ///
    /// # Panics
    /// If there are no types.
    pub fn with_values(types: impl IntoIterator<Item = ValueType>) -> Self {
        Self { builder: Builder::with_values(types), ..Self::default() }
    }

    /// Says when the sampling began, and how long it went on.
    pub fn set_time(&mut self, start: SystemTime, wall_time: Duration) {
        self.builder.set_time(start, wall_time);
    }

    /// Sets the labels, as keys and values, of the stacks that are added from now on.
    pub fn set_labels<'a>(&mut self, labels: impl IntoIterator<Item = (&'a str, &'a str)>) {
        self.labels = labels.into_iter().map(|(key, value)| (key.into(), value.into())).collect();
    }

    /// Adds `samples` of one stack, which stand for `time` in all. Its functions are innermost first.
    ///
    /// # Panics
    /// If the builder is not one for CPU time.
    pub fn add_names(
        &mut self,
        thread: &str,
        functions: impl IntoIterator<Item: AsRef<str>>,
        samples: u64,
        time: Duration,
    ) {
        self.add_names_with(thread, functions, &self.cpu_values(samples, time));
    }

    /// Adds one value of each type to a stack. Its functions are innermost first.
    ///
    /// # Panics
    /// If there are more or fewer values than types.
    pub fn add_names_with(
        &mut self,
        thread: &str,
        functions: impl IntoIterator<Item: AsRef<str>>,
        values: &[u64],
    ) {
        let locations = functions.into_iter().map(|name| self.builder.marker(name.as_ref()));
        let locations = locations.collect();
        self.add(thread, locations, values);
    }

    /// As [`add_names`](Self::add_names), with addresses in this process as a walk gives them: the
    /// program counter, then each return address. They get their functions, inlined calls and
    /// lines now. Unless they come from [`backtrace`](crate::backtrace), their libraries must still be
    /// loaded. Needs the feature `sampler`.
    #[cfg(sampler)]
    pub fn add_addresses(
        &mut self,
        thread: &str,
        addresses: impl IntoIterator<Item = u64>,
        samples: u64,
        time: Duration,
    ) {
        self.add_addresses_with(thread, addresses, &self.cpu_values(samples, time));
    }

    /// As [`add_names_with`](Self::add_names_with), with the addresses of
    /// [`add_addresses`](Self::add_addresses).
    #[cfg(sampler)]
    pub fn add_addresses_with(
        &mut self,
        thread: &str,
        addresses: impl IntoIterator<Item = u64>,
        values: &[u64],
    ) {
        let locations = addresses.into_iter().enumerate().map(|(depth, address)| {
            // A return address can be on the next line, or in the next function.
            self.loaded.location(address.wrapping_sub(u64::from(depth > 0)), &mut self.builder)
        });
        let locations = locations.collect();
        self.add(thread, locations, values);
    }

    /// Adds each stack of a table as [`add_addresses`](Self::add_addresses) does. A count of 1 is
    /// one sample of `period`. What the table refused is reported as a gap.
    #[cfg(sampler)]
    pub fn add_table(&mut self, thread: &str, table: &StackTableView, period: Duration) {
        self.add_table_with(thread, table, &self.cpu_values(1, period));
    }

    /// As [`add_table`](Self::add_table), where a count of 1 stands for `per_count`, one value of
    /// each type. For a table that was weighted by bytes, and one type in bytes, that is `&[1]`.
    #[cfg(sampler)]
    pub fn add_table_with(&mut self, thread: &str, table: &StackTableView, per_count: &[u64]) {
        for stack in table.iter().filter(|stack| stack.count > 0) {
            let values: Vec<_> =
                per_count.iter().map(|it| it.saturating_mul(stack.count)).collect();
            self.add_addresses_with(thread, stack.frames(), &values);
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
            let remark = format!("a stack table was full, and refused a count of {}", self.dropped);
            coverage.remarks.push(remark);
        }
        let mut profile = self.builder.finish(coverage);
        profile.coverage_mut().hz = profile.coverage().delivered_hz().round() as u32;
        profile
    }

    fn cpu_values(&self, samples: u64, time: Duration) -> [u64; 2] {
        let is_for_cpu = self.builder.value_types().eq(&[ValueType::samples(), ValueType::cpu()]);
        assert!(is_for_cpu, "this builder has other values: use the methods that end in `_with`");
        [samples, nanos(time)]
    }

    fn add(&mut self, thread: &str, locations: Vec<u32>, values: &[u64]) {
        assert_eq!(values.len(), self.builder.value_types().count(), "one value for each type");
        let thread = self.builder.thread(thread, 0, 0, "");
        let labels = self.labels.iter().map(|(key, value)| (&**key, &**value));
        let thread = self.builder.labelled(thread, labels);
        let call = self.builder.stack(locations.into_iter().rev());
        self.builder.add_values(thread, call, values);
    }
}
