//! Where the host has put two CPUs. A virtual machine cannot ask, and it changes during a run.

use std::{
    fmt,
    sync::atomic::{AtomicUsize, Ordering},
    time::{Duration, Instant},
};

/// A round trip is about 50 to 100 ns between CPUs that share a cache, and 200 or more otherwise.
const MAX_NEAR_ROUND_TRIP: Duration = Duration::from_nanos(150);
const BATCHES: usize = 4;
const TRIPS: usize = 32;

/// How far apart two threads ran.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placement {
    /// A cache line goes there and back in up to 150 ns.
    Near,
    /// It takes longer.
    Far,
}

impl Placement {
    /// What a round trip shows.
    pub fn of(round_trip: Duration) -> Self {
        if round_trip <= MAX_NEAR_ROUND_TRIP { Self::Near } else { Self::Far }
    }
}

impl fmt::Display for Placement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(if *self == Self::Near { "near" } else { "far" })
    }
}

/// A cache line that two threads pass to and fro.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct PingPong(AtomicUsize);

impl PingPong {
    /// Both threads call this, as `side` 0 and 1, and return together. The fastest batch counts, since
    /// the first waits for the other thread to start.
    pub(crate) fn round_trip(&self, side: usize) -> Duration {
        let batch = |number: usize| {
            let start = Instant::now();
            for turn in (number * TRIPS..).take(TRIPS).map(|trip| 2 * trip + side) {
                // Relaxed: it guards nothing. A pause here would be part of the figure.
                while self.0.load(Ordering::Relaxed) != turn {}
                self.0.store(turn + 1, Ordering::Relaxed);
            }
            start.elapsed() / TRIPS as u32
        };
        (0..BATCHES).map(batch).min().expect("at least one batch")
    }
}
