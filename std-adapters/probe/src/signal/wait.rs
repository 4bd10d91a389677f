//! A thread's `sigsuspend` or `ppoll`, as its handlers need to know it. The kernel tells a handler only
//! the mask that is to be restored, and not the one that such a call had put in force.

use core::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};

use super::context::Context;
use crate::sys;

/// The most that lies between a wrapper's frame and its system call.
const FRAME_BYTES: usize = 512;

/// All-zero is no wait. Only its thread and that thread's handlers use it, so it orders nothing.
pub struct MaskedWait {
    mask: AtomicU64,
    /// An address in the wrapper's frame. A jump out of a handler leaves the wait behind.
    frame: AtomicUsize,
    is_preempted: AtomicBool,
}

impl MaskedWait {
    pub fn begin(&self, mask: u64, frame: usize) {
        self.mask.store(mask, Relaxed);
        self.frame.store(frame, Relaxed);
    }

    /// Says whether the call has to be made again, since it failed and its signal's handler has not run.
    pub fn end(&self) -> bool {
        self.frame.store(0, Relaxed);
        self.is_preempted.swap(false, Relaxed)
    }

    /// The call's mask, if `context` is that of the call failing with `EINTR`.
    #[inline]
    pub fn interrupted_mask(&self, context: Context) -> Option<u64> {
        let is_below = self.frame.load(Relaxed).wrapping_sub(context.stack_pointer()) < FRAME_BYTES;
        let has_failed =
            || context.finished_call().is_some_and(|it| it.result == -libc::EINTR as isize);
        (is_below && has_failed()).then(|| self.mask.load(Relaxed))
    }

    /// For a clock's signal. If the kernel has delivered that before the signal that ended the wait, the
    /// return from our handler blocks the other again.
    #[inline]
    pub fn note_clock_signal(&self, context: Context) {
        if self
            .interrupted_mask(context)
            .is_some_and(|mask| sys::pending_signals() & context.mask() & !mask != 0)
        {
            self.is_preempted.store(true, Relaxed);
        }
    }
}
