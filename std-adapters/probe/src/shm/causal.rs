//! What the processes of a causal experiment share. A recording never touches it.

use core::sync::atomic::{AtomicU32, AtomicU64};

use sigring_core::{delay::DelayAccount, progress::ProgressPoints};

/// A stack's targets are the bits of one word.
pub const MAX_TARGETS: usize = 64;

/// Its own words order nothing.
#[repr(C)]
pub struct Causal {
    pub account: DelayAccount,
    /// Changes with the targets' addresses, and so has every share learnt anew.
    pub generation: AtomicU32,
    /// Not zero while threads wait for cores, so that a pause should sleep and not spin.
    pub is_crowded: AtomicU32,
    /// Set for an experiment or a baseline. At other times nothing adds delay.
    pub is_measuring: AtomicU32,
    pub points: ProgressPoints,
    /// Nanoseconds of all threads: on a core, waiting for one, held up by a virtual machine's host, and
    /// blocked in calls that we do not wrap.
    pub busy: AtomicU64,
    pub preempted: AtomicU64,
    pub stolen: AtomicU64,
    pub unseen_waits: AtomicU64,
}
