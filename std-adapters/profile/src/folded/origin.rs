//! Telling our own folded stacks from other tools', where a file declares nothing. Ours start with a
//! thread and weigh microseconds. Others may start with a function, and weigh samples (py-spy,
//! dtrace), nanoseconds or cycles (perf), or bytes.
//!
//! The writer leaves its declaration out where these rules recognise the file, so whatever they take
//! for microseconds today they must always take so.

use std::ops::RangeInclusive;

use crate::{TRUNCATED, model::MAX_THREAD_NAME};

/// Where the stacks of programs, threads and coroutines begin.
const ENTRY_POINTS: [&str; 11] = [
    "start",
    "clone",
    "clone3",
    "thread_start",
    "start_context",
    "dl_start",
    "dl_start_user",
    "runtime.goexit",
    "runtime.mstart",
    "[other stacks]",
    TRUNCATED,
];
/// The microseconds that a rare stack of ours has. Counts are lower, and periods in nanoseconds or
/// cycles are higher.
const RARE_STACK: RangeInclusive<u64> = 50..=50_000;
/// One sample at the default rate, up to one at the slowest scheduler tick.
const ONE_SAMPLE: RangeInclusive<u64> = 500..=12_000;
/// A recording of fewer microseconds may have no rare stack. As nanoseconds or cycles, so little
/// would hardly be a profile.
const SHORT_RUN: u64 = 60_000_000;

/// What a file's weights are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Weights {
    /// It is a recording of ours.
    Microseconds,
    /// They fit our clock, but the stacks are not a recording's. Release 0.1 saved built profiles so.
    ProbablyMicroseconds,
    Unknown,
}

#[derive(Default)]
pub struct Evidence {
    weights: Vec<u64>,
    total: u128,
    /// The weight of the stacks whose second name is an entry point.
    at_entry_point: u128,
    /// The weight of those that start with what could be a thread, and then `main`.
    at_main: u128,
    /// Ours always have a thread and a function.
    has_single_name: bool,
}

impl Evidence {
    pub fn add(&mut self, stack: &str, weight: u64) {
        if weight == 0 {
            return;
        }
        self.weights.push(weight);
        self.total += u128::from(weight);
        let mut names = stack.split(';').map(str::trim);
        let (Some(first), Some(second)) = (names.next(), names.next()) else {
            self.has_single_name = true;
            return;
        };
        let could_be_thread =
            first.len() <= MAX_THREAD_NAME && first.starts_with(char::is_alphanumeric);
        if is_entry_point(first) {
            // The stack has begun already.
        } else if is_entry_point(second) {
            self.at_entry_point += u128::from(weight);
        } else if could_be_thread && second == "main" {
            self.at_main += u128::from(weight);
        }
    }

    /// Whether the first name of each stack is its thread's.
    #[cfg(feature = "read-folded")]
    pub fn starts_with_thread(&self) -> bool {
        self.is_most(self.at_entry_point + self.at_main)
    }

    pub fn weights(&mut self) -> Weights {
        if self.has_single_name || self.weights.is_empty() {
            return Weights::Unknown;
        }
        let quartile = self.weights.len() / 4;
        let rare = *self.weights.select_nth_unstable(quartile).1;
        // perf's are whole multiples of its period.
        let step = self.weights.iter().copied().fold(0, greatest_common_divisor);
        let has_long_step = self.weights.len() > 1 && step > *RARE_STACK.end();
        let is_short_run =
            rare > *RARE_STACK.end() && self.total < SHORT_RUN.into() && !has_long_step;
        if self.is_most(self.at_entry_point) && (RARE_STACK.contains(&rare) || is_short_run) {
            Weights::Microseconds
        } else if ONE_SAMPLE.contains(&rare) {
            Weights::ProbablyMicroseconds
        } else {
            Weights::Unknown
        }
    }

    fn is_most(&self, weight: u128) -> bool {
        !self.has_single_name && weight > self.total / 2
    }
}

/// In a stripped module an entry point has no name, and reads `module+0xoffset`.
fn is_entry_point(name: &str) -> bool {
    let plain = name.trim_start_matches("__GI_").trim_start_matches('_');
    ENTRY_POINTS.contains(&plain.trim_end_matches(".abi0")) && name != "start"
        || name.contains("+0x")
}

fn greatest_common_divisor(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}
