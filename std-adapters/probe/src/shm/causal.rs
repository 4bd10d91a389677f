//! What the processes of a causal experiment share. A recording never touches it.

use core::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use sigring_core::{
    delay::{DelayAccount, Experiment},
    progress::ProgressPoints,
};

use crate::causal::{forecast::Forecast, mix, table::Table};

/// A stack's targets are the bits of one word.
pub const MAX_TARGETS: usize = 64;
const SLEEP_COUNTERS: usize = 4096;

/// What the threads are to do until further notice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// Nothing adds delay.
    Idle,
    Measuring {
        /// `None` in a baseline.
        experiment: Option<Experiment>,
        /// Whether hidden waits and spins count as waits for another thread, and not as sleeps and work.
        forgives_hidden: bool,
    },
}

/// What is known of one direction of a pipe, a socket or an eventfd.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum StreamFact {
    /// The program has read from it through a wrapper.
    Read,
    /// The program has written to it through a wrapper.
    Written,
    /// The program holds its sending end.
    Held,
    /// The program got it from the profiler's caller.
    Inherited,
    /// It is one of a pair of sockets. The value is the other's id.
    Paired,
}

impl StreamFact {
    /// Of a stream's id, only these bits count.
    pub const ID_BITS: u32 = 26;

    /// Its key in [`Causal::streams`]. A pipe's id is its inode number.
    #[inline]
    pub fn about(self, stream: u64) -> u64 {
        mix(self as u64 + 1, stream % (1 << Self::ID_BITS))
    }
}

/// Its own words order nothing.
#[repr(C)]
pub struct Causal {
    pub account: DelayAccount,
    pub forecast: Forecast,
    /// Changes with the targets' addresses, and so has every share learnt anew.
    pub generation: AtomicU32,
    /// Not zero while threads wait for cores, so that a pause should sleep and not spin.
    pub is_crowded: AtomicU32,
    /// Counts the phases. A pause ends with its phase.
    pub phase: AtomicU32,
    pub is_measuring: AtomicU32,
    pub forgives_hidden: AtomicU32,
    /// The monotonic clock and the total delay when the phase began.
    pub began: AtomicU64,
    pub total_before: AtomicU64,
    /// The phase's delay that makes up for stolen time and for pauses that were too long.
    pub made_up: AtomicU64,
    pub points: ProgressPoints,
    /// Nanoseconds of all threads: on a core, asleep, waiting for a core, and held up by a virtual
    /// machine's host.
    pub busy: AtomicU64,
    pub asleep: AtomicU64,
    pub preempted: AtomicU64,
    pub stolen: AtomicU64,
    /// The delay that threads came to owe in hidden waits, and in spins.
    pub owed_in_hidden_waits: AtomicU64,
    pub owed_in_spins: AtomicU64,
    pub streams: Table,
    sleeps: [AtomicU64; SLEEP_COUNTERS],
}

impl Causal {
    /// Cancels all debts, and ends the pauses that are under way.
    pub fn begin(&self, phase: Phase, now: u64) {
        let (experiment, forgives_hidden) = match phase {
            Phase::Idle => (None, false),
            Phase::Measuring { experiment, forgives_hidden } => (experiment, forgives_hidden),
        };
        self.is_measuring.store((phase != Phase::Idle).into(), Relaxed);
        self.forgives_hidden.store(forgives_hidden.into(), Relaxed);
        self.began.store(now, Relaxed);
        self.made_up.store(0, Relaxed);
        self.account.begin(experiment);
        self.total_before.store(self.account.total(), Relaxed);
        self.forecast.clear();
        self.phase.fetch_add(1, Relaxed);
    }

    /// How long the phase has lasted. In another time namespace that may be unknown, and is then long.
    #[inline]
    pub fn phase_age(&self, now: u64) -> u64 {
        const RACE: u64 = 1_000_000_000;
        let began = self.began.load(Relaxed);
        if began > now.saturating_add(RACE) { u64::MAX } else { now.saturating_sub(began) }
    }

    /// The nanoseconds slept with this stack, outside experiments. Stacks may share a counter.
    pub fn slept_in(&self, frames: impl IntoIterator<Item = u64>) -> &AtomicU64 {
        &self.sleeps[(frames.into_iter().fold(0, mix) >> 32) as usize % SLEEP_COUNTERS]
    }
}
