//! The two homes of a set: inline, and in the caller's memory.

use core::{alloc::Layout, fmt, mem::MaybeUninit, ops::Deref, ptr};

use arrayvec::ArrayVec;

use super::{Event, InsertError, Slot, SortedEvents, edit};
use crate::{MemoryError, memory};

/// The most slots that a set can have.
pub const MAX_CAPACITY: usize = 1 << 16;

/// A set of up to `N` events, internal ones included. [`SortedEvents`] has the reading methods.
///
/// `N` is from 1 to [`MAX_CAPACITY`]:
///
/// ```compile_fail
/// static NO_ROOM: sigring_core::event::EventSet<0> = sigring_core::event::EventSet::new();
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EventSet<const N: usize> {
    slots: ArrayVec<Slot, N>,
}

static_assertions::assert_impl_all!(EventSet<8>: Send, Sync);

impl<const N: usize> EventSet<N> {
    /// An empty set.
    ///
    /// **Handler-safe.**
    pub const fn new() -> Self {
        const { assert!(N >= 1 && N <= MAX_CAPACITY, "an event set has 1 to 65,536 slots") };
        Self { slots: ArrayVec::new_const() }
    }

    /// How many slots there are, for requested and internal events together.
    ///
    /// **Handler-safe.**
    pub const fn capacity(&self) -> usize {
        N
    }

    /// Adds an event, unless it is there already. For many, [`Self::insert_slice`] is faster.
    ///
    /// **Not for handlers.** A set is not readable while it changes.
    ///
    /// # Errors
    ///
    /// [`InsertError::Full`], which leaves the set as it was.
    pub fn insert(&mut self, event: Event) -> Result<(), InsertError> {
        self.insert_slice(&[event])
    }

    /// Adds all of `events`, in any order and with any duplicates, or none of them.
    ///
    /// **Not for handlers.** A set is not readable while it changes.
    ///
    /// # Errors
    ///
    /// [`InsertError::Full`], which leaves the set as it was.
    pub fn insert_slice(&mut self, events: &[Event]) -> Result<(), InsertError> {
        let len = self.slots.len();
        // Each event brings at most one internal base.
        let scratch = (2 * events.len()).min(self.slots.remaining_capacity());
        // SAFETY: that many slots are spare, and zero is a valid slot.
        unsafe {
            self.slots.as_mut_ptr().add(len).write_bytes(0, scratch);
            self.slots.set_len(len + scratch);
        }
        let outcome = edit::insert(&mut self.slots, len, events);
        self.slots.truncate(outcome.unwrap_or(len));
        outcome.map(drop)
    }

    /// Takes out an event, and says whether it had been requested.
    ///
    /// **Not for handlers.** A set is not readable while it changes.
    pub fn remove(&mut self, event: Event) -> bool {
        let requested = self.len();
        let len = edit::remove(&mut self.slots, event);
        self.slots.truncate(len);
        self.len() < requested
    }

    /// Takes out every event.
    ///
    /// **Not for handlers.** A set is not readable while it changes.
    pub fn clear(&mut self) {
        self.slots.clear();
    }
}

impl<const N: usize> Default for EventSet<N> {
    fn default() -> Self {
        Self::new()
    }
}

impl<const N: usize> Deref for EventSet<N> {
    type Target = SortedEvents;

    #[inline]
    fn deref(&self) -> &SortedEvents {
        SortedEvents::new(&self.slots)
    }
}

/// An [`EventSet`] in the caller's memory, with its capacity chosen at run time.
#[repr(C)]
pub struct EventSetView {
    /// How many of `room` are in use; at most all.
    len: usize,
    room: [Slot],
}

impl EventSetView {
    /// The memory that a set of `capacity` slots needs. `capacity` is from 1 to [`MAX_CAPACITY`].
    ///
    /// **Handler-safe.**
    ///
    /// # Errors
    ///
    /// [`MemoryError::BadCapacity`] if it does not come in this size.
    pub fn layout(capacity: usize) -> Result<Layout, MemoryError> {
        Layout::array::<Slot>(capacity)
            .and_then(|room| Layout::new::<usize>().extend(room))
            .ok()
            .filter(|_| (1..=MAX_CAPACITY).contains(&capacity))
            .map(|(layout, _)| layout.pad_to_align())
            .ok_or(MemoryError::BadCapacity)
    }

    /// Sets up an empty set in `memory`.
    ///
    /// **Not for handlers.** It writes all of the memory.
    ///
    /// # Errors
    ///
    /// As for [`layout`](Self::layout), and if `memory` is too short or misaligned for that layout.
    pub fn init(memory: &mut [MaybeUninit<u8>], capacity: usize) -> Result<&mut Self, MemoryError> {
        let start = memory::zeroed(memory, Self::layout(capacity)?)?;
        let set = ptr::slice_from_raw_parts_mut(start.as_ptr(), capacity) as *mut Self;
        // SAFETY: `layout` is that of this `repr(C)` type with `capacity` slots, and `zeroed`
        // checked and cleared that much of `memory`, which stays borrowed. Zero is a valid length
        // and a valid slot.
        Ok(unsafe { &mut *set })
    }

    /// How many slots there are, for requested and internal events together.
    ///
    /// **Handler-safe.**
    #[inline]
    pub fn capacity(&self) -> usize {
        self.room.len()
    }

    /// Adds an event, unless it is there already. For many, [`Self::insert_slice`] is faster.
    ///
    /// **Not for handlers.** A set is not readable while it changes.
    ///
    /// # Errors
    ///
    /// [`InsertError::Full`], which leaves the set as it was.
    pub fn insert(&mut self, event: Event) -> Result<(), InsertError> {
        self.insert_slice(&[event])
    }

    /// Adds all of `events`, in any order and with any duplicates, or none of them.
    ///
    /// **Not for handlers.** A set is not readable while it changes.
    ///
    /// # Errors
    ///
    /// [`InsertError::Full`], which leaves the set as it was.
    pub fn insert_slice(&mut self, events: &[Event]) -> Result<(), InsertError> {
        self.len = edit::insert(&mut self.room, self.len, events)?;
        Ok(())
    }

    /// Takes out an event, and says whether it had been requested.
    ///
    /// **Not for handlers.** A set is not readable while it changes.
    pub fn remove(&mut self, event: Event) -> bool {
        let requested = self.len();
        self.len = edit::remove(&mut self.room[..self.len], event);
        self.len() < requested
    }

    /// Takes out every event.
    ///
    /// **Not for handlers.** A set is not readable while it changes.
    pub fn clear(&mut self) {
        self.len = 0;
    }
}

impl Deref for EventSetView {
    type Target = SortedEvents;

    #[inline]
    fn deref(&self) -> &SortedEvents {
        SortedEvents::new(self.room.get(..self.len).unwrap_or_default())
    }
}

impl fmt::Debug for EventSetView {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.slots().fmt(f)
    }
}
