//! The stack table's memory: an index of slots in the first eighth, and then the stacks.

mod add;
mod intervals;
mod read;
mod word;

use core::{
    alloc::Layout,
    fmt,
    mem::MaybeUninit,
    ops::Deref,
    ptr::{self, NonNull},
};

use crossbeam_utils::CachePadded;

pub use add::Added;
pub use read::Entry;
use word::Word;

use crate::{
    MemoryError,
    sync::{AtomicUsize, CapacityStamp, Losses, Storage, array_of, const_fn, count},
};

const WORDS_PER_SLOT: usize = 8;
/// A stack's count and its number of frames come before the frames.
const PREFIX: usize = 2;

#[repr(C)]
struct State {
    dropped: Losses,
    /// How many words after the index are given out. Adds that race for the last ones can take it
    /// past the end.
    used: AtomicUsize,
    stamp: CapacityStamp,
}

type Header = CachePadded<State>;

/// Counts by whole stack, in `N` words of 8 bytes: a power of two from 16 to 2<sup>30</sup>.
///
/// Any thread or handler can add while others add and read. Nobody waits, and what finds no room is
/// counted in [`dropped`](StackTableView::dropped). Frames are compared, so two stacks never share
/// an id, and a stack never has two. Its methods are those of [`StackTableView`].
///
/// ```
/// use sigring_core::stack::StackTable;
///
/// static STACKS: StackTable<{ 1 << 16 }> = StackTable::new();
///
/// // In a handler:
/// let first = STACKS.add(&[0x4020, 0x5100, 0x6000]).unwrap();
/// let again = STACKS.add_weighted(&[0x4020, 0x5100, 0x6000], 4).unwrap();
/// assert!(first.is_new && !again.is_new);
/// assert_eq!((again.id, again.count), (first.id, 5));
///
/// let entry = STACKS.get(first.id).unwrap();
/// assert!(entry.frames().eq([0x4020, 0x5100, 0x6000]));
/// assert_eq!(STACKS.iter().map(|entry| entry.count).sum::<u64>(), 5);
/// ```
///
/// An eighth of the words are an index, and a stack takes two of the rest more than it has frames.
/// So 2<sup>20</sup> words hold 28,000 stacks of 30 frames. Shallow stacks are refused from about
/// one for every ten words.
///
/// An add that is never resumed, or that races with another for the same new stack, costs at most
/// the words of its stack. Its weight is either counted whole or absent.
///
/// ```compile_fail,E0080
/// static ODD: sigring_core::stack::StackTable<1000> = sigring_core::stack::StackTable::new();
/// ```
pub struct StackTable<const N: usize>(Storage<Header, [Word; N]>);

/// A stack table of any capacity.
#[repr(transparent)]
pub struct StackTableView(Storage<Header, [Word]>);

impl<const N: usize> StackTable<N> {
    const_fn! {
        /// An empty table. **Handler-safe.**
        pub fn new() -> Self {
            const {
                assert!(StackTableView::comes_in(N), "the capacity must be a power of two, 16 to 2^30")
            };
            let (used, stamp) = (AtomicUsize::new(0), CapacityStamp::new());
            let state = State { dropped: Losses::new(), used, stamp };
            Self(Storage { header: CachePadded::new(state), slots: array_of![Word::new(); N] })
        }
    }
}

impl<const N: usize> Default for StackTable<N> {
    fn default() -> Self {
        Self::new()
    }
}

impl<const N: usize> Deref for StackTable<N> {
    type Target = StackTableView;

    #[inline]
    fn deref(&self) -> &StackTableView {
        let storage: &Storage<Header, [Word]> = &self.0;
        // SAFETY: the view is a transparent wrapper of this type.
        unsafe { &*(ptr::from_ref(storage) as *const StackTableView) }
    }
}

