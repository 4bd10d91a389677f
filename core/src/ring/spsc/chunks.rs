//! Many items at once, where they lie in the ring.

use core::{fmt, marker::PhantomData, mem::MaybeUninit};

use super::{Consumer, Producer};

impl<'r, T> Producer<'r, T> {
    /// Lends up to `max_len` empty slots, set to the default, to fill in place. A chunk that is shorter
    /// than `max_len` counts nothing as dropped. **Handler-safe**, if `default` is.
    #[inline]
    pub fn write_chunk(&mut self, max_len: usize) -> WriteChunk<'_, 'r, T>
    where
        T: Copy + Default,
    {
        let mut chunk = self.write_chunk_uninit(max_len);
        let (first, second) = chunk.as_mut_slices();
        first.fill(MaybeUninit::new(T::default()));
        second.fill(MaybeUninit::new(T::default()));
        WriteChunk { producer: chunk.producer, len: chunk.len, slots: PhantomData }
    }

    /// Like [`write_chunk`](Self::write_chunk), and leaves the slots as they are, for a device or
    /// an iterator to fill. **Handler-safe.**
    #[inline]
    pub fn write_chunk_uninit(&mut self, max_len: usize) -> WriteChunk<'_, 'r, T, MaybeUninit<T>> {
        WriteChunk { len: self.room_up_to(max_len), producer: self, slots: PhantomData }
    }
}

impl<'r, T> Consumer<'r, T> {
    /// Lends up to `max_len` of the oldest items, to read in place. **Handler-safe.**
    #[inline]
    pub fn read_chunk(&mut self, max_len: usize) -> ReadChunk<'_, 'r, T> {
        ReadChunk { len: self.len_up_to(max_len), consumer: self, items: PhantomData }
    }
}

/// Empty slots, which the consumer sees once they are committed. `Slot` is `T` or
/// `MaybeUninit<T>`. What is written and not committed is forgotten, not dropped.
#[must_use = "nothing is pushed until it is committed"]
pub struct WriteChunk<'a, 'r, T, Slot = T> {
    producer: &'a mut Producer<'r, T>,
    /// At most the producer's room.
    len: usize,
    slots: PhantomData<&'a mut Slot>,
}

impl<T, Slot> WriteChunk<'_, '_, T, Slot> {
    /// How many slots it has. **Handler-safe.**
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it has none. **Handler-safe.**
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The slots before the ring's end, and those that go on from its start. **Handler-safe.**
    #[inline]
    pub fn as_mut_slices(&mut self) -> (&mut [Slot], &mut [Slot]) {
        let (first, second) = self.producer.next_slots(self.len);
        // SAFETY: these slots are the producer's, which we borrow. A `Slot` is laid out like a `T`,
        // and is one only if `write_chunk` has set them all.
        unsafe { (&mut *(first as *mut [Slot]), &mut *(second as *mut [Slot])) }
    }
}

impl<T> WriteChunk<'_, '_, T> {
    /// Pushes the first `len` slots, or all if it has fewer, in one step. **Handler-safe.**
    #[inline]
    pub fn commit(self, len: usize) {
        // SAFETY: `write_chunk` has set every slot.
        unsafe { self.producer.hand_over(len.min(self.len)) }
    }
}

impl<T> WriteChunk<'_, '_, T, MaybeUninit<T>> {
    /// Pushes the first `len` slots, or all if it has fewer, in one step. **Handler-safe.**
    ///
    /// # Safety
    /// Those slots have been set.
    #[inline]
    pub unsafe fn commit(self, len: usize) {
        // SAFETY: passed on to the caller.
        unsafe { self.producer.hand_over(len.min(self.len)) }
    }

    /// Takes an item for each slot while `items` lasts, pushes them in one step, and returns how
    /// many. **Handler-safe**, if the iterator is.
    #[inline]
    pub fn commit_from(mut self, items: impl IntoIterator<Item = T>) -> usize {
        let mut items = items.into_iter();
        let mut fill = |slots: &mut [MaybeUninit<T>]| {
            slots.iter_mut().zip(&mut items).fold(0, |len, (slot, item)| {
                slot.write(item);
                len + 1
            })
        };
        let (first, second) = self.as_mut_slices();
        let mut len = fill(first);
        // An iterator may go on after it has ended, which must not leave a gap.
        if len == first.len() {
            len += fill(second);
        }
        // SAFETY: that many were just set, from the first on.
        unsafe { self.commit(len) };
        len
    }
}

/// The oldest items. Those that are not committed stay in the ring.
///
/// It shares them, so threads share it only if they could share the items:
///
/// ```compile_fail,E0277
/// let ring = sigring_core::ring::spsc::SpscRing::<core::cell::Cell<u8>, 1>::new();
/// let mut consumer = ring.consumer().unwrap();
/// let chunk = consumer.read_chunk(1);
/// std::thread::scope(|scope| drop(scope.spawn(|| chunk.as_slices().0[0].set(1))));
/// ```
#[must_use = "nothing is popped until it is committed"]
pub struct ReadChunk<'a, 'r, T> {
    consumer: &'a mut Consumer<'r, T>,
    /// At most the consumer's length.
    len: usize,
    items: PhantomData<&'a mut T>,
}

impl<T> ReadChunk<'_, '_, T> {
    /// How many items it has. **Handler-safe.**
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it has none. **Handler-safe.**
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The items before the ring's end, and those that go on from its start. **Handler-safe.**
    #[inline]
    pub fn as_slices(&self) -> (&[T], &[T]) {
        let (first, second) = self.consumer.next_items(self.len);
        // SAFETY: these slots hold items and are the consumer's, which we borrow.
        unsafe { (&*first, &*second) }
    }

    /// Like [`as_slices`](Self::as_slices), to work on the items in place. **Handler-safe.**
    #[inline]
    pub fn as_mut_slices(&mut self) -> (&mut [T], &mut [T]) {
        let (first, second) = self.consumer.next_items(self.len);
        // SAFETY: as in `as_slices`.
        unsafe { (&mut *first, &mut *second) }
    }

    /// Drops the first `len` items, or all if it has fewer, and frees their slots. That is one step
    /// for items with no `Drop`. **Handler-safe**, if dropping them is.
    #[inline]
    pub fn commit(self, len: usize) {
        self.consumer.discard(len.min(self.len));
    }
}

impl<T, Slot> fmt::Debug for WriteChunk<'_, '_, T, Slot> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WriteChunk").field("len", &self.len).finish_non_exhaustive()
    }
}

impl<T> fmt::Debug for ReadChunk<'_, '_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ReadChunk").field("len", &self.len).finish_non_exhaustive()
    }
}
