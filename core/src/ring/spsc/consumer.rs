//! The end that owns `head`, and only reads `tail`.

use core::{fmt, mem};

use super::{SpscRingView, shared::Shared};
use crate::sync::{Ordering, order_for_a_successor};

/// The popping end of a ring. It crosses threads only if the items could:
///
/// ```compile_fail,E0277
/// let ring = sigring_core::ring::spsc::SpscRing::<std::rc::Rc<u8>, 1>::new();
/// let consumer = ring.consumer().unwrap();
/// std::thread::scope(|scope| drop(scope.spawn(move || drop(consumer))));
/// ```
pub struct Consumer<'a, T> {
    ring: &'a SpscRingView<T>,
    /// A copy of `head`, never stale.
    head: u32,
    /// `tail` when it was last read. It may lag behind.
    limit: u32,
}

impl<'a, T> Consumer<'a, T> {
    /// # Safety
    /// The caller has taken the consumer's claim, and hands it over.
    #[inline]
    pub(super) unsafe fn new(ring: &'a SpscRingView<T>) -> Self {
        // Relaxed: the claim has shown us what the last consumer did.
        let head = ring.0.header.head.load(Ordering::Relaxed);
        Self { ring, head, limit: head }
    }

    /// How many items can be popped now. The producer can only add to that. **Handler-safe.**
    #[inline]
    pub fn len(&self) -> usize {
        self.tail().wrapping_sub(self.head) as usize
    }

    /// Whether [`len`](Self::len) is zero. **Handler-safe.**
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The oldest item, which stays in the ring. **Handler-safe.**
    #[inline]
    pub fn peek(&mut self) -> Option<&T> {
        // SAFETY: the slots from `head` to `limit` hold items and are ours.
        (self.len_up_to(1) != 0).then(|| unsafe { &*self.ring.0.slot(self.head) })
    }

    /// Takes the oldest item. **Handler-safe.**
    #[inline]
    pub fn pop(&mut self) -> Option<T> {
        // Fields are read up front, since the compiler would read them again after an acquire.
        let (shared, head) = (&self.ring.0, self.head);
        if head == self.limit && self.refresh() == 0 {
            return None;
        }
        // SAFETY: the slots from `head` to `limit` hold items and are ours.
        let item = unsafe { shared.slot(head).read() };
        self.advance(shared, head.wrapping_add(1));
        if mem::needs_drop::<T>() {
            // Whoever takes over from us must not find an item that we have begun to drop.
            order_for_a_successor();
        }
        Some(item)
    }

    /// Moves the oldest items to the start of `buffer`, in one step, and returns how many.
    /// **Handler-safe.**
    #[inline]
    pub fn pop_slice(&mut self, buffer: &mut [T]) -> usize
    where
        T: Copy,
    {
        let mut len = buffer.len();
        if self.known_len() < len {
            len = len.min(self.refresh());
            // Storing an unchanged `head` would take its cache line from the producer.
            if len == 0 {
                return 0;
            }
        }
        let (first, second) = self.next_items(len);
        let buffer = buffer.as_mut_ptr();
        // SAFETY: the slots from `head` to `limit` hold items and are ours, and `buffer` has room
        // for `len`.
        unsafe {
            if second.is_empty() {
                buffer.copy_from_nonoverlapping(first.cast(), len);
            } else {
                buffer.copy_from_nonoverlapping(first.cast(), first.len());
                buffer.add(first.len()).copy_from_nonoverlapping(second.cast(), second.len());
            }
        }
        self.advance(&self.ring.0, self.head.wrapping_add(len as u32));
        len
    }

    /// Drops the items that are there now, and returns how many. If one's `Drop` panics, the later
    /// ones stay in the ring. **Not for handlers.** It runs `Drop`.
    pub fn clear(&mut self) -> usize {
        let len = self.refresh();
        self.discard(len);
        len
    }

    /// Like [`len`](Self::len), and leaves the producer's cache line alone if it can.
    #[inline(always)]
    pub(super) fn len_up_to(&mut self, max_len: usize) -> usize {
        if self.known_len() < max_len { self.refresh().min(max_len) } else { max_len }
    }

    #[inline(always)]
    pub(super) fn next_items(&self, len: usize) -> (*mut [T], *mut [T]) {
        self.ring.0.runs(self.head, len)
    }

    /// Drops the next `len` items, which the caller has seen to be there.
    #[inline(always)]
    pub(super) fn discard(&mut self, len: usize) {
        if mem::needs_drop::<T>() {
            (0..len).for_each(|_| drop(self.pop()));
        } else if len != 0 {
            self.advance(&self.ring.0, self.head.wrapping_add(len as u32));
        }
    }

    #[inline(always)]
    fn known_len(&self) -> usize {
        self.limit.wrapping_sub(self.head) as usize
    }

    #[inline(always)]
    fn tail(&self) -> u32 {
        // Acquire: pairs with `Producer::advance`, to see the items before `tail`.
        self.ring.0.header.tail.load(Ordering::Acquire)
    }

    /// Like [`len`](Self::len), and remembers the answer.
    #[inline(always)]
    fn refresh(&mut self) -> usize {
        let head = self.head;
        self.limit = self.tail();
        self.limit.wrapping_sub(head) as usize
    }

    #[inline(always)]
    fn advance(&mut self, shared: &Shared<T>, head: u32) {
        self.head = head;
        // Release: pairs with `Producer::room`, so that a slot is read before it is written again.
        shared.header.head.store(head, Ordering::Release);
    }
}

impl<T> Drop for Consumer<'_, T> {
    #[inline]
    fn drop(&mut self) {
        self.ring.0.header.consumer.give_back();
    }
}

impl<T> fmt::Debug for Consumer<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Consumer").field(&self.ring).finish()
    }
}
