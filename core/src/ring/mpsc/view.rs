//! A borrowed typed ring, and its ends.

use core::{
    alloc::Layout,
    fmt,
    marker::PhantomData,
    mem::{self, ManuallyDrop, MaybeUninit},
    ptr::NonNull,
};

use super::{PushError, untyped};
use crate::{ClaimError, MemoryError, prefault::touch_value, sync::order_for_a_successor};

/// Makes its holder invariant in `T`, and able to cross threads only if a `T` could.
pub(super) struct Items<T>(PhantomData<*mut T>);

// SAFETY: items move from one thread to another, and are never shared between them.
unsafe impl<T: Send> Send for Items<T> {}
// SAFETY: as for `Send`.
unsafe impl<T: Send> Sync for Items<T> {}

/// A typed ring in an [`MpscRing`](super::MpscRing), or in the caller's memory.
pub struct MpscRingView<'a, T> {
    /// Each of its calls is given the size of a `T`, and each of its items is one.
    pub(super) ring: untyped::Ring<'a>,
    pub(super) items: PhantomData<Items<T>>,
}

impl<'a, T> MpscRingView<'a, T> {
    /// The memory for `lanes` writers at once, from 1 to 65,536, with room for at least
    /// `lane_capacity` items in each lane. **Handler-safe.**
    ///
    /// # Errors
    ///
    /// [`MemoryError::BadCapacity`] if either is zero, or a lane would be longer than 1 GiB.
    pub fn layout(lanes: usize, lane_capacity: usize) -> Result<Layout, MemoryError> {
        untyped::Ring::layout(size_of::<T>(), lanes, lane_capacity)
    }

    /// Sets up an empty ring in `memory`. Items that are never popped are not dropped.
    ///
    /// **Not for handlers:** it clears the whole ring.
    ///
    /// # Errors
    ///
    /// As for [`layout`](Self::layout), and if `memory` is too short or misaligned for that layout.
    #[cfg(not(loom))]
    pub fn init(
        memory: &'a mut [MaybeUninit<u8>],
        lanes: usize,
        lane_capacity: usize,
    ) -> Result<Self, MemoryError> {
        let ring = untyped::Ring::init(memory, size_of::<T>(), lanes, lane_capacity)?;
        Ok(Self { ring, items: PhantomData })
    }

    /// How many items one lane holds. **Handler-safe.**
    pub fn lane_capacity(&self) -> usize {
        self.ring.lane_capacity(size_of::<T>())
    }

    /// How many items all the lanes hold. **Handler-safe.**
    pub fn capacity(&self) -> usize {
        self.lane_capacity().saturating_mul(self.ring.records.geometry().lanes)
    }

    /// How many items were refused, or `u64::MAX` once that has overflowed the target's atomics.
    /// **Handler-safe.**
    pub fn dropped(&self) -> u64 {
        self.ring.dropped()
    }

    /// Takes its page faults now, and changes nothing. See [`prefault`](crate::prefault).
    ///
    /// **Not for handlers:** it visits every page.
    pub fn prefault(&self) {
        self.ring.records.prefault();
        // SAFETY: it is an atomic.
        unsafe { touch_value(self.ring.counter) }
    }

    /// Adds an item to the first free lane that has room. **Handler-safe.** It makes one pass over
    /// the lanes.
    ///
    /// # Errors
    ///
    /// [`PushError::Full`] if no free lane has room, and [`PushError::Busy`] if other writers hold
    /// them all. Both hold the item, which is counted as dropped.
    #[inline]
    pub fn push(&self, item: T) -> Result<(), PushError<T>> {
        // SAFETY: it is a `T`.
        move_in(item, |item| unsafe { self.ring.push(item, size_of::<T>()) })
    }

    /// Claims the emptiest free lane until the result is dropped. Handlers on the same thread need
    /// another one. **Handler-safe.** It makes at most two passes over the lanes.
    ///
    /// # Errors
    ///
    /// [`ClaimError`] while other writers hold every lane.
    pub fn producer(&self) -> Result<Producer<'a, T>, ClaimError> {
        Ok(Producer { end: self.ring.producer()?, items: PhantomData })
    }

    /// Claims the consumer's end, until the result is dropped. **Handler-safe.**
    ///
    /// # Errors
    ///
    /// [`ClaimError`] while the ring has another consumer.
    pub fn consumer(&self) -> Result<Consumer<'a, T>, ClaimError> {
        // SAFETY: it claims no proof.
        unsafe { self.ring.consumer(false) }.map(|end| self.typed(end))
    }

    /// Claims the consumer's end even if it has an owner. What that one had not popped is still
    /// there. **Handler-safe.**
    ///
    /// # Errors
    ///
    /// [`ClaimError`] if the end changes hands during this call.
    ///
    /// # Safety
    ///
    /// The caller has proof that whoever holds this end, or claims it during this call, will neither
    /// use nor drop it again: its thread was joined, say. A time-out is no proof.
    pub unsafe fn take_over_consumer(&self) -> Result<Consumer<'a, T>, ClaimError> {
        // SAFETY: the caller has the proof.
        unsafe { self.ring.consumer(true) }.map(|end| self.typed(end))
    }

    fn typed(&self, end: untyped::Consumer<'a>) -> Consumer<'a, T> {
        Consumer { end, capacity: self.capacity(), items: PhantomData }
    }
}

