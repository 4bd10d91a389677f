//! Lets the consumer of any ring sleep until there is data, or until a set amount waits.
//!
//! A [`Wakeup`] only says when to sleep and when to wake. The system call is the caller's, or that
//! of `sigring::futex`. No wake-up is lost: either the consumer sees a writer's data before it
//! sleeps, or that writer sees the sleeper. A sleep may end early.
//!
//! ```
//! use sigring_core::ring::{record::{RecordRing, record_size}, wakeup::Wakeup};
//!
//! static RING: RecordRing<4, 1024> = RecordRing::new();
//! static WAKEUP: Wakeup = Wakeup::new();
//!
//! // The consumer wants 100 bytes. It would now block while `WAKEUP.word()` holds `sleep.value()`.
//! let consumer = RING.consumer().unwrap();
//! let sleep = WAKEUP.prepare_sleep(100, || consumer.unread_bytes()).unwrap();
//!
//! // In a handler, after each push, with what the record takes in the ring:
//! RING.push(&[1; 56])?;
//! assert!(WAKEUP.notify(record_size(56)).is_none());
//! RING.push(&[2; 56])?;
//! if let Some(wake) = WAKEUP.notify(record_size(56)) {
//!     // The system call that wakes whoever blocks on `WAKEUP.word()` goes here.
//!     wake.sent();
//! }
//! assert!(sleep.is_over());
//! # Ok::<(), sigring_core::ring::record::PushError>(())
//! ```

use core::fmt;

// Not the loom seam: only the consumer has a `Sleep`.
use portable_atomic::AtomicBool;

use crate::sync::{AtomicU32, Ordering, const_fn, fence};

/// In the word: the consumer may be blocked, and no writer has finished waking it.
const SLEEPING: u32 = 1;
/// In the word: this sleep is over, or else the next one is. Only the consumer clears it.
const DUE: u32 = 2;
/// The rest of the word counts sleeps, so that a late [`Wake::sent`] cannot speak for a later one.
const ONE_SLEEP: u32 = 4;

/// Where any number of writers meet one sleeping consumer, of one ring or of several.
///
/// It is 8 bytes, 4-aligned, on every target. It starts as all zero and is valid at any value, so
/// it can lie in memory shared between processes. A process that scribbles on it can end or prolong
/// a sleep, so give the sleep a time-out where the writers are not trusted.
#[repr(C)]
pub struct Wakeup {
    word: AtomicU32,
    /// As an `i32`: what the sleeper still waits for. Racing writers may be subtracted twice.
    missing: AtomicU32,
}

#[cfg(not(loom))]
static_assertions::const_assert!(size_of::<Wakeup>() == 8 && align_of::<Wakeup>() == 4);

impl Wakeup {
    const_fn! {
        /// Nobody sleeps.
        ///
        /// **Handler-safe.**
        pub fn new() -> Self {
            Self { word: AtomicU32::new(0), missing: AtomicU32::new(0) }
        }
    }

    /// For the models: nobody sleeps, and the count of sleeps wraps after `sleeps` more.
    #[cfg(loom)]
    pub fn with_sleeps_left(sleeps: u32) -> Self {
        Self { word: AtomicU32::new(!sleeps << ONE_SLEEP.ilog2()), missing: AtomicU32::new(0) }
    }

    /// The address that the consumer blocks on and that writers wake, as with a futex.
    ///
    /// **Handler-safe.**
    #[cfg(not(loom))]
    #[inline]
    pub fn word(&self) -> *const u32 {
        self.word.as_ptr()
    }

