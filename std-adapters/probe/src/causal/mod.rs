//! The accounting of causal profiling, inside the program. It reaches the kernel only through a
//! [`Host`], so it also runs on a simulated clock.
//!
//! A thread's time is cut into *stretches*, from one hand-over to the next. The clock says how long a
//! stretch was, and samples say what share of stretches like it lies in the target.

mod debt;
pub mod forecast;
pub mod shares;
mod stopwatch;
pub mod table;
#[cfg(test)]
mod tests;
pub mod thread;

/// What the accounting asks of the kernel, for the calling thread. Times are nanoseconds.
pub trait Host {
    /// The monotonic clock.
    fn now(&self) -> u64;
    fn cpu_time(&self) -> u64;
    fn switches(&self) -> Switches;
    fn thread_id(&self) -> u32;
    /// Pauses for about this long, or until `is_over`.
    fn pause(&self, nanos: u64, is_over: impl Fn() -> bool);
}

/// How often the kernel has taken a thread off its core.
#[derive(Clone, Copy, Debug, Default)]
pub struct Switches {
    pub voluntary: i64,
    pub forced: i64,
}

/// A hash of two words, whose high bits are the best.
#[inline]
pub fn mix(one: u64, other: u64) -> u64 {
    (one.rotate_left(29) ^ other).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}