/// Lends `item` to `push`, which takes it over by copying its bytes, or else refuses it.
#[inline(always)]
fn move_in<T>(
    item: T,
    push: impl FnOnce(NonNull<u8>) -> Result<(), PushError<()>>,
) -> Result<(), PushError<T>> {
    let item = ManuallyDrop::new(item);
    push(NonNull::from(&item).cast()).map_err(|error| match error {
        PushError::Full(()) => PushError::Full(ManuallyDrop::into_inner(item)),
        PushError::Busy(()) => PushError::Busy(ManuallyDrop::into_inner(item)),
    })
}

/// A lane that one writer keeps until it drops this, which is **handler-safe**.
///
/// It cannot be made to take shorter-lived items:
///
/// ```compile_fail
/// use sigring_core::ring::mpsc::Producer;
/// fn shorten<'a>(producer: Producer<'a, &'static str>) -> Producer<'a, &'a str> {
///     producer
/// }
/// ```
pub struct Producer<'a, T> {
    end: untyped::Producer<'a>,
    items: PhantomData<Items<T>>,
}

impl<T> Producer<'_, T> {
    /// Adds an item to its lane, with no locked instruction. **Handler-safe.**
    ///
    /// # Errors
    ///
    /// [`PushError::Full`] holds the item, which is counted as dropped.
    #[inline]
    pub fn push(&mut self, item: T) -> Result<(), PushError<T>> {
        // SAFETY: it is a `T`.
        move_in(item, |item| unsafe { self.end.push(item, size_of::<T>()) })
    }
}

/// The popping end. It never waits for a writer, and crosses threads only if the items could:
///
/// ```compile_fail,E0277
/// let ring = sigring_core::ring::mpsc::MpscRing::<std::rc::Rc<u8>, 1, 64>::new();
/// let consumer = ring.consumer().unwrap();
/// std::thread::scope(|scope| drop(scope.spawn(move || drop(consumer))));
/// ```
pub struct Consumer<'a, T> {
    end: untyped::Consumer<'a>,
    capacity: usize,
    items: PhantomData<Items<T>>,
}

impl<T> Consumer<'_, T> {
    /// Takes the next item.
    ///
    /// **Handler-safe.** Within a run of one lane's items it looks at no other lane. Between runs it
    /// makes two passes over the lanes, and one more for each that gets an earlier item meanwhile.
    #[inline]
    pub fn pop(&mut self) -> Option<T> {
        let mut item = MaybeUninit::<T>::uninit();
        // SAFETY: there is room for a `T`, and one was moved there if it says so.
        let item = unsafe {
            self.end
                .pop(NonNull::from(&mut item).cast(), size_of::<T>())
                .then(|| item.assume_init())
        };
        if mem::needs_drop::<T>() {
            // Whoever takes over from us must not find an item that we have begun to drop.
            order_for_a_successor();
        }
        item
    }

    /// Pops each item for `visit`, and returns their number. It takes at most one ring's worth,
    /// however fast the writers are. **Handler-safe**, if `visit` is.
    #[inline]
    pub fn drain(&mut self, mut visit: impl FnMut(T)) -> usize {
        (0..self.capacity).map_while(|_| self.pop().map(&mut visit)).count()
    }

    /// How many items can be popped now. Writers can only add to that. **Handler-safe.** It looks at
    /// each lane.
    pub fn len(&self) -> usize {
        self.end.len(size_of::<T>())
    }

    /// Whether [`len`](Self::len) is zero. **Handler-safe.**
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

impl<T> Clone for MpscRingView<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for MpscRingView<'_, T> {}

impl<T> fmt::Debug for MpscRingView<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MpscRing")
            .field("capacity", &self.capacity())
            .field("dropped", &self.dropped())
            .finish_non_exhaustive()
    }
}

impl<T> fmt::Debug for Producer<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Producer").finish_non_exhaustive()
    }
}

impl<T> fmt::Debug for Consumer<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Consumer").field("len", &self.len()).finish_non_exhaustive()
    }
}
