//! Slots under handles. A handle is a generation in its high half, and a slot's number plus one in
//! its low half.

use core::{alloc::Layout, fmt, mem::MaybeUninit, ops::Deref, ptr};

use super::{
    Handle, InsertError, PinError, Pinned,
    notes::Notes,
    slot::{self, Slot},
};
use crate::{
    MemoryError,
    sync::{AtomicUsize, Losses, Ordering, Storage, array_of, const_fn},
};

struct Header {
    /// Where an insert starts to look, from 0 to the capacity. Only a hint, so it is relaxed.
    next: AtomicUsize,
    refused: Losses,
    notes: Notes,
}

/// A registry with `N` slots, from 1 to 2³¹. Its methods are those of [`RegistryView`].
///
/// Threads share it only if they could share and send its objects:
///
/// ```compile_fail,E0277
/// use sigring_core::handle::Registry;
/// static SHARED: Registry<core::cell::Cell<u8>, 1> = Registry::new();
/// ```
/// ```compile_fail,E0277
/// use sigring_core::handle::Registry;
/// static SENT: Registry<std::sync::MutexGuard<'static, u8>, 1> = Registry::new();
/// ```
///
/// It cannot be made to keep a borrow for too long:
///
/// ```compile_fail,E0597
/// use sigring_core::handle::Registry;
/// static NAMES: Registry<&'static str, 1> = Registry::new();
/// let name = String::from("short-lived");
/// NAMES.insert(&name).unwrap();
/// ```
/// ```compile_fail,E0080
/// use sigring_core::handle::Registry;
/// static NO_ROOM: Registry<u8, 0> = Registry::new();
/// ```
pub struct Registry<T, const N: usize>(Storage<Header, [Slot<T>; N]>);

/// A registry of any capacity.
#[repr(transparent)]
pub struct RegistryView<T>(Storage<Header, [Slot<T>]>);

const fn comes_in(capacity: usize) -> bool {
    capacity >= 1 && capacity <= 1 << 31
}

impl<T, const N: usize> Registry<T, N> {
    const_fn! {
        /// An empty registry. **Handler-safe.**
        pub fn new() -> Self {
            const { assert!(comes_in(N), "the capacity must be 1 to 2^31") };
            let (next, refused) = (AtomicUsize::new(0), Losses::new());
            let header = Header { next, refused, notes: Notes::new() };
            Self(Storage { header, slots: array_of![Slot::new(); N] })
        }
    }

    /// For tests: a registry whose slots each hold `left` objects, at least one, before they retire.
    #[doc(hidden)]
    pub fn with_generations_left(left: u32) -> Self {
        let mut registry = Self::new();
        let generation = slot::LAST_GENERATION.saturating_sub(left.saturating_sub(1));
        registry.0.slots.iter_mut().for_each(|slot| slot.skip_to(generation));
        registry
    }

    /// For tests: a registry that counts every pin in its slot.
    #[doc(hidden)]
    pub fn without_notes() -> Self {
        let mut registry = Self::new();
        registry.0.header.notes.use_up();
        registry
    }

    /// For tests: makes it as if up to `pins` pins on the slot of `handle` had been forgotten.
    #[doc(hidden)]
    pub fn forget_pins(&mut self, handle: Handle, pins: usize) {
        if let Some((slot, _)) = self.slot(handle) {
            slot.forget_pins(pins);
        }
    }
}

impl<T, const N: usize> Default for Registry<T, N> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T, const N: usize> Deref for Registry<T, N> {
    type Target = RegistryView<T>;

    #[inline]
    fn deref(&self) -> &RegistryView<T> {
        let storage: &Storage<Header, [Slot<T>]> = &self.0;
        // SAFETY: the view is a transparent wrapper of this type.
        unsafe { &*(ptr::from_ref(storage) as *const RegistryView<T>) }
    }
}

impl<T> RegistryView<T> {
    /// How many pins one object is sure to take at a time.
    pub const MAX_PINS: usize = slot::MAX_PINS;

    /// The memory that a registry of `capacity` slots needs. **Handler-safe.**
    pub fn layout(capacity: usize) -> Result<Layout, MemoryError> {
        if !comes_in(capacity) {
            return Err(MemoryError::BadCapacity);
        }
        Storage::<Header, [Slot<T>]>::layout(capacity)
    }

