//! An [SPSC ring](crate::ring::spsc) on the heap, owned by its two ends, each of which can tell that
//! the other has gone.
//!
//! Nothing waits. Every method of both ends is **handler-safe** and fit for a real-time thread.
//! Making the channel is not, and nor is dropping its last end, which frees it.
//!
//! ```
//! use sigring::channel::{self, PopError};
//!
//! let (mut sender, mut receiver) = channel::spsc(1000)?;
//! std::thread::spawn(move || (0..100).try_for_each(|item| sender.push(item)));
//!
//! let mut sum = 0;
//! loop {
//!     match receiver.pop() {
//!         Ok(item) => sum += item,
//!         Err(PopError::Empty) => std::thread::yield_now(),
//!         Err(PopError::Disconnected) => break,
//!     }
//! }
//! assert_eq!(sum, 4950);
//! # Ok::<(), sigring::MemoryError>(())
//! ```

use std::{
    alloc,
    error::Error,
    fmt,
    mem::MaybeUninit,
    ops::{Deref, DerefMut},
    ptr::NonNull,
    slice,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use sigring_core::{
    MemoryError,
    ring::spsc::{Consumer, Producer, ReadChunk, SpscRingView, WriteChunk},
};

/// A channel that holds `capacity` items, rounded up to a power of two. Its pages are
/// [faulted in](crate::prefault) here.
///
/// **Not for handlers.**
///
/// # Errors
///
/// [`MemoryError::BadCapacity`] if `capacity` is zero or above 2³¹, or there is not that much memory.
pub fn spsc<T: 'static>(capacity: usize) -> Result<(Sender<T>, Receiver<T>), MemoryError> {
    let capacity = capacity.checked_next_power_of_two().filter(|_| capacity != 0);
    let shared = Arc::new(Shared::new(capacity.ok_or(MemoryError::BadCapacity)?)?);
    // SAFETY: each end drops its borrow before its `Link`, and lends it for no longer than itself.
    let ring: &'static SpscRingView<T> = unsafe { shared.ring.as_ref() };
    ring.prefault();
    let (Ok(producer), Ok(consumer)) = (ring.producer(), ring.consumer()) else {
        unreachable!("a new ring's ends are free")
    };
    let sender = Sender { producer: MaybeDangling::new(producer), link: Link(shared.clone()) };
    Ok((sender, Receiver { consumer: MaybeDangling::new(consumer), link: Link(shared) }))
}

struct Shared<T> {
    ring: NonNull<SpscRingView<T>>,
    /// Whether either end has been dropped.
    is_disconnected: AtomicBool,
}

// SAFETY: it owns a ring, which threads may share and send if they could send its items.
unsafe impl<T: Send> Send for Shared<T> {}
// SAFETY: as for `Send`.
unsafe impl<T: Send> Sync for Shared<T> {}

impl<T> Shared<T> {
    fn new(capacity: usize) -> Result<Self, MemoryError> {
        let layout = SpscRingView::<T>::layout(capacity)?;
        // SAFETY: a ring's layout is never empty, and the slice is the whole new allocation.
        let memory = unsafe {
            let start = NonNull::new(alloc::alloc(layout)).ok_or(MemoryError::BadCapacity)?;
            slice::from_raw_parts_mut(start.cast::<MaybeUninit<u8>>().as_ptr(), layout.size())
        };
        let ring = SpscRingView::init(memory, capacity)?.into();
        Ok(Self { ring, is_disconnected: AtomicBool::new(false) })
    }
}

impl<T> Drop for Shared<T> {
    fn drop(&mut self) {
        // SAFETY: both ends are gone. The ring fills its allocation, so a box frees it rightly.
        drop(unsafe { Box::from_raw(self.ring.as_ptr()) });
    }
}

/// Hides an end's reference to the ring from the aliasing rules. A reference inside a function's
/// argument has to stay valid until that function returns, but `drop(sender)` may free the ring, or let
/// the other thread do so. The rules do not look inside a `MaybeUninit`.
struct MaybeDangling<End>(MaybeUninit<End>);

impl<End> MaybeDangling<End> {
    fn new(end: End) -> Self {
        Self(MaybeUninit::new(end))
    }
}

impl<End> Deref for MaybeDangling<End> {
    type Target = End;

    #[inline]
    fn deref(&self) -> &End {
        // SAFETY: it is set from `new` until `drop`.
        unsafe { self.0.assume_init_ref() }
    }
}

