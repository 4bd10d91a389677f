//! The end that owns `tail`, and only reads `head`.

use core::fmt;

use super::{PushError, SpscRingView, shared::Shared};
use crate::sync::Ordering;

/// The pushing end of a ring.
///
/// It crosses threads only if the items could, and cannot be made to take shorter-lived items:
///
/// ```compile_fail,E0277
/// let ring = sigring_core::ring::spsc::SpscRing::<std::rc::Rc<u8>, 1>::new();
/// let producer = ring.producer().unwrap();
/// std::thread::scope(|scope| drop(scope.spawn(move || drop(producer))));
/// ```
/// ```compile_fail
/// use sigring_core::ring::spsc::Producer;
/// fn shorten<'a>(producer: Producer<'a, &'static str>) -> Producer<'a, &'a str> {
///     producer
/// }
/// ```
pub struct Producer<'a, T> {
    ring: &'a SpscRingView<T>,
    /// A copy of `tail`, never stale.
    tail: u32,
    /// The position at which the ring was full when `head` was last read. It may lag behind.
    limit: u32,
}

impl<'a, T> Producer<'a, T> {
    /// # Safety
    /// The caller has taken the producer's claim, and hands it over.
    #[inline]
    pub(super) unsafe fn new(ring: &'a SpscRingView<T>) -> Self {
        // Relaxed: the claim has shown us what the last producer did.
        let tail = ring.0.header.tail.load(Ordering::Relaxed);
        Self { ring, tail, limit: tail }
    }

    /// How many items fit now. The consumer can only add to that. **Handler-safe.**
    #[inline]
    pub fn room(&mut self) -> usize {
        let (shared, tail) = (&self.ring.0, self.tail);
        // Acquire: pairs with `Consumer::advance`, so that the items before `head` were taken out.
        self.limit = shared.header.head.load(Ordering::Acquire).wrapping_add(shared.lap());
        self.limit.wrapping_sub(tail) as usize
    }

    /// Adds an item, or hands it back as [`PushError::Full`] and counts it as dropped.
    /// **Handler-safe.**
    ///
    /// # Errors
    ///
    /// [`PushError::Full`], with the item.
    // Not `#[inline]`: inlining this early makes the compiler copy a large item through the stack.
    pub fn push(&mut self, item: T) -> Result<(), PushError<T>> {
        // Fields are read up front, since the compiler would read them again after an acquire.
        let (shared, tail) = (&self.ring.0, self.tail);
        if tail == self.limit && self.room() == 0 {
            shared.header.producer.full.add_alone(1);
            return Err(PushError::Full(item));
        }
        // SAFETY: the slots from `tail` to `limit` are empty and ours.
        unsafe { shared.slot(tail).write(item) };
        self.advance(shared, tail.wrapping_add(1));
        Ok(())
    }

    /// Adds as many of `items` as fit, in one step, and returns how many. The rest count as
    /// dropped. **Handler-safe.**
    #[inline]
    pub fn push_slice(&mut self, items: &[T]) -> usize
    where
        T: Copy,
    {
        let mut len = items.len();
        if self.known_room() < len && self.room() < len {
            len = self.known_room();
            self.ring.0.header.producer.full.add_alone(items.len() - len);
            // Storing an unchanged `tail` would take its cache line from the consumer.
            if len == 0 {
                return 0;
            }
        }
        let (first, second) = self.next_slots(len);
        // SAFETY: the slots from `tail` to `limit` are empty and ours, and `items` has `len` or more.
        unsafe {
            if second.is_empty() {
                items.as_ptr().copy_to_nonoverlapping(first.cast(), len);
            } else {
                items.as_ptr().copy_to_nonoverlapping(first.cast(), first.len());
                items.as_ptr().add(first.len()).copy_to_nonoverlapping(second.cast(), second.len());
            }
        }
        self.advance(&self.ring.0, self.tail.wrapping_add(len as u32));
        len
    }

    /// Adds all of `items` in one step, or none: for a message of several items, such as bytes.
    /// **Handler-safe.**
    ///
    /// # Errors
    ///
    /// [`PushError::Full`] unless all fit. They all count as dropped.
    #[inline]
    pub fn push_all(&mut self, items: &[T]) -> Result<(), PushError<()>>
    where
        T: Copy,
    {
        if self.room_up_to(items.len()) < items.len() {
            self.ring.0.header.producer.full.add_alone(items.len());
            return Err(PushError::Full(()));
        }
        self.push_slice(items);
        Ok(())
    }

    /// Like [`room`](Self::room), and leaves the consumer's cache line alone if it can.
    #[inline(always)]
    pub(super) fn room_up_to(&mut self, max_len: usize) -> usize {
        if self.known_room() < max_len { self.room().min(max_len) } else { max_len }
    }

    #[inline(always)]
    pub(super) fn next_slots(&self, len: usize) -> (*mut [T], *mut [T]) {
        self.ring.0.runs(self.tail, len)
    }

    /// # Safety
    /// The next `len` slots are within the room, and have been set.
    #[inline(always)]
    pub(super) unsafe fn hand_over(&mut self, len: usize) {
        // Storing an unchanged `tail` would take its cache line from the consumer.
        if len != 0 {
            self.advance(&self.ring.0, self.tail.wrapping_add(len as u32));
        }
    }

    #[inline(always)]
    fn known_room(&self) -> usize {
        self.limit.wrapping_sub(self.tail) as usize
    }

    #[inline(always)]
    fn advance(&mut self, shared: &Shared<T>, tail: u32) {
        self.tail = tail;
        // Release: pairs with `Consumer::len`, which then sees the items.
        shared.header.tail.store(tail, Ordering::Release);
    }
}

impl<T> Drop for Producer<'_, T> {
    #[inline]
    fn drop(&mut self) {
        self.ring.0.header.producer.claim.give_back();
    }
}

impl<T> fmt::Debug for Producer<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Producer").field(&self.ring).finish()
    }
}
