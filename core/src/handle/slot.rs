//! One object's life.
//!
//! | State | Owner | `LIVE` | `turns` |
//! |---|---|---|---|
//! | Free | The set of free slots, or the insert that took it | no | even |
//! | Found by its handle | Nobody | yes | odd |
//! | Removed | The remove that cleared `LIVE`, the set of removed slots, or a collect | no | odd |
//!
//! A look-up that gets no [hazard slot](super::hazard) adds its pin first, and learns from the same step
//! whether the slot is live, so it never retries. A slot in any state may thus carry pins for a
//! moment. Only under a pin on a live slot is the generation read, so it need not fit an atomic.

use core::{fmt, mem::MaybeUninit, ops::Deref};

use super::{PinError, hazard};
use crate::sync::{AtomicU32, AtomicUsize, Ordering, UnsafeCell, const_fn};

const LIVE: u32 = 1;
const PIN: u32 = 2;
/// A part of the field. The rest takes up the pins of callers that are about to be refused.
pub(super) const MAX_PINS: u32 = 1 << 27;

/// A cache line of its own, so that pins on one object do not slow down those on its neighbours.
#[cfg_attr(target_pointer_width = "64", repr(align(64)))]
#[repr(C)]
pub(super) struct Slot<T> {
    /// [`LIVE`], plus [`PIN`] for each counted pin.
    word: AtomicU32,
    /// Lent to a [set](super::set), and nothing to do with this slot's object.
    pub(super) node: AtomicU32,
    /// How often it was filled or emptied. Half of that is the generation.
    turns: UnsafeCell<u64>,
    /// Set while `turns` is odd.
    value: UnsafeCell<MaybeUninit<T>>,
}

// SAFETY: pins share the value between threads, and one thread may drop what another inserted.
unsafe impl<T: Send + Sync> Sync for Slot<T> {}

impl<T> Slot<T> {
    const_fn! {
        pub(super) fn new() -> Self {
            Self {
                word: AtomicU32::new(0),
                node: AtomicU32::new(0),
                turns: UnsafeCell::new(0),
                value: UnsafeCell::new(MaybeUninit::uninit()),
            }
        }
    }

    pub(super) fn holds_live_object(&self) -> bool {
        self.word.load(Ordering::Relaxed) & LIVE != 0
    }

    /// Moves `value` in, and returns its generation.
    ///
    /// # Safety
    /// The slot is free, and the caller owns it.
    #[inline]
    pub(super) unsafe fn fill(&self, value: T) -> u64 {
        // SAFETY: nobody else reads a slot that is not live.
        let generation = unsafe {
            self.value.with_mut(|place| place.cast::<T>().write(value));
            self.turn()
        };
        // Release: pairs with both kinds of pin, which then see the value and the generation.
        self.word.fetch_or(LIVE, Ordering::Release);
        generation
    }

    /// Takes over the `hazard` that was just written for this slot, if there is one.
    #[inline]
    pub(super) fn pin<'a>(
        &'a self,
        generation: u64,
        hazard: Option<&'a AtomicUsize>,
    ) -> Result<Pinned<'a, T>, PinError> {
        match self.hold(generation, hazard) {
            None => Err(PinError::NotFound),
            Some((_, MAX_PINS..)) => Err(PinError::TooManyPins),
            Some((pin, _)) => Ok(Pinned { value: &self.value, _pin: pin }),
        }
    }

    /// Whether this call removed the object of `generation`, and so owns the slot. The `hazard` is as
    /// for [`pin`](Self::pin).
    #[inline]
    pub(super) fn remove(&self, generation: u64, hazard: Option<&AtomicUsize>) -> bool {
        // Relaxed: all changes to one word have one order, and the pin keeps the generation.
        let clear = |_pin| self.word.fetch_and(!LIVE, Ordering::Relaxed) & LIVE != 0;
        self.hold(generation, hazard).is_some_and(clear)
    }

    /// A pin on the object of `generation`, and how many counted pins it comes on top of.
    #[inline(always)]
    fn hold<'a>(
        &'a self,
        generation: u64,
        hazard: Option<&'a AtomicUsize>,
    ) -> Option<(Pin<'a>, u32)> {
        let (word, pin) = match hazard {
            // SeqCst: pairs with the fence in `HazardSlots::protects`, and acquires from `fill`.
            Some(hazard) => (self.word.load(Ordering::SeqCst) & LIVE, Pin::Hazard(hazard)),
            // Acquire: pairs with `fill`.
            None => (self.word.fetch_add(PIN, Ordering::Acquire), Pin::Counted(&self.word)),
        };
        // SAFETY: the slot was live under our pin, so it is not emptied before that is dropped.
        let is_ours =
            word & LIVE != 0 && self.turns.with(|turns| unsafe { *turns }) / 2 == generation;
        is_ours.then_some((pin, word / PIN))
    }

    /// Whether a removed object has counted pins.
    #[inline]
    pub(super) fn has_counted_pins(&self) -> bool {
        // Acquire: pairs with the drop of each counted `Pin`, whose reads are then over.
        self.word.load(Ordering::Acquire) >= PIN
    }

    /// Drops the object. Then, even if that panics, it calls `free` with the object's generation.
    ///
    /// # Safety
    /// The caller owns the slot, whose object is removed, and has seen every pin on it end.
    #[inline]
    pub(super) unsafe fn empty(&self, free: impl FnMut(u64)) {
        struct Finally<F: FnMut(u64)>(F, u64);
        impl<F: FnMut(u64)> Drop for Finally<F> {
            #[inline]
            fn drop(&mut self) {
                (self.0)(self.1);
            }
        }
        // SAFETY: no new pin reads a slot that is not live, and an even turn keeps `Drop` away.
        unsafe {
            let _free = Finally(free, self.turn());
            self.value.with_mut(|value| (*value).assume_init_drop());
        }
    }

    /// Counts a filling or an emptying, and returns the generation that it belongs to.
    ///
    /// # Safety
    /// Nobody else is reading the slot.
    #[inline(always)]
    unsafe fn turn(&self) -> u64 {
        // SAFETY: passed on to the caller.
        self.turns.with_mut(|turns| unsafe { turns.replace(*turns + 1) / 2 })
    }

    pub(super) fn forget_pins(&self, pins: usize) {
        let room = MAX_PINS.saturating_sub(self.word.load(Ordering::Relaxed) / PIN);
        self.word.fetch_add(pins.min(room as usize) as u32 * PIN, Ordering::Relaxed);
    }

    /// Makes `generation` the first of a new slot.
    pub(super) fn start_at(&mut self, generation: u64) {
        // SAFETY: the slot is borrowed exclusively.
        self.turns.with_mut(|turns| unsafe { *turns = 2 * generation });
    }
}

impl<T> Drop for Slot<T> {
    fn drop(&mut self) {
        // SAFETY: the slot is borrowed exclusively, so a pin that is still counted was forgotten.
        // The value is set in an odd turn.
        unsafe {
            if self.turns.with(|turns| *turns) % 2 == 1 {
                self.value.with_mut(|value| (*value).assume_init_drop());
            }
        }
    }
}

enum Pin<'a> {
    Hazard(&'a AtomicUsize),
    /// In this word of a slot.
    Counted(&'a AtomicU32),
}

impl Drop for Pin<'_> {
    #[inline]
    fn drop(&mut self) {
        match self {
            Self::Hazard(hazard) => hazard::clear(hazard),
            // Release: pairs with `has_counted_pins`.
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