    /// Says that `amount` more was just pushed, in the unit that the consumer counts in; 0 counts
    /// as 1. Returns a [`Wake`] if the caller should wake the consumer.
    ///
    /// **Handler-safe.** With no sleeper it is a fence and a load, and writes nothing.
    #[inline]
    #[must_use = "the consumer sleeps on unless it is woken"]
    pub fn notify(&self, amount: usize) -> Option<Wake<'_>> {
        // Pairs with the fence in `prepare_sleep`: it sees our push, or we see it sleeping.
        fence(Ordering::SeqCst);
        // Acquire: pairs with the swap in `prepare_sleep`, so that we count towards this sleep.
        let word = self.word.load(Ordering::Acquire);
        if word & SLEEPING == 0 {
            None
        } else if word & DUE != 0 {
            Some(Wake { wakeup: self, word })
        } else if self.completes(amount.max(1)) {
            self.notify_now()
        } else {
            None
        }
    }

    /// Ends the consumer's sleep whatever the amount, or its next sleep if it is awake or has
    /// timed out. It then sees all that the caller did before.
    ///
    /// **Handler-safe.**
    #[inline]
    #[must_use = "the consumer sleeps on unless it is woken"]
    pub fn notify_now(&self) -> Option<Wake<'_>> {
        // Release: pairs with the two places where the consumer clears `DUE`. The result is not
        // used, since on x86 that would make it a loop of compare-and-swap.
        self.word.fetch_or(DUE, Ordering::Release);
        let word = self.word.load(Ordering::Relaxed);
        (word & (SLEEPING | DUE) == SLEEPING | DUE).then_some(Wake { wakeup: self, word })
    }

    /// Announces a sleep until `amount` waits: at least 1, and at most `i32::MAX`. It then asks
    /// `waiting` how much is there already, and returns `None` if there is no need to sleep.
    ///
    /// Only one caller sleeps at a time. Writers that are refused add nothing, so keep `amount`
    /// well below what the ring holds.
    ///
    /// **Handler-safe**, if `waiting` is.
    #[inline]
    #[must_use]
    pub fn prepare_sleep(
        &self,
        amount: usize,
        waiting: impl FnOnce() -> usize,
    ) -> Option<Sleep<'_>> {
        self.missing.store(clamp(amount.max(1)), Ordering::Relaxed);
        let count = self.word.load(Ordering::Relaxed) & !(SLEEPING | DUE);
        let value = count.wrapping_add(ONE_SLEEP) | SLEEPING;
        // Release: pairs with the load in `notify`.
        let was_due = self.word.swap(value, Ordering::Release) & DUE != 0;
        let sleep = Sleep { wakeup: self, value, is_known_over: AtomicBool::new(true) };
        // Pairs with the fence in `notify`, and acquires what `notify_now` released.
        fence(Ordering::SeqCst);
        if was_due || self.completes(waiting()) {
            return None;
        }
        sleep.is_known_over.store(false, Ordering::Relaxed);
        Some(sleep)
    }

    /// Counts `amount`, and says whether the sleeper now has all that it waits for.
    #[inline]
    fn completes(&self, amount: usize) -> bool {
        let amount = clamp(amount);
        self.missing.fetch_sub(amount, Ordering::Relaxed).cast_signed() <= amount.cast_signed()
    }
}

#[inline]
fn clamp(amount: usize) -> u32 {
    amount.min(i32::MAX as usize) as u32
}

impl Default for Wakeup {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Wakeup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_sleeping = self.word.load(Ordering::Relaxed) & SLEEPING != 0;
        f.debug_struct("Wakeup").field("is_sleeping", &is_sleeping).finish_non_exhaustive()
    }
}

/// A writer's duty to wake whoever blocks on [`Wakeup::word`].
#[derive(Debug)]
#[must_use = "the consumer sleeps on unless it is woken"]
pub struct Wake<'a> {
    wakeup: &'a Wakeup,
    word: u32,
}

impl Wake<'_> {
    /// Says that the system call was made, which spares other writers theirs. Until then each is
    /// told to wake the consumer too, so a writer that dies in between strands nobody.
    ///
    /// **Handler-safe.**
    #[inline]
    pub fn sent(self) {
        let Self { wakeup, word } = self;
        let woken = word & !SLEEPING;
        let _ = wakeup.word.compare_exchange(word, woken, Ordering::Relaxed, Ordering::Relaxed);
    }
}

/// An announced sleep. Drop it on waking, which is **handler-safe**, and then read the ring.
///
/// Ask [`is_over`](Self::is_over) first. A wake-up that it has not reported, such as one that comes
/// just after a time-out, ends the next sleep.
#[derive(Debug)]
pub struct Sleep<'a> {
    wakeup: &'a Wakeup,
    value: u32,
    /// Whether the consumer has been told that the sleep is over.
    is_known_over: AtomicBool,
}

impl Sleep<'_> {
    /// What [`Wakeup::word`] holds until the sleep is over.
    ///
    /// **Handler-safe.**
    #[inline]
    pub fn value(&self) -> u32 {
        self.value
    }

    /// Whether a writer has ended the sleep. It changes only to true.
    ///
    /// **Handler-safe.**
    #[inline]
    pub fn is_over(&self) -> bool {
        let is_over = self.wakeup.word.load(Ordering::Relaxed) != self.value;
        self.is_known_over.store(is_over, Ordering::Relaxed);
        is_over
    }
}

impl Drop for Sleep<'_> {
    #[inline]
    fn drop(&mut self) {
        let spent = if *self.is_known_over.get_mut() { SLEEPING | DUE } else { SLEEPING };
        // Acquire: pairs with `notify_now`.
        self.wakeup.word.fetch_and(!spent, Ordering::Acquire);
    }
}
