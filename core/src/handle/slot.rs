//! One object's life, kept in one word.
//!
//! From the low bits up, the word holds three flags, the generation and the pins:
//!
//! | Flags | State | Left by |
//! |---|---|---|
//! | none | free | the insert that sets `TAKEN` |
//! | `TAKEN` | being filled or emptied, or retired | the caller that is doing so |
//! | `TAKEN FILLED LIVE` | found by its handle | the remove that clears `LIVE` |
//! | `TAKEN FILLED` | removed | a collect that sees no pins |
//!
//! A look-up that gets no [note](super::notes) adds its pin first, and learns from the same step
//! whether the object was its own, so it never retries. A slot in any state may thus carry pins for
//! a moment, and no change of state overwrites them. Being at the top, they cannot carry into the
//! generation.

use core::{fmt, mem::MaybeUninit, ops::Deref};

use super::{PinError, notes};
use crate::sync::{AtomicUsize, Ordering, UnsafeCell, const_fn};

const TAKEN: usize = 1;
const FILLED: usize = 2;
const LIVE: usize = 4;
const GENERATION: usize = 8;
const FLAGS: usize = GENERATION - 1;
const PIN: usize = GENERATION << (usize::BITS / 2);

pub(super) const LAST_GENERATION: u32 = (PIN / GENERATION - 1) as u32;
/// A quarter of the field. The rest takes up the pins of callers that are about to be refused.
pub(super) const MAX_PINS: usize = usize::MAX / PIN / 4 + 1;

#[inline(always)]
fn generation(word: usize) -> u32 {
    (word % PIN / GENERATION) as u32
}

#[inline(always)]
fn is_live(word: usize, generation: u32) -> bool {
    (word % PIN) as u64 == u64::from(generation) * GENERATION as u64 + FLAGS as u64
}

/// A cache line of its own, so that pins on one object do not slow down those on its neighbours.
#[cfg_attr(target_pointer_width = "64", repr(align(64)))]
pub(super) struct Slot<T> {
    word: AtomicUsize,
    /// Set while the word has `FILLED`.
    value: UnsafeCell<MaybeUninit<T>>,
}

// SAFETY: pins share the value between threads, and one thread may drop what another inserted.
unsafe impl<T: Send + Sync> Sync for Slot<T> {}

impl<T> Slot<T> {
    const_fn! {
        pub(super) fn new() -> Self {
            Self { word: AtomicUsize::new(0), value: UnsafeCell::new(MaybeUninit::uninit()) }
        }
    }

    pub(super) fn holds_live_object(&self) -> bool {
        self.word.load(Ordering::Relaxed) & LIVE != 0
    }

    /// Takes the slot if it is free.
    #[inline]
    pub(super) fn take(&self) -> Option<Vacancy<'_, T>> {
        // Acquire: pairs with the drop of `Emptying`, so that the last value is gone.
        let won = self.word.load(Ordering::Relaxed) & TAKEN == 0
            && self.word.fetch_or(TAKEN, Ordering::Acquire) & TAKEN == 0;
        won.then_some(Vacancy(self))
    }

    /// Takes over a `note` that was just written for this slot.
    #[inline]
    pub(super) fn pin_noted<'a>(
        &'a self,
        generation: u32,
        note: &'a AtomicUsize,
    ) -> Result<Pinned<'a, T>, PinError> {
        let pinned = Pinned { value: &self.value, _pin: Pin::Noted(note) };
        // SeqCst: pairs with the fence in `Notes::mention`, and acquires from `fill`.
        let word = self.word.load(Ordering::SeqCst);
        is_live(word, generation).then_some(pinned).ok_or(PinError::NotFound)
    }

    #[inline]
    pub(super) fn pin_counted(&self, generation: u32) -> Result<Pinned<'_, T>, PinError> {
        // Acquire: pairs with `fill`.
        let word = self.word.fetch_add(PIN, Ordering::Acquire);
        let pin = Pin::Counted(&self.word);
        if !is_live(word, generation) {
            Err(PinError::NotFound)
        } else if word / PIN >= MAX_PINS {
            Err(PinError::TooManyPins)
        } else {
            Ok(Pinned { value: &self.value, _pin: pin })
        }
    }

    /// Whether this call is the one that removed the object of `generation`.
    #[inline]
    pub(super) fn remove(&self, generation: u32) -> bool {
        // Relaxed: the value is not touched, and all changes to one word have one order.
        let word = self.word.fetch_add(PIN, Ordering::Relaxed);
        // Keeps the generation as it is between the two steps.
        let _pin = Pin::Counted(&self.word);
        is_live(word, generation) && self.word.fetch_and(!LIVE, Ordering::Relaxed) & LIVE != 0
    }

    /// Drops a removed object that has no pins, and says whether there was one.
    pub(super) fn collect(&self, is_noted: impl FnOnce() -> bool) -> bool {
        let word = self.word.load(Ordering::Relaxed);
        if word & FLAGS != TAKEN | FILLED || word >= PIN || is_noted() {
            return false;
        }
        // Acquire: pairs with `fill` and with the drop of each counted `Pin`, whose reads are then over.
        let emptying = word & !FILLED;
        if self.word.compare_exchange(word, emptying, Ordering::Acquire, Ordering::Relaxed).is_err()
        {
            return false;
        }
        let _emptying = Emptying { word: &self.word, generation: generation(word) };
        // SAFETY: we cleared `FILLED` with no pin held, and no new pin reads an object not `LIVE`.
        self.value.with_mut(|value| unsafe { (*value).assume_init_drop() });
        true
    }

    pub(super) fn forget_pins(&self, pins: usize) {
        let held = self.word.load(Ordering::Relaxed) / PIN;
        self.word.fetch_add(pins.min(MAX_PINS.saturating_sub(held)) * PIN, Ordering::Relaxed);
    }

    /// Moves a free slot on to `generation`, if that is later than its own.
    pub(super) fn skip_to(&mut self, later: u32) {
        let word = self.word.load(Ordering::Relaxed);
        if word & FLAGS == 0 {
            let skipped = later.saturating_sub(generation(word)) as usize;
            self.word.store(word + skipped * GENERATION, Ordering::Relaxed);
        }
    }
}

