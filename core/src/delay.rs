//! The account of causal profiling, which imitates a speed-up of some code by pausing everything else.
//!
//! Each thread has a [`LocalDelay`]: how far its own time has been set back. A thread that runs the
//! target [earns](DelayAccount::earn) delay for nothing, and every other thread then
//! [owes](DelayAccount::owed) a pause to catch up. Elapsed time less the
//! [total](DelayAccount::total) is the time that the faster program would have taken.
//!
//! ```
//! use sigring_core::delay::{DelayAccount, Experiment};
//!
//! static ACCOUNT: DelayAccount = DelayAccount::new();
//!
//! ACCOUNT.begin(Some(Experiment { target: 3, speedup: 25 }));
//! let (mut runner, mut other) = (ACCOUNT.join(), ACCOUNT.join());
//!
//! // One thread has spent 1,000 ns in the target.
//! ACCOUNT.earn(&mut runner, ACCOUNT.experiment().unwrap().saving(1000));
//! assert_eq!((ACCOUNT.owed(&mut runner), ACCOUNT.owed(&mut other)), (0, 250));
//!
//! // The other was blocked for 100 ns of that, and pauses for the rest.
//! ACCOUNT.forgive(&mut other, 100);
//! assert_eq!(ACCOUNT.owed(&mut other), 150);
//! ACCOUNT.earn(&mut other, 150);
//! assert_eq!((ACCOUNT.owed(&mut other), ACCOUNT.total()), (0, 250));
//! ```

use core::fmt;

use crate::sync::{AtomicU32, AtomicU64, Ordering::Relaxed, const_fn};

/// Set in the word of an experiment, above the target's 16 bits and the speed-up's 8.
const RUNNING: u32 = 1 << 24;

/// The speed-up that is being imitated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Experiment {
    /// A number of the caller's.
    pub target: u16,
    /// The percentage of the target's time that is cut. More than 100 counts as 100.
    pub speedup: u8,
}

impl Experiment {
    /// What the speed-up saves of `nanos` in the target. **Handler-safe.**
    #[inline]
    pub fn saving(self, nanos: u64) -> u64 {
        let speedup = u64::from(self.speedup.min(100));
        nanos / 100 * speedup + nanos % 100 * speedup / 100
    }
}

/// One thread's delay in nanoseconds. A new thread takes a copy of its creator's.
///
/// A handler that interrupts a call must not use the same one, as `&mut` says.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(transparent)]
pub struct LocalDelay(u64);

impl LocalDelay {
    /// On the scale of the account's [total](DelayAccount::total). **Handler-safe.**
    #[inline]
    pub fn nanos(self) -> u64 {
        self.0
    }
}

/// What all threads share. It is 24 bytes, starts as all zero and is valid at any value, so it can
/// lie in memory shared between processes.
///
/// Its words order nothing: a thread that reads one late only pauses later. A call that is never
/// resumed costs at most what it would have earned.
#[repr(C)]
pub struct DelayAccount {
    /// The largest local delay, or less while a thread has yet to raise it.
    total: AtomicU64,
    /// The total when the experiment began. Older debts are cancelled.
    floor: AtomicU64,
    experiment: AtomicU32,
}

#[cfg(not(loom))]
static_assertions::assert_eq_size!(DelayAccount, [u8; 24]);

impl DelayAccount {
    const_fn! {
        /// No delay, and no experiment. **Handler-safe.**
        pub fn new() -> Self {
            Self { total: AtomicU64::new(0), floor: AtomicU64::new(0), experiment: AtomicU32::new(0) }
        }
    }

    /// Starts an experiment, or with `None` a baseline, and cancels what threads still owe from
    /// before. A pause that is under way then counts as new delay, so let it end before measuring.
    /// One caller at a time. If it is never resumed, the debts may stand. **Handler-safe.**
    pub fn begin(&self, experiment: Option<Experiment>) {
        let word = |it: Experiment| RUNNING | u32::from(it.target) << 8 | u32::from(it.speedup);
        self.experiment.store(experiment.map_or(0, word), Relaxed);
        self.floor.store(self.total(), Relaxed);
    }

    /// The current experiment. **Handler-safe.**
    #[inline]
    pub fn experiment(&self) -> Option<Experiment> {
        let word = self.experiment.load(Relaxed);
        (word & RUNNING != 0)
            .then_some(Experiment { target: (word >> 8) as u16, speedup: word as u8 })
    }

    /// The nanoseconds to take off elapsed time. It only grows. **Handler-safe.**
    #[inline]
    pub fn total(&self) -> u64 {
        self.total.load(Relaxed)
    }

    /// The delay of a thread that owes nothing. **Handler-safe.**
    #[inline]
    pub fn join(&self) -> LocalDelay {
        LocalDelay(self.total())
    }

    /// Adds time that the thread has saved in the target, or has spent in a pause. What goes beyond
    /// its debt becomes the other threads': at once, or after a lost race at its next call. So a
    /// thread asks what it [owes](Self::owed) before it ends. **Handler-safe.**
    #[inline]
    pub fn earn(&self, local: &mut LocalDelay, nanos: u64) {
        local.0 = local.0.max(self.floor.load(Relaxed)).saturating_add(nanos);
        self.owed(local);
    }

    /// How long the thread must pause, before it lets another thread go on. **Handler-safe.**
    #[inline]
    pub fn owed(&self, local: &mut LocalDelay) -> u64 {
        local.0 = local.0.max(self.floor.load(Relaxed));
        let total = self.total();
        if local.0 > total {
            // One try, so that nobody waits. After a lost race, the thread's next call tries again.
            let raised = self.total.compare_exchange(total, local.0, Relaxed, Relaxed);
            return raised.err().map_or(0, |total| total.saturating_sub(local.0));
        }
        total - local.0
    }

    /// Takes the time that the thread was blocked until another woke it off its debt, and no more than
    /// that debt. A sleep or a time-out earns no such thing. **Handler-safe.**
    #[inline]
    pub fn forgive(&self, local: &mut LocalDelay, blocked: u64) {
        let owed = self.owed(local);
        local.0 += owed.min(blocked);
    }
}

impl Default for DelayAccount {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for DelayAccount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("DelayAccount");
        fields.field("total", &self.total()).field("experiment", &self.experiment()).finish()
    }
}
