//! A ring's storage, and the claims on its ends.

use core::{alloc::Layout, fmt, mem::MaybeUninit, ops::Deref, ptr};

use super::{
    Consumer, Producer, PushError,
    shared::{Header, Shared, Slot},
};
use crate::{
    ClaimError, MemoryError,
    sync::{Claim, Ordering, Storage, array_of, const_fn},
};

/// A ring that holds `N` items, a power of two up to 2³¹. Its methods are those of
/// [`SpscRingView`].
///
/// Threads share it only if they could send its items:
///
/// ```compile_fail,E0277
/// use sigring_core::ring::spsc::SpscRing;
/// static SENT: SpscRing<std::rc::Rc<u8>, 1> = SpscRing::new();
/// ```
///
/// It cannot be made to keep a borrow for too long:
///
/// ```compile_fail,E0597
/// use sigring_core::ring::spsc::SpscRing;
/// static NAMES: SpscRing<&'static str, 1> = SpscRing::new();
/// let name = String::from("short-lived");
/// NAMES.push(&name).unwrap();
/// ```
/// ```compile_fail,E0080
/// use sigring_core::ring::spsc::SpscRing;
/// static ODD: SpscRing<u8, 100> = SpscRing::new();
/// ```
pub struct SpscRing<T, const N: usize>(Storage<Header, [Slot<T>; N]>);

/// A ring of any capacity.
#[repr(transparent)]
pub struct SpscRingView<T>(pub(super) Shared<T>);

// SAFETY: items move from one thread to another, and are never shared between them.
unsafe impl<T: Send> Sync for SpscRingView<T> {}
// SAFETY: a shared ring is reached only through its view.
unsafe impl<T: Send, const N: usize> Sync for SpscRing<T, N> {}

const fn comes_in(capacity: usize) -> bool {
    capacity.is_power_of_two() && capacity <= 1 << 31
}

impl<T, const N: usize> SpscRing<T, N> {
    const_fn! {
        /// An empty ring. **Handler-safe.**
        pub fn new() -> Self {
            Self::starting_at(0)
        }
    }

    const_fn! {
        /// For tests: an empty ring that `position` items have passed through.
        #[doc(hidden)]
        pub fn starting_at(position: u32) -> Self {
            const { assert!(comes_in(N), "the capacity must be a power of two up to 2^31") };
            let slots = array_of![Slot::new(MaybeUninit::uninit()); N];
            Self(Storage { header: Header::new(position, N), slots })
        }
    }
}

impl<T, const N: usize> Default for SpscRing<T, N> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T, const N: usize> Deref for SpscRing<T, N> {
    type Target = SpscRingView<T>;

    #[inline]
    fn deref(&self) -> &SpscRingView<T> {
        let shared: &Shared<T> = &self.0;
        // SAFETY: the view is a transparent wrapper of this type.
        unsafe { &*(ptr::from_ref(shared) as *const SpscRingView<T>) }
    }
}

impl<T> SpscRingView<T> {
    /// The memory that a ring of `capacity` items, a power of two up to 2³¹, needs.
    /// **Handler-safe.**
    ///
    /// # Errors
    ///
    /// [`MemoryError::BadCapacity`] if it does not come in this size.
    pub fn layout(capacity: usize) -> Result<Layout, MemoryError> {
        if !comes_in(capacity) {
            return Err(MemoryError::BadCapacity);
        }
        Shared::<T>::layout(capacity)
    }

    /// Sets up an empty ring at the start of `memory`. The items that it holds in the end are
    /// dropped only if the view is, in a box or with [`ptr::drop_in_place`]. **Handler-safe.**
    ///
    /// # Errors
    ///
    /// As for [`layout`](Self::layout), and if `memory` is too short or misaligned for that layout.
    pub fn init(memory: &mut [MaybeUninit<u8>], capacity: usize) -> Result<&mut Self, MemoryError> {
        Self::layout(capacity)?;
        let shared = Shared::<T>::with_zeroed_header(memory, capacity)?;
        // SAFETY: a zeroed header is an empty ring's, slots may hold any bytes, and the result
        // keeps `memory` borrowed.
        Ok(unsafe { &mut *(shared as *mut Self) })
    }

    /// How many items fit. **Handler-safe.**
    #[inline]
    pub fn capacity(&self) -> usize {
        self.0.slots.len()
    }

    /// About how many items it holds: exact only while neither end moves. The ends have
    /// [`Producer::room`] and [`Consumer::len`], which can be relied on. **Handler-safe.**
    #[inline]
    pub fn len(&self) -> usize {
        let head = self.0.header.head.load(Ordering::Relaxed);
        let tail = self.0.header.tail.load(Ordering::Relaxed);
        tail.wrapping_sub(head).min(self.0.lap()) as usize
    }

    /// Whether [`len`](Self::len) is zero. **Handler-safe.**
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// How many items were refused, each time that they were offered, or `u64::MAX` once that has
    /// overflowed the target's atomics. **Handler-safe.**
    #[inline]
    pub fn dropped(&self) -> u64 {
        let side = &self.0.header.producer;
        side.full.get().saturating_add(side.busy.get())
    }

