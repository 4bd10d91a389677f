//! A typed ring that holds its own memory.

use core::{fmt, marker::PhantomData, mem};

use super::{
    Consumer, MpscRingView, Producer, PushError, lane_bytes,
    untyped::{self, Counter},
    view::Items,
};
use crate::{
    ClaimError,
    ring::record::RecordRing,
    sync::{AtomicUsize, const_fn},
};

/// A ring for `LANES` writers at once, nested handlers included. `LANE_BYTES` is a power of two that
/// holds at least two items; [`lane_bytes`] works it out. Dropping the ring drops its items.
///
/// ```compile_fail,E0080
/// use sigring_core::ring::mpsc::MpscRing;
/// static TOO_SHORT: MpscRing<[u8; 100], 4, 128> = MpscRing::new();
/// ```
///
/// Threads share it only if they could send its items, and it cannot keep a borrow for too long:
///
/// ```compile_fail,E0277
/// use sigring_core::ring::mpsc::MpscRing;
/// static SENT: MpscRing<std::rc::Rc<u8>, 1, 64> = MpscRing::new();
/// ```
/// ```compile_fail,E0597
/// use sigring_core::ring::mpsc::MpscRing;
/// static NAMES: MpscRing<&'static str, 1, 64> = MpscRing::new();
/// let name = String::from("short-lived");
/// NAMES.push(&name).unwrap();
/// ```
pub struct MpscRing<T, const LANES: usize, const LANE_BYTES: usize> {
    records: RecordRing<LANES, LANE_BYTES>,
    counter: Counter,
    items: PhantomData<Items<T>>,
}

impl<T, const LANES: usize, const LANE_BYTES: usize> MpscRing<T, LANES, LANE_BYTES> {
    const_fn! {
        /// An empty ring. **Handler-safe.**
        pub fn new() -> Self {
            Self::starting_at(0)
        }
    }

    const_fn! {
        /// For tests: an empty ring whose sequence numbers start at about `number`.
        #[doc(hidden)]
        pub fn starting_at(number: usize) -> Self {
            const {
                let shortest = lane_bytes::<T>(2);
                assert!(shortest != 0 && LANE_BYTES >= shortest, "a lane must hold two items");
            }
            let counter = Counter::new(AtomicUsize::new((number & !1).wrapping_mul(untyped::ONE)));
            Self { records: RecordRing::new(), counter, items: PhantomData }
        }
    }

    /// The ring without its size in the type. **Handler-safe.**
    #[inline]
    pub fn view(&self) -> MpscRingView<'_, T> {
        let ring = untyped::Ring { records: self.records.view(), counter: &self.counter };
        MpscRingView { ring, items: PhantomData }
    }

    /// See [`MpscRingView::push`]. **Handler-safe.**
    ///
    /// # Errors
    ///
    /// The [`PushError`] holds the item, which is counted as dropped.
    #[inline]
    pub fn push(&self, item: T) -> Result<(), PushError<T>> {
        self.view().push(item)
    }

    /// See [`MpscRingView::producer`]. **Handler-safe.**
    ///
    /// # Errors
    ///
    /// [`ClaimError`] while other writers hold every lane.
    pub fn producer(&self) -> Result<Producer<'_, T>, ClaimError> {
        self.view().producer()
    }

    /// See [`MpscRingView::consumer`]. **Handler-safe.**
    ///
    /// # Errors
    ///
    /// [`ClaimError`] while the ring has another consumer.
    pub fn consumer(&self) -> Result<Consumer<'_, T>, ClaimError> {
        self.view().consumer()
    }

    /// See [`MpscRingView::dropped`]. **Handler-safe.**
    pub fn dropped(&self) -> u64 {
        self.view().dropped()
    }
}

impl<T, const LANES: usize, const LANE_BYTES: usize> Drop for MpscRing<T, LANES, LANE_BYTES> {
    fn drop(&mut self) {
        /// Drops the rest, also after one item's `Drop` has panicked.
        struct Rest<'a, T>(Consumer<'a, T>);
        impl<T> Drop for Rest<'_, T> {
            fn drop(&mut self) {
                self.0.drain(drop);
            }
        }
        if mem::needs_drop::<T>() {
            // SAFETY: the ring is borrowed exclusively, so any consumer was forgotten.
            if let Ok(consumer) = unsafe { self.view().take_over_consumer() } {
                Rest(consumer).0.drain(drop);
            }
        }
    }
}

impl<T, const LANES: usize, const LANE_BYTES: usize> Default for MpscRing<T, LANES, LANE_BYTES> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T, const LANES: usize, const LANE_BYTES: usize> fmt::Debug for MpscRing<T, LANES, LANE_BYTES> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.view().fmt(f)
    }
}
