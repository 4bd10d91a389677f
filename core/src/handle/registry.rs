//! Slots under handles. One less than a handle is a slot's number, in as few bits as the capacity
//! needs, with the slot's generation in all the bits above.

use core::{alloc::Layout, fmt, mem::MaybeUninit, ops::Deref, ptr};

use super::{
    Handle, InsertError, PinError, Pinned,
    hazard::HazardSlots,
    set::{Kind, Root, SlotSet},
    slot::{self, Slot},
};
use crate::{
    MemoryError,
    sync::{AtomicU32, Losses, Ordering, Storage, array_of, const_fn},
};

struct Header {
    /// The slots from here on were never used, so taking one orders nothing. Callers that race for
    /// the last one each add one more.
    used: AtomicU32,
    free: Root,
    removed: Root,
    refused: Losses,
    hazards: HazardSlots,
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
            let (used, free, removed) = (AtomicU32::new(0), Root::new(), Root::new());
            let (refused, hazards) = (Losses::new(), HazardSlots::new());
            let header = Header { used, free, removed, refused, hazards };
            Self(Storage { header, slots: array_of![Slot::new(); N] })
        }
    }

    /// For tests: a registry whose slots each hold `left` objects, at least one, before they retire.
    #[doc(hidden)]
    pub fn with_generations_left(left: u32) -> Self {
        let mut registry = Self::new();
        let generation = registry.last_generation() - u64::from(left.saturating_sub(1));
        registry.0.slots.iter_mut().for_each(|slot| slot.start_at(generation));
        registry
    }

    /// For tests: a registry that counts every pin in its slot.
    #[doc(hidden)]
    pub fn without_hazard_slots() -> Self {
        let mut registry = Self::new();
        registry.0.header.hazards.use_up();
        registry
    }

    /// For tests: makes it as if up to `pins` pins on the slot of `handle` had been forgotten.
    #[doc(hidden)]
    pub fn forget_pins(&mut self, handle: Handle, pins: usize) {
        if let Some(slot) = self.slot(self.split(handle).0) {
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
    pub const MAX_PINS: usize = slot::MAX_PINS as usize;

    /// The memory that a registry of `capacity` slots needs. **Handler-safe.**
    ///
    /// # Errors
    ///
    /// [`MemoryError::BadCapacity`] if it does not come in this size.
    pub fn layout(capacity: usize) -> Result<Layout, MemoryError> {
        if !comes_in(capacity) {
            return Err(MemoryError::BadCapacity);
        }
        Storage::<Header, [Slot<T>]>::layout(capacity)
    }

    /// Sets up an empty registry at the start of `memory`. The objects that it holds in the end are
    /// dropped only if the view is, in a box or with [`ptr::drop_in_place`].
    ///
    /// **Not for handlers:** it clears the whole registry.
    ///
    /// # Errors
    ///
    /// As for [`layout`](Self::layout), and if `memory` is too short or misaligned for that layout.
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

    /// Keeps `value` under a new handle, or hands it back if no slot is free. With few slots left,
    /// it also gives up once other inserts have got in its way 32 times. **Handler-safe.**
    ///
    /// # Errors
    ///
    /// The [`InsertError`] holds `value`, and the refusal is counted as dropped.
    #[inline]
    pub fn insert(&self, value: T) -> Result<Handle, InsertError<T>> {
        let number = self.free().take().or_else(|| self.take_unused());
        let Some((number, slot)) = number.and_then(|number| Some((number, self.slot(number)?)))
        else {
            self.0.header.refused.add(1);
            return Err(InsertError(value));
        };
        // SAFETY: a slot is ours and free if we took it from the free set, or as an unused one.
        let generation = unsafe { slot.fill(value) };
        Ok(Handle::after(generation << self.number_bits() | u64::from(number)))
    }

    /// The object under `handle`. Contention never makes this fail. **Handler-safe.**
    ///
    /// # Errors
    ///
    /// [`PinError::NotFound`] if the object is gone or never was, and [`PinError::TooManyPins`] at
    /// its limit of pins.
    #[inline]
    pub fn pin(&self, handle: Handle) -> Result<Pinned<'_, T>, PinError> {
        let (number, generation) = self.split(handle);
        let slot = self.slot(number).ok_or(PinError::NotFound)?;
        slot.pin(generation, self.0.header.hazards.protect(number as usize))
    }

    /// Hides the object under `handle` from later pins, and says whether this call did so. The
    /// object keeps its slot until it is [collected](Self::collect). **Handler-safe.**
    #[inline]
    pub fn remove(&self, handle: Handle) -> bool {
        let (number, generation) = self.split(handle);
        let Some(slot) = self.slot(number) else { return false };
        let is_removed = slot.remove(generation, self.0.header.hazards.protect(number as usize));
        if is_removed {
            self.removed().put(number);
        }
        is_removed
    }

    /// Drops the removed objects that have no pins, and returns how many. It visits only removed
    /// objects. A call that is under way in a slot counts as a pin. **Not for handlers.** It runs
    /// `Drop`.
    pub fn collect(&self) -> usize {
        let mut collected = 0;
        self.removed().take_each(|number| {
            let slot = &self.0.slots[number as usize];
            if slot.has_counted_pins() || self.0.header.hazards.protects(number as usize) {
                return self.removed().put(number);
            }
            // After its last generation a slot is in no set, so that no handle comes round again.
            let free = |generation| {
                if generation < self.last_generation() {
                    self.free().put(number);
                }
            };
            // SAFETY: we took it from the removed set, and then saw no pin of either kind.
            unsafe { slot.empty(free) };
            collected += 1;
        });
        collected
    }

    #[inline(always)]
    fn take_unused(&self) -> Option<u32> {
        let (used, capacity) = (&self.0.header.used, self.capacity() as u32);
        (used.load(Ordering::Relaxed) < capacity)
            .then(|| used.fetch_add(1, Ordering::Relaxed))
            .filter(|&number| number < capacity)
    }

    #[inline(always)]
    fn free(&self) -> SlotSet<'_, T> {
        SlotSet { kind: Kind::Free, root: &self.0.header.free, slots: &self.0.slots }
    }

    #[inline(always)]
    fn removed(&self) -> SlotSet<'_, T> {
        SlotSet { kind: Kind::Removed, root: &self.0.header.removed, slots: &self.0.slots }
    }

    #[inline(always)]
    fn slot(&self, number: u32) -> Option<&Slot<T>> {
        self.0.slots.get(number as usize)
    }

    /// From 1 to 31.
    #[inline(always)]
    fn number_bits(&self) -> u32 {
        (self.capacity().wrapping_sub(1) | 1).ilog2() + 1
    }

    /// The next one's handles would not all fit.
    #[inline(always)]
    fn last_generation(&self) -> u64 {
        (u64::MAX >> self.number_bits()) - 1
    }

    /// A handle's slot number and generation.
    #[inline(always)]
    fn split(&self, handle: Handle) -> (u32, u64) {
        let (both, bits) = (handle.get() - 1, self.number_bits());
        (both as u32 & !(u32::MAX << bits), both >> bits)
    }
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