    /// Sets up an empty registry at the start of `memory`. The objects that it holds in the end are
    /// dropped only if the view is, in a box or with [`ptr::drop_in_place`]. **Handler-safe.**
    pub fn init(memory: &mut [MaybeUninit<u8>], capacity: usize) -> Result<&mut Self, MemoryError> {
        Self::layout(capacity)?;
        let storage = Storage::<Header, [Slot<T>]>::zeroed(memory, capacity)?;
        // SAFETY: all zero is an empty registry, and the result keeps `memory` borrowed.
        Ok(unsafe { &mut *(storage as *mut Self) })
    }

    /// How many slots it has. **Handler-safe.**
    #[inline]
    pub fn capacity(&self) -> usize {
        self.0.slots.len()
    }

    /// How many objects can be found, which others may change either way while it visits each slot.
    /// **Handler-safe.**
    pub fn len(&self) -> usize {
        self.0.slots.iter().filter(|slot| slot.holds_live_object()).count()
    }

    /// Whether [`len`](Self::len) is zero. **Handler-safe.**
    pub fn is_empty(&self) -> bool {
        !self.0.slots.iter().any(Slot::holds_live_object)
    }

    /// How many inserts were refused, or `u64::MAX` once that has overflowed the target's atomics.
    /// **Handler-safe.**
    #[inline]
    pub fn dropped(&self) -> u64 {
        self.0.header.refused.get()
    }

    /// Keeps `value` under a new handle, or hands it back after trying each slot once.
    /// **Handler-safe.**
    #[inline]
    pub fn insert(&self, value: T) -> Result<Handle, InsertError<T>> {
        let Storage { header, slots } = &self.0;
        let next = header.next.load(Ordering::Relaxed);
        let numbered = || slots.iter().enumerate();
        for (number, slot) in numbered().skip(next).chain(numbered().take(next)) {
            if let Some(vacancy) = slot.take() {
                header.next.store(number + 1, Ordering::Relaxed);
                return Ok(Handle::after(u64::from(vacancy.fill(value)) << 32 | number as u64));
            }
        }
        header.refused.add(1);
        Err(InsertError(value))
    }

    /// The object under `handle`. Contention never makes this fail. **Handler-safe.**
    #[inline]
    pub fn pin(&self, handle: Handle) -> Result<Pinned<'_, T>, PinError> {
        let (slot, generation) = self.slot(handle).ok_or(PinError::NotFound)?;
        match self.0.header.notes.write(number(handle)) {
            Some(note) => slot.pin_noted(generation, note),
            None => slot.pin_counted(generation),
        }
    }

    /// Hides the object under `handle` from later pins, and says whether this call did so. The
    /// object keeps its slot until it is [collected](Self::collect). **Handler-safe.**
    #[inline]
    pub fn remove(&self, handle: Handle) -> bool {
        self.slot(handle).is_some_and(|(slot, generation)| slot.remove(generation))
    }

    /// Visits each slot, drops the removed objects that have no pins, and returns how many. A
    /// look-up that is under way in a slot counts as a pin. **Not for handlers.** It runs `Drop`.
    pub fn collect(&self) -> usize {
        let Storage { header, slots } = &self.0;
        let mut collected = 0;
        // Downwards, to leave the hint at the lowest slot that was freed.
        for (number, slot) in slots.iter().enumerate().rev() {
            if slot.collect(|| header.notes.mention(number)) {
                header.next.store(number, Ordering::Relaxed);
                collected += 1;
            }
        }
        collected
    }

    #[inline(always)]
    fn slot(&self, handle: Handle) -> Option<(&Slot<T>, u32)> {
        Some((self.0.slots.get(number(handle))?, ((handle.get() - 1) >> 32) as u32))
    }
}

/// The number of a handle's slot.
#[inline(always)]
fn number(handle: Handle) -> usize {
    (handle.get() - 1) as u32 as usize
}

impl<T, const N: usize> fmt::Debug for Registry<T, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}

impl<T> fmt::Debug for RegistryView<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Registry")
            .field("capacity", &self.capacity())
            .field("dropped", &self.dropped())
            .finish_non_exhaustive()
    }
}