    /// How often an end was asked for while it had an owner, counted like
    /// [`dropped`](Self::dropped). **Handler-safe.**
    #[inline]
    pub fn refused_claims(&self) -> u64 {
        self.0.header.producer.refused_claims.get()
    }

    /// Claims the producer's end, until the result is dropped. **Handler-safe.**
    ///
    /// # Errors
    ///
    /// [`ClaimError`] while the ring has another producer.
    #[inline]
    pub fn producer(&self) -> Result<Producer<'_, T>, ClaimError> {
        self.claim(&self.0.header.producer.claim)?;
        // SAFETY: the claim was just taken.
        Ok(unsafe { Producer::new(self) })
    }

    /// Claims the consumer's end, until the result is dropped. **Handler-safe.**
    ///
    /// # Errors
    ///
    /// [`ClaimError`] while the ring has another consumer.
    #[inline]
    pub fn consumer(&self) -> Result<Consumer<'_, T>, ClaimError> {
        self.claim(&self.0.header.consumer)?;
        // SAFETY: the claim was just taken.
        Ok(unsafe { Consumer::new(self) })
    }

    /// Claims the producer's end even if it has an owner. The items of that one's last call are all
    /// there, or all forgotten. **Handler-safe.**
    ///
    /// ```
    /// # let ring = sigring_core::ring::spsc::SpscRing::<u8, 4>::new();
    /// std::thread::scope(|scope| scope.spawn(|| std::mem::forget(ring.producer())).join()).unwrap();
    /// assert!(ring.producer().is_err());
    ///
    /// // SAFETY: the only thread that pushed has been joined.
    /// let mut producer = unsafe { ring.take_over_producer() };
    /// assert!(producer.push(7).is_ok());
    /// ```
    ///
    /// # Safety
    ///
    /// The caller has proof that whoever holds this end, or claims it during this call, will neither
    /// use nor drop it again: its thread was joined, say, or did not come through a fork. A time-out
    /// is no proof. A [`push`](Self::push) holds the end while it runs.
    #[inline]
    pub unsafe fn take_over_producer(&self) -> Producer<'_, T> {
        self.0.header.producer.claim.take_over();
        // SAFETY: the claim is ours, and by the caller's proof nobody else's.
        unsafe { Producer::new(self) }
    }

    /// Claims the consumer's end even if it has an owner. What that one had not popped or committed
    /// is still there. **Handler-safe.**
    ///
    /// # Safety
    ///
    /// As for [`take_over_producer`](Self::take_over_producer). If the old owner was changing items
    /// in place, they must be valid as it left them.
    #[inline]
    pub unsafe fn take_over_consumer(&self) -> Consumer<'_, T> {
        self.0.header.consumer.take_over();
        // SAFETY: the claim is ours, and by the caller's proof nobody else's.
        unsafe { Consumer::new(self) }
    }

    /// Claims the producer's end for one [`Producer::push`]. **Handler-safe.**
    ///
    /// # Errors
    ///
    /// [`PushError::Full`], or [`PushError::Busy`] while the end has an owner. Both hold the item.
    pub fn push(&self, item: T) -> Result<(), PushError<T>> {
        match self.producer() {
            Ok(mut producer) => producer.push(item),
            Err(ClaimError) => {
                self.0.header.producer.busy.add(1);
                Err(PushError::Busy(item))
            }
        }
    }

    /// Claims the producer's end for one [`Producer::push_slice`]. If it has an owner, every item
    /// counts as dropped. **Handler-safe.**
    #[inline]
    pub fn push_slice(&self, items: &[T]) -> usize
    where
        T: Copy,
    {
        match self.producer() {
            Ok(mut producer) => producer.push_slice(items),
            Err(ClaimError) => {
                self.0.header.producer.busy.add(items.len() as u64);
                0
            }
        }
    }

    /// Claims the producer's end for one [`Producer::push_all`]. **Handler-safe.**
    ///
    /// # Errors
    ///
    /// [`PushError::Full`] unless all fit, or [`PushError::Busy`] while the end has an owner. They
    /// all count as dropped.
    #[inline]
    pub fn push_all(&self, items: &[T]) -> Result<(), PushError<()>>
    where
        T: Copy,
    {
        match self.producer() {
            Ok(mut producer) => producer.push_all(items),
            Err(ClaimError) => {
                self.0.header.producer.busy.add(items.len() as u64);
                Err(PushError::Busy(()))
            }
        }
    }

    #[inline(always)]
    fn claim(&self, end: &Claim) -> Result<(), ClaimError> {
        if end.take() { Ok(()) } else { Err(self.refuse_claim()) }
    }

    #[cold]
    fn refuse_claim(&self) -> ClaimError {
        self.0.header.producer.refused_claims.add(1);
        ClaimError
    }
}

impl<T, const N: usize> Drop for SpscRing<T, N> {
    fn drop(&mut self) {
        Shared::drop_items(&mut self.0);
    }
}

impl<T> Drop for SpscRingView<T> {
    fn drop(&mut self) {
        self.0.drop_items();
    }
}

impl<T, const N: usize> fmt::Debug for SpscRing<T, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}

impl<T> fmt::Debug for SpscRingView<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SpscRing")
            .field("capacity", &self.capacity())
            .field("len", &self.len())
            .field("dropped", &self.dropped())
            .finish_non_exhaustive()
    }
}