impl<End> DerefMut for MaybeDangling<End> {
    #[inline]
    fn deref_mut(&mut self) -> &mut End {
        // SAFETY: as in `deref`.
        unsafe { self.0.assume_init_mut() }
    }
}

impl<End> Drop for MaybeDangling<End> {
    fn drop(&mut self) {
        // SAFETY: it is set, and never used again.
        unsafe { self.0.assume_init_drop() }
    }
}

/// An end's share of the memory.
struct Link<T>(Arc<Shared<T>>);

impl<T> Link<T> {
    #[inline]
    fn is_disconnected(&self) -> bool {
        // Acquire: pairs with the store in `drop`, to see every item of a sender that has gone.
        self.0.is_disconnected.load(Ordering::Acquire)
    }

    fn ring(&self) -> &SpscRingView<T> {
        // SAFETY: it lives as long as `Shared` does.
        unsafe { self.0.ring.as_ref() }
    }
}

impl<T> Drop for Link<T> {
    fn drop(&mut self) {
        // Release: pairs with `is_disconnected`.
        self.0.is_disconnected.store(true, Ordering::Release);
    }
}

/// The pushing end. It crosses threads only if the items could:
///
/// ```compile_fail,E0277
/// let (sender, _receiver) = sigring::channel::spsc::<std::rc::Rc<u8>>(1).unwrap();
/// std::thread::spawn(move || drop(sender));
/// ```
pub struct Sender<T: 'static> {
    /// Dropped before `link`, which keeps its ring alive.
    producer: MaybeDangling<Producer<'static, T>>,
    link: Link<T>,
}

impl<T> Sender<T> {
    /// Adds an item.
    ///
    /// # Errors
    ///
    /// [`PushError::Full`], which counts as [dropped](Self::dropped), or
    /// [`PushError::Disconnected`]. Both hold the item.
    #[inline]
    pub fn push(&mut self, item: T) -> Result<(), PushError<T>> {
        if self.is_disconnected() {
            return Err(PushError::Disconnected(item));
        }
        self.producer.push(item).map_err(|error| PushError::Full(error.into_inner()))
    }

    /// Adds all of `items` in one step, or none.
    ///
    /// # Errors
    ///
    /// [`PushError::Full`] unless all fit, which counts them as dropped, or
    /// [`PushError::Disconnected`].
    #[inline]
    pub fn push_all(&mut self, items: &[T]) -> Result<(), PushError<()>>
    where
        T: Copy,
    {
        if self.is_disconnected() {
            return Err(PushError::Disconnected(()));
        }
        self.producer.push_all(items).map_err(|_| PushError::Full(()))
    }

    /// Lends up to `max_len` slots to fill in place, as [`Producer::write_chunk`] does, and none once
    /// the receiver has gone.
    #[inline]
    pub fn write_chunk(&mut self, max_len: usize) -> WriteChunk<'_, 'static, T>
    where
        T: Copy + Default,
    {
        let max_len = if self.is_disconnected() { 0 } else { max_len };
        self.producer.write_chunk(max_len)
    }

    /// How many items fit now. The receiver can only add to that.
    #[inline]
    pub fn room(&mut self) -> usize {
        self.producer.room()
    }

    /// Whether the receiver has been dropped. It changes only to true.
    #[inline]
    pub fn is_disconnected(&self) -> bool {
        self.link.is_disconnected()
    }

    /// How many items the channel holds.
    pub fn capacity(&self) -> usize {
        self.link.ring().capacity()
    }

    /// How many items found the channel full, each time that they were offered.
    pub fn dropped(&self) -> u64 {
        self.link.ring().dropped()
    }
}

/// The popping end. Items that it leaves are dropped with the last end.
pub struct Receiver<T: 'static> {
    /// Dropped before `link`, which keeps its ring alive.
    consumer: MaybeDangling<Consumer<'static, T>>,
    link: Link<T>,
}

impl<T> Receiver<T> {
    /// Takes the oldest item.
    ///
    /// # Errors
    ///
    /// [`PopError::Empty`], or [`PopError::Disconnected`] once the sender has gone and its last item
    /// has been taken.
    #[inline]
    pub fn pop(&mut self) -> Result<T, PopError> {
        match self.consumer.pop() {
            Some(item) => Ok(item),
            // It may have pushed once more before it went.
            None if self.is_disconnected() => self.consumer.pop().ok_or(PopError::Disconnected),
            None => Err(PopError::Empty),
        }
    }