impl StackTableView {
    /// Where a stack's count stops: half of what the target's atomics hold. An add that would pass
    /// it is refused, though adds that race at the limit may each get in.
    pub const MAX_COUNT: u64 = count::MAX_COUNT as u64;
    /// A stack of more frames is refused.
    pub const MAX_FRAMES: usize = 1 << 16;

    const fn comes_in(capacity: usize) -> bool {
        capacity.is_power_of_two() && capacity >= 16 && capacity <= 1 << 30
    }

    /// The memory that a table of `capacity` words needs. **Handler-safe.**
    ///
    /// # Errors
    ///
    /// [`MemoryError::BadCapacity`] if it does not come in this size.
    pub fn layout(capacity: usize) -> Result<Layout, MemoryError> {
        if !Self::comes_in(capacity) {
            return Err(MemoryError::BadCapacity);
        }
        Storage::<Header, [Word]>::layout(capacity)
    }

    /// Sets up an empty table at the start of `memory`, writing all of it. **Not for handlers.**
    ///
    /// # Errors
    ///
    /// As for [`layout`](Self::layout), and if `memory` is too short or misaligned for that layout.
    pub fn init(memory: &mut [MaybeUninit<u8>], capacity: usize) -> Result<&mut Self, MemoryError> {
        Self::layout(capacity)?;
        let storage = Storage::<Header, [Word]>::zeroed(memory, capacity)?;
        // SAFETY: all zero is an empty table, and the result keeps `memory` borrowed.
        let table = unsafe { &mut *(storage as *mut Self) };
        table.0.header.stamp.set(capacity.trailing_zeros()).map(|()| table)
    }

    /// Joins a table that other processes may be using. All-zero memory is an empty table, and
    /// takes the capacity of whoever comes first. Only its first page is touched here.
    /// **Handler-safe.**
    ///
    /// Whatever the memory holds, or comes to hold, no operation leaves it, panics or takes longer
    /// than its worst case. A process that scribbles there can still falsify stacks and counts.
    ///
    /// # Errors
    ///
    /// As for [`init`](Self::init), and [`MemoryError::BadCapacity`] if the memory holds one of
    /// another size.
    ///
    /// # Safety
    ///
    /// `memory` is initialized, and stays mapped and writable for `'a`, so a file behind it must be
    /// sealed against shrinking. This process reaches it only through tables meanwhile.
    pub unsafe fn attach<'a>(
        memory: NonNull<[u8]>,
        capacity: usize,
    ) -> Result<&'a Self, MemoryError> {
        let start = crate::memory::fit(memory, Self::layout(capacity)?)?;
        // SAFETY: `fit` found room for the layout. A table is all atomics, valid at any value, and
        // the caller vouches for the memory's life.
        let table = unsafe { &*(Storage::<Header, [Word]>::at(start, capacity) as *const Self) };
        table.0.header.stamp.set(capacity.trailing_zeros()).map(|()| table)
    }

    /// How many words it has. Every id is less than an eighth of that. **Handler-safe.**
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

    /// A slot is zero, or the place of a stack's first word, with the top of the stack's
    /// hash in the bits that a place does not need. The slot's number is the stack's id.
    #[inline(always)]
    fn index(&self) -> &[Word] {
        &self.0.slots[..self.capacity() / WORDS_PER_SLOT]
    }

    /// The count and frames that a slot leads to, if they lie inside the table.
    #[inline(always)]
    fn stack(&self, slot: usize) -> Option<(&AtomicUsize, &[Word])> {
        let place = slot & self.capacity().wrapping_sub(1);
        let ([count, len], rest) = self.0.slots.get(place..)?.split_first_chunk::<PREFIX>()?;
        let frames = rest.get(..len.number())?;
        (frames.len() <= Self::MAX_FRAMES).then_some((count.atomic(), frames))
    }
}

impl<const N: usize> fmt::Debug for StackTable<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}

impl fmt::Debug for StackTableView {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StackTable")
            .field("capacity", &self.capacity())
            .field("dropped", &self.dropped())
            .finish_non_exhaustive()
    }
}
