//! Handles without objects.

use core::fmt;

use super::{Exhausted, Handle};
use crate::sync::{AtomicUsize, Losses, Ordering, const_fn};

/// The upper half of the word takes up the additions of callers that race at the limit.
const MAX_HANDLES: usize = usize::MAX / 2;

/// Gives out the handles 1, 2, 3 and so on, each once. All zero bytes are a new counter.
///
/// ```
/// use sigring_core::handle::HandleCounter;
///
/// static DISPATCHES: HandleCounter = HandleCounter::new();
///
/// assert_eq!(DISPATCHES.next()?.get(), 1);
/// assert_eq!(DISPATCHES.next()?.get(), 2);
/// # Ok::<(), sigring_core::handle::Exhausted>(())
/// ```
pub struct HandleCounter {
    /// How many handles are gone. It guards no other memory, so every access is relaxed.
    given: AtomicUsize,
    refused: Losses,
}

impl HandleCounter {
    const_fn! {
        /// A counter whose first handle is 1. **Handler-safe.**
        pub fn new() -> Self {
            Self::with_handles_left(MAX_HANDLES)
        }
    }

    const_fn! {
        /// For tests: a counter near its end.
        #[doc(hidden)]
        pub fn with_handles_left(left: usize) -> Self {
            Self { given: AtomicUsize::new(MAX_HANDLES.saturating_sub(left)), refused: Losses::new() }
        }
    }

    /// A handle that this counter has not given out before. **Handler-safe.**
    ///
    /// # Errors
    ///
    /// [`Exhausted`] once every handle has been given out.
    #[inline]
    pub fn next(&self) -> Result<Handle, Exhausted> {
        let given = self.given.fetch_add(1, Ordering::Relaxed);
        if given < MAX_HANDLES {
            return Ok(Handle::after(given as u64));
        }
        // Takes back the additions past the limit, so that the word never wraps.
        self.given.store(MAX_HANDLES, Ordering::Relaxed);
        self.refused.add(1);
        Err(Exhausted)
    }

    /// How many calls were refused, or `u64::MAX` once that has overflowed the target's atomics.
    /// **Handler-safe.**
    #[inline]
    pub fn dropped(&self) -> u64 {
        self.refused.get()
    }
}

impl Default for HandleCounter {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for HandleCounter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HandleCounter").field("dropped", &self.dropped()).finish_non_exhaustive()
    }
}