    /// Moves the oldest items to the start of `buffer`, in one step, and returns how many.
    #[inline]
    pub fn pop_slice(&mut self, buffer: &mut [T]) -> usize
    where
        T: Copy,
    {
        self.consumer.pop_slice(buffer)
    }

    /// Lends up to `max_len` of the oldest items, to read in place.
    #[inline]
    pub fn read_chunk(&mut self, max_len: usize) -> ReadChunk<'_, 'static, T> {
        self.consumer.read_chunk(max_len)
    }

    /// The oldest item, which stays in the channel.
    #[inline]
    pub fn peek(&mut self) -> Option<&T> {
        self.consumer.peek()
    }

    /// How many items can be popped now. The sender can only add to that.
    #[inline]
    pub fn len(&self) -> usize {
        self.consumer.len()
    }

    /// Whether [`len`](Self::len) is zero.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.consumer.is_empty()
    }

    /// Whether the sender has been dropped. It changes only to true, and then all that was pushed
    /// can be popped.
    #[inline]
    pub fn is_disconnected(&self) -> bool {
        self.link.is_disconnected()
    }

    /// How many items the channel holds.
    pub fn capacity(&self) -> usize {
        self.link.ring().capacity()
    }

    /// How many items found the channel full, each time that they were offered.
    pub fn dropped(&self) -> u64 {
        self.link.ring().dropped()
    }
}

/// Why an item was refused, and the item.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PushError<T> {
    /// The channel is full.
    Full(T),
    /// The receiver has been dropped.
    Disconnected(T),
}

impl<T> PushError<T> {
    /// The item that was refused.
    pub fn into_inner(self) -> T {
        let (Self::Full(item) | Self::Disconnected(item)) = self;
        item
    }
}

/// Why there is no item.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PopError {
    /// None has come yet.
    Empty,
    /// None will come: the sender has been dropped.
    Disconnected,
}

impl<T> fmt::Debug for PushError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Full(_) => "Full(..)",
            Self::Disconnected(_) => "Disconnected(..)",
        })
    }
}

impl<T> fmt::Display for PushError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Full(_) => "the channel is full",
            Self::Disconnected(_) => "the channel's receiver has gone",
        })
    }
}

impl fmt::Display for PopError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Empty => "the channel is empty",
            Self::Disconnected => "the channel is empty, and its sender has gone",
        })
    }
}

impl<T> Error for PushError<T> {}
impl Error for PopError {}

impl<T> fmt::Debug for Sender<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Sender").field(&self.link.ring()).finish()
    }
}

impl<T> fmt::Debug for Receiver<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Receiver").field(&self.link.ring()).finish()
    }
}

#[cfg(test)]
mod tests {
    use std::{iter, thread};

    use super::*;

    #[test]
    fn it_holds_at_least_what_was_asked_and_counts_the_rest() {
        let (mut sender, mut receiver) = spsc(3).unwrap();
        assert_eq!((sender.push_all(&[0; 5]), sender.capacity()), (Err(PushError::Full(())), 4));
        sender.push_all(&[1, 2, 3, 4]).unwrap();
        assert_eq!((sender.push(5), receiver.dropped()), (Err(PushError::Full(5)), 6));
        assert!(iter::from_fn(|| receiver.pop().ok()).eq(1..=4));
        assert_eq!(receiver.pop(), Err(PopError::Empty));
        for capacity in [0, (1 << 31) + 1, usize::MAX] {
            assert_eq!(spsc::<u8>(capacity).err(), Some(MemoryError::BadCapacity));
        }
    }

    #[test]
    fn a_sender_learns_that_the_receiver_has_gone_and_unread_items_are_dropped() {
        let (item, (mut sender, receiver)) = (Arc::new(()), spsc(2).unwrap());
        sender.push(item.clone()).unwrap();
        assert!(!sender.is_disconnected());
        drop(receiver);
        assert!(matches!(sender.push(item.clone()), Err(PushError::Disconnected(_))));
        drop(sender);
        assert_eq!(Arc::strong_count(&item), 1);
    }

    #[test]
    fn a_receiver_gets_every_item_before_it_learns_that_the_sender_has_gone() {
        for _ in 0..100 {
            let (mut sender, mut receiver) = spsc(4).unwrap();
            thread::spawn(move || (0..3).try_for_each(|item| sender.push(item)));
            let results = iter::repeat_with(|| receiver.pop().inspect_err(|_| thread::yield_now()));
            let items = results.take_while(|it| *it != Err(PopError::Disconnected)).flatten();
            assert!(items.eq(0..3));
        }
    }
}
