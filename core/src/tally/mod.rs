//! Sample counts by index and address.
//!
//! A tally maps `(index: u32, address: u64)` to a count, where the index is the caller's own: a
//! module, a thread, a device. Any thread or handler can add while others add and read. Nobody
//! waits, and what finds no room is counted in [`dropped`](TallyView::dropped).
//!
//! ```
//! use sigring_core::tally::{Entry, Tally};
//!
//! static SAMPLES: Tally<1024> = Tally::new();
//!
//! // In a handler:
//! SAMPLES.add(1, 0x4020);
//! SAMPLES.add_slice(1, &[0x4010, 0x4020]);
//! SAMPLES.add_weighted(2, 0x4000, 250);
//!
//! let mut buffer = [Entry::default(); 16];
//! assert_eq!(
//!     SAMPLES.read(1, &mut buffer)?,
//!     [Entry { index: 1, address: 0x4010, count: 1 }, Entry { index: 1, address: 0x4020, count: 2 }]
//! );
//! assert_eq!(SAMPLES.read_all(&mut buffer)?.len(), 3);
//! assert_eq!(SAMPLES.dropped(), 0);
//! # Ok::<(), sigring_core::tally::ReadError>(())
//! ```
//!
//! The capacity is a number of slots. An add looks at no more than 64 of them, so refusals begin
//! when about 85% are in use: allow twice as many slots as keys. Threads that keep hitting the same
//! keys run faster with a [`Shard`] each, and a thread that keeps an [`OwnedShard`] adds with no
//! locked instruction.
//!
//! An add that is never resumed costs at most one slot, and its weight is either counted whole or
//! absent.

mod intervals;
mod owned;
mod read;
mod shard;
mod slot;

use core::{alloc::Layout, fmt, mem::MaybeUninit, ops::Deref, ptr};

use crossbeam_utils::CachePadded;

pub use owned::OwnedShard;
pub use read::{Entry, ReadError};
pub use shard::Shard;
use slot::Slot;

use crate::{
    MemoryError,
    sync::{AtomicUsize, Losses, Storage, array_of, const_fn, count},
};

struct State {
    dropped: Losses,
    /// A bit for each [`OwnedShard`] that exists.
    owners: AtomicUsize,
}

type Header = CachePadded<State>;

/// A tally with `N` slots, a power of two. It also has the methods of [`TallyView`].
///
/// ```compile_fail,E0080
/// static ODD: sigring_core::tally::Tally<1000> = sigring_core::tally::Tally::new();
/// ```
pub struct Tally<const N: usize>(Storage<Header, [Slot; N]>);

/// A tally of any capacity.
#[repr(transparent)]
pub struct TallyView(Storage<Header, [Slot]>);

impl<const N: usize> Tally<N> {
    const_fn! {
        /// An empty tally. **Handler-safe.**
        pub fn new() -> Self {
            const { assert!(N.is_power_of_two(), "the capacity must be a power of two") };
            let state = State { dropped: Losses::new(), owners: AtomicUsize::new(0) };
            Self(Storage { header: CachePadded::new(state), slots: array_of![Slot::new(); N] })
        }
    }
}

impl<const N: usize> Default for Tally<N> {
    fn default() -> Self {
        Self::new()
    }
}

impl<const N: usize> Deref for Tally<N> {
    type Target = TallyView;

    #[inline]
    fn deref(&self) -> &TallyView {
        let storage: &Storage<Header, [Slot]> = &self.0;
        // SAFETY: the view is a transparent wrapper of this type.
        unsafe { &*(ptr::from_ref(storage) as *const TallyView) }
    }
}

impl TallyView {
    /// Where a slot's count stops: half of what the target's atomics hold. An add that would pass
    /// it is refused, though adds that race at the limit may each get in.
    pub const MAX_COUNT: u64 = count::MAX_COUNT as u64;

