//! Telling a forked child from the process that made an object, with no system call.

use std::{
    io,
    sync::atomic::{AtomicBool, AtomicU64, Ordering},
};

/// How many forks lie between the first process and this one. Relaxed: it changes only in a new
/// child's one thread.
static FORKS: AtomicU64 = AtomicU64::new(0);

#[derive(Clone, Copy, Debug)]
pub(super) struct Process(u64);

impl Process {
    pub fn current() -> io::Result<Self> {
        // Not a `Once`, which a fork could leave running. A handler that is set twice does no harm.
        static IS_COUNTING: AtomicBool = AtomicBool::new(false);
        extern "C" fn count() {
            FORKS.fetch_add(1, Ordering::Relaxed);
        }
        // Acquire and Release: pair with each other, so that the handler is set for whoever sees true.
        if !IS_COUNTING.load(Ordering::Acquire) {
            // SAFETY: the handler is async-signal-safe.
            match unsafe { libc::pthread_atfork(None, None, Some(count)) } {
                0 => IS_COUNTING.store(true, Ordering::Release),
                error => return Err(io::Error::from_raw_os_error(error)),
            }
        }
        Ok(Self(FORKS.load(Ordering::Relaxed)))
    }

    #[inline]
    pub fn is_current(self) -> bool {
        self.0 == FORKS.load(Ordering::Relaxed)
    }
}