impl<T> Drop for Slot<T> {
    fn drop(&mut self) {
        if self.word.load(Ordering::Relaxed) & FILLED != 0 {
            // SAFETY: the value is set, and a pin that is still counted was forgotten.
            self.value.with_mut(|value| unsafe { (*value).assume_init_drop() });
        }
    }
}

/// A slot that its holder has taken.
pub(super) struct Vacancy<'a, T>(&'a Slot<T>);

impl<T> Vacancy<'_, T> {
    /// Moves `value` in, and returns its generation.
    #[inline]
    pub(super) fn fill(self, value: T) -> u32 {
        // SAFETY: we set `TAKEN`, and nobody reads the value before `FILLED`.
        self.0.value.with_mut(|place| unsafe { place.cast::<T>().write(value) });
        // Release: pairs with both kinds of pin and with `collect`, which then see the value.
        generation(self.0.word.fetch_add(FILLED | LIVE, Ordering::Release))
    }
}

/// Frees a slot for its next generation, even if the old object's `Drop` panics.
struct Emptying<'a> {
    word: &'a AtomicUsize,
    generation: u32,
}

impl Drop for Emptying<'_> {
    fn drop(&mut self) {
        // After its last generation the slot stays taken, so that no handle comes round again.
        if self.generation < LAST_GENERATION {
            // Release: pairs with `take`.
            self.word.fetch_add(GENERATION - TAKEN, Ordering::Release);
        }
    }
}

enum Pin<'a> {
    Noted(&'a AtomicUsize),
    /// In this word of a slot.
    Counted(&'a AtomicUsize),
}

impl Drop for Pin<'_> {
    #[inline]
    fn drop(&mut self) {
        match self {
            Self::Noted(note) => notes::erase(note),
            // Release: pairs with `collect`.
            Self::Counted(word) => _ = word.fetch_sub(PIN, Ordering::Release),
        }
    }
}

/// An object of a registry, which lives at least until this is dropped. Dropping it is
/// **handler-safe**, and never drops the object.
///
/// It shares the object, so it crosses threads only if a reference could:
///
/// ```compile_fail,E0277
/// let registry = sigring_core::handle::Registry::<core::cell::Cell<u8>, 1>::new();
/// let pinned = registry.pin(registry.insert(0.into()).unwrap()).unwrap();
/// std::thread::scope(|scope| drop(scope.spawn(move || pinned.set(1))));
/// ```
pub struct Pinned<'a, T> {
    value: &'a UnsafeCell<MaybeUninit<T>>,
    _pin: Pin<'a>,
}

// SAFETY: it is a `&T` and an atomic.
unsafe impl<T: Sync> Send for Pinned<'_, T> {}
// SAFETY: as for `Send`.
unsafe impl<T: Sync> Sync for Pinned<'_, T> {}

impl<T> Deref for Pinned<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: the object was live when it was pinned, and is not collected while it is.
        self.value.with(|value| unsafe { (*value).assume_init_ref() })
    }
}

impl<T: fmt::Debug> fmt::Debug for Pinned<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}