    /// The memory that a tally of `capacity` slots, a power of two, needs. **Handler-safe.**
    ///
    /// # Errors
    ///
    /// [`MemoryError::BadCapacity`] if it does not come in this size.
    pub fn layout(capacity: usize) -> Result<Layout, MemoryError> {
        if !capacity.is_power_of_two() {
            return Err(MemoryError::BadCapacity);
        }
        Storage::<Header, [Slot]>::layout(capacity)
    }

    /// Sets up an empty tally at the start of `memory`, writing all of it. **Not for handlers.**
    ///
    /// # Errors
    ///
    /// As for [`layout`](Self::layout), and if `memory` is too short or misaligned for that layout.
    pub fn init(memory: &mut [MaybeUninit<u8>], capacity: usize) -> Result<&mut Self, MemoryError> {
        Self::layout(capacity)?;
        let storage = Storage::<Header, [Slot]>::zeroed(memory, capacity)?;
        // SAFETY: all zero is an empty tally, and the result keeps `memory` borrowed.
        Ok(unsafe { &mut *(storage as *mut Self) })
    }

    /// How many slots it has. **Handler-safe.**
    #[inline]
    pub fn capacity(&self) -> usize {
        self.0.slots.len()
    }

    /// The total weight that was refused, or `u64::MAX` once that has overflowed the target's
    /// atomics. **Handler-safe.**
    #[inline]
    pub fn dropped(&self) -> u64 {
        self.0.header.dropped.get()
    }

    /// Counts one sample, and says whether there was room. **Handler-safe.**
    #[inline]
    pub fn add(&self, index: u32, address: u64) -> bool {
        self.whole().add(index, address)
    }

    /// Counts `weight` samples, and says whether there was room. **Handler-safe.**
    #[inline]
    pub fn add_weighted(&self, index: u32, address: u64, weight: u64) -> bool {
        self.whole().add_weighted(index, address, weight)
    }

    /// Counts a sample for each address, and returns how many had room. **Handler-safe.**
    #[inline]
    pub fn add_slice(&self, index: u32, addresses: &[u64]) -> usize {
        self.whole().add_slice(index, addresses)
    }

    /// Counts each `(address, weight)`, and returns how many pairs had room. **Handler-safe.**
    #[inline]
    pub fn add_pairs(&self, index: u32, pairs: &[(u64, u64)]) -> usize {
        self.whole().add_pairs(index, pairs)
    }

    /// Adds the counts of `other`, and what it dropped, to this tally's. Says whether every count
    /// had room. It visits each slot of `other`. Merging a tally with itself doubles each count.
    /// **Handler-safe.**
    pub fn merge(&self, other: &Self) -> bool {
        let add = |had_room, entry: Entry| {
            self.add_weighted(entry.index, entry.address, entry.count) & had_room
        };
        let dropped = &self.0.header.dropped;
        dropped.add(other.dropped());
        if ptr::eq(self, other) {
            // In place: a count that went to a twin further on would be read again there.
            let refused = self.0.slots.iter().filter_map(|slot| slot.double().err());
            let had_room = refused.map(|weight| dropped.add(weight as u64)).count() == 0;
            // The twins of owned slots are not owned, so they are not read again.
            return self.0.slots.iter().filter_map(Slot::owned_entry).fold(had_room, add);
        }
        other.iter().fold(true, add)
    }

    /// Part `number` of a tally that is used as `shards` equal parts. The number of parts is rounded
    /// up to a power of two, and numbers beyond it share a part. **Handler-safe.**
    #[inline]
    pub fn shard(&self, number: usize, shards: usize) -> Shard<'_> {
        Shard::new(self, number, shards)
    }

    #[inline]
    fn whole(&self) -> Shard<'_> {
        self.shard(0, 1)
    }
}

impl<const N: usize> fmt::Debug for Tally<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}

impl fmt::Debug for TallyView {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tally")
            .field("capacity", &self.capacity())
            .field("dropped", &self.dropped())
            .finish_non_exhaustive()
    }
}
