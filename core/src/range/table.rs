//! The table's memory, and the protocol that hands snapshots from the publisher to readers.

use core::{
    alloc::Layout,
    array, cell, fmt,
    mem::MaybeUninit,
    ops::Deref,
    ptr::{self, NonNull},
};

use crossbeam_utils::CachePadded;

use super::{
    PublishError, Publisher, Range, Snapshot,
    search::Kernel,
    tree::{self, Shape, Tree},
};
use crate::{
    ClaimError, MemoryError,
    handle::hazard::{self, HazardSlots},
    sync::{
        AtomicUsize, Claim, Ordering, Rotation, Shadow, Storage, UnsafeCell, array_of, const_fn,
        order_for_a_successor,
        rotation::{self, PIN},
    },
};

const SNAPSHOTS: usize = Rotation::BUFFERS;
/// In place of a count of pins that was not saved. No count of unpins equals it.
const UNKNOWN: usize = 2;

/// What only the holder of the publisher's claim touches, beside the draft's ranges.
pub(super) struct Private {
    pub(super) draft_len: usize,
    /// How many pins each snapshot had been given when it was replaced.
    pins: [usize; SNAPSHOTS],
}

#[repr(C)]
struct Header {
    /// The usual pins, which share no cache line and end with a plain store.
    hazards: HazardSlots,
    /// The number of the latest snapshot, plus [`PIN`] for each counted pin it has been given. One
    /// addition both picks and pins a snapshot, so a reader that gets no hazard slot never retries.
    latest: CachePadded<AtomicUsize>,
    /// [`PIN`] for each counted pin that has come back, by snapshot.
    unpins: CachePadded<[AtomicUsize; SNAPSHOTS]>,
    shapes: [UnsafeCell<Shape>; SNAPSHOTS],
    /// One unit for each snapshot's tree.
    shadow: Shadow,
    publisher: Claim,
    private: UnsafeCell<Private>,
    /// The start of the arena, which runs on through the slots: a tree for each snapshot, then
    /// the draft.
    arena: CachePadded<ArenaStart>,
}

const ARENA_START_BYTES: usize =
    (SNAPSHOTS * tree::SPARE_BYTES).next_multiple_of(align_of::<CachePadded<tree::Node>>());

#[repr(C, align(64))]
struct ArenaStart(cell::UnsafeCell<MaybeUninit<[u8; ARENA_START_BYTES]>>);
// Padding is outside any cell, so none may lie between the arena's start and the slots.
static_assertions::const_assert_eq!(
    core::mem::offset_of!(Header, arena) + ARENA_START_BYTES,
    size_of::<Header>()
);

/// What one more range adds to the arena.
type Slot =
    cell::UnsafeCell<MaybeUninit<[u8; SNAPSHOTS * tree::BYTES_PER_RANGE + size_of::<Range>()]>>;

/// A range table with room for `N` ranges, from 1 to [`RangeTableView::MAX_CAPACITY`].
///
/// It takes 124 bytes a range and under 7 KiB more. Its methods are those of [`RangeTableView`].
///
/// ```compile_fail,E0080
/// static NO_ROOM: sigring_core::range::RangeTable<0> = sigring_core::range::RangeTable::new();
/// ```
pub struct RangeTable<const N: usize>(Storage<Header, [Slot; N]>);

/// A range table of any capacity.
#[repr(transparent)]
pub struct RangeTableView(Storage<Header, [Slot]>);

// SAFETY: the draft belongs to the holder of the claim. A tree is written only while it is neither
// the latest nor pinned, and read only while it is pinned.
unsafe impl Sync for RangeTableView {}
// SAFETY: a shared table is reached only through its view.
unsafe impl<const N: usize> Sync for RangeTable<N> {}

impl<const N: usize> RangeTable<N> {
    const_fn! {
        /// An empty table. **Handler-safe.**
        pub fn new() -> Self {
            const { assert!(RangeTableView::comes_in(N), "the capacity must be 1 to 2^28") };
            let header = Header {
                hazards: HazardSlots::new(),
                latest: CachePadded::new(AtomicUsize::new(0)),
                unpins: CachePadded::new(array_of![AtomicUsize::new(0); SNAPSHOTS]),
                shapes: array_of![UnsafeCell::new(Shape::EMPTY); SNAPSHOTS],
                shadow: Shadow::new(SNAPSHOTS),
                publisher: Claim::new(),
                private: UnsafeCell::new(Private { draft_len: 0, pins: [0; SNAPSHOTS] }),
                arena: CachePadded::new(ArenaStart(cell::UnsafeCell::new(MaybeUninit::uninit()))),
            };
            Self(Storage { header, slots: array_of![cell::UnsafeCell::new(MaybeUninit::uninit()); N] })
        }
    }
}

impl<const N: usize> Default for RangeTable<N> {
    fn default() -> Self {
        Self::new()
    }
}

impl<const N: usize> Deref for RangeTable<N> {
    type Target = RangeTableView;

    #[inline]
    fn deref(&self) -> &RangeTableView {
        let storage: &Storage<Header, [Slot]> = &self.0;
        // SAFETY: the view is a transparent wrapper of this type.
        unsafe { &*(ptr::from_ref(storage) as *const RangeTableView) }
    }
}

/// For the models, which cannot use `init`.
#[cfg(loom)]
impl<const N: usize> core::ops::DerefMut for RangeTable<N> {
    fn deref_mut(&mut self) -> &mut RangeTableView {
        let storage: &mut Storage<Header, [Slot]> = &mut self.0;
        // SAFETY: as in `deref`.
        unsafe { &mut *(ptr::from_mut(storage) as *mut RangeTableView) }
    }
}

impl RangeTableView {
    /// The largest capacity.
    pub const MAX_CAPACITY: usize = 1 << 28;
    /// How many snapshots a table has: the latest, and spares to publish into.
    pub const SNAPSHOTS: usize = SNAPSHOTS;

    const fn comes_in(capacity: usize) -> bool {
        capacity >= 1 && capacity <= Self::MAX_CAPACITY
    }

    /// The memory that a table of `capacity` ranges needs. **Handler-safe.**
    ///
    /// # Errors
    ///
    /// [`MemoryError::BadCapacity`] if it does not come in this size.
    pub fn layout(capacity: usize) -> Result<Layout, MemoryError> {
        if !Self::comes_in(capacity) {
            return Err(MemoryError::BadCapacity);
        }
        Storage::<Header, [Slot]>::layout(capacity)
    }

    /// Sets up an empty table at the start of `memory`. **Handler-safe.**
    ///
    /// # Errors
    ///
    /// As for [`layout`](Self::layout), and if `memory` is too short or misaligned for that layout.
    pub fn init(memory: &mut [MaybeUninit<u8>], capacity: usize) -> Result<&mut Self, MemoryError> {
        Self::layout(capacity)?;
        let storage = Storage::<Header, [Slot]>::with_zeroed_header(memory, capacity)?;
        // SAFETY: a zeroed header is an empty table's, slots may hold any bytes, and the result
        // keeps `memory` borrowed.
        Ok(unsafe { &mut *(storage as *mut Self) })
    }

    /// How many ranges fit. **Handler-safe.**
    #[inline]
    pub fn capacity(&self) -> usize {
        self.0.slots.len()
    }

    /// Claims the right to edit and publish, until the result is dropped. **Handler-safe.**
    ///
    /// # Errors
    ///
    /// [`ClaimError`] while the table has another publisher.
    pub fn publisher(&self) -> Result<Publisher<'_>, ClaimError> {
        if !self.0.header.publisher.take() {
            return Err(ClaimError);
        }
        // SAFETY: the claim was just taken.
        Ok(unsafe { Publisher::new(self) })
    }

    /// Like [`publisher`](Self::publisher), even if the table has one. That one may have died in
    /// the middle of an edit, so the draft then goes back to the latest publication.
    /// **Handler-safe**, in O(n).
    ///
    /// ```
    /// # use sigring_core::range::{Range, RangeTable};
    /// # let table = RangeTable::<4>::new();
    /// let mut lost = table.publisher()?;
    /// lost.insert(Range { start: 0x1000, size: 0x10, id: 1 })?;
    /// std::mem::forget(lost);
    ///
    /// // SAFETY: the only publisher was forgotten.
    /// let publisher = unsafe { table.take_over_publisher() };
    /// assert_eq!(publisher.ranges(), []);
    /// # Ok::<(), Box<dyn core::error::Error>>(())
    /// ```
    ///
    /// # Safety
    ///
    /// The caller has proof that whoever is the publisher, or becomes it during this call, will
    /// neither use nor drop it again: its thread was joined, say, or did not come through a fork. A
    /// time-out is no proof.
    pub unsafe fn take_over_publisher(&self) -> Publisher<'_> {
        let was_held = self.0.header.publisher.take_over();
        // SAFETY: the claim is ours, and by the caller's proof nobody else's. So nobody replaces the
        // latest tree.
        unsafe {
            let mut publisher = Publisher::new(self);
            if was_held {
                publisher.restart_from(self.tree(self.latest()).ranges());
            }
            publisher
        }
    }

    /// Ends every pin and frees the publisher's claim, as a forked child has to for the threads that
    /// stayed in its parent. Publications stay, and the draft is treated as by
    /// [`take_over_publisher`](Self::take_over_publisher). Returns whether there was a publisher.
    ///
    /// **Not for handlers:** it tries again if one pins meanwhile. It neither allocates nor waits, so
    /// a child may call it right after `fork`.
    ///
    /// ```
    /// # use sigring_core::range::{RangeTable, RangeTableView};
    /// # let table = RangeTable::<4>::new();
    /// for _ in 1..RangeTableView::SNAPSHOTS {
    ///     std::mem::forget(table.pin());
    ///     table.publisher()?.publish()?;
    /// }
    /// assert!(table.publisher()?.publish().is_err());
    ///
    /// // SAFETY: every snapshot was forgotten, and no other thread has the table.
    /// unsafe { table.recover() };
    /// table.publisher()?.publish()?;
    /// # Ok::<(), Box<dyn core::error::Error>>(())
    /// ```
    ///
    /// # Safety
    ///
    /// No [`Snapshot`] or [`Publisher`] that exists is used or dropped again, and no other thread uses
    /// the table during this call. A handler that interrupts it may, if it drops what it takes.
    pub unsafe fn recover(&self) -> bool {
        let had_publisher = self.publisher().is_err();
        // SAFETY: the caller's promise. From here on, a handler can pin only the latest snapshot.
        let _publisher = unsafe { self.take_over_publisher() };
        let header = &self.0.header;
        header.hazards.clear_all();
        // Relaxed throughout: there is no other thread. The low bits mark a snapshot that was given up.
        let returned = |number: usize| {
            header.unpins[number].fetch_and(!(PIN - 1), Ordering::Relaxed) & !(PIN - 1)
        };
        // SAFETY: the claim is ours.
        header.private.with_mut(|private| unsafe { (*private).pins = array::from_fn(returned) });
        loop {
            let seen = header.latest.load(Ordering::Relaxed);
            // A handler that pins after this makes the exchange fail.
            order_for_a_successor();
            let unpinned = returned(seen % SNAPSHOTS) | (seen % SNAPSHOTS);
            order_for_a_successor();
            let latest = &header.latest;
            if latest.compare_exchange(seen, unpinned, Ordering::Relaxed, Ordering::Relaxed).is_ok()
            {
                return had_publisher;
            }
        }
    }

    /// The latest publication, which stays as it is until the result is dropped. **Handler-safe.**
    #[inline]
    pub fn pin(&self) -> Snapshot<'_> {
        let header = &self.0.header;
        let pin = header.pin_by_hazard().unwrap_or_else(|| Pin {
            header,
            number: rotation::pin(&header.latest, &header.unpins),
            hazard: None,
        });
        // SAFETY: the pin keeps the publisher away until the snapshot is dropped.
        Snapshot::new(unsafe { self.tree(pin.number) }, pin)
    }

    /// # Safety
    /// Snapshot `number` is not written while the result is in use.
    #[inline(always)]
    unsafe fn tree(&self, number: usize) -> Tree<'_> {
        let shape = &self.0.header.shapes[number % SNAPSHOTS];
        // SAFETY: `publish` wrote this shape together with its tree, or it is still empty.
        unsafe { Tree::new(self.tree_memory(number), shape.with(|shape| *shape)) }
    }

    /// The number of the latest snapshot, for the publisher.
    fn latest(&self) -> usize {
        // Relaxed: only the publisher changes these bits.
        self.0.header.latest.load(Ordering::Relaxed) % SNAPSHOTS
    }

    /// Where the tree of snapshot `number` starts, or for [`SNAPSHOTS`] the draft.
    #[inline]
    fn tree_memory(&self, number: usize) -> NonNull<u8> {
        let offset = core::mem::offset_of!(Header, arena) + number * tree::bytes(self.capacity());
        // SAFETY: the arena has room for that many trees and the draft, as `tree::bytes` promises.
        unsafe { NonNull::from(self).cast::<u8>().add(offset) }
    }

    /// Room for `capacity` ranges, of which the first `draft_len` are set.
    pub(super) fn draft_memory(&self) -> NonNull<Range> {
        self.tree_memory(SNAPSHOTS).cast()
    }

    pub(super) fn private(&self) -> &UnsafeCell<Private> {
        &self.0.header.private
    }

    pub(super) fn publisher_claim(&self) -> &Claim {
        &self.0.header.publisher
    }

    /// # Safety
    /// The caller holds the claim, `ranges` are its draft, and this CPU can run `kernel`.
    pub(super) unsafe fn publish(
        &self,
        ranges: &[Range],
        kernel: Kernel,
    ) -> Result<(), PublishError> {
        let header = &self.0.header;
        // SAFETY: the caller holds the claim.
        let pins = header.private.with(|private| unsafe { (*private).pins });
        let latest = self.latest();
        let unpinned = |number: usize| {
            // Acquire: pairs with the drop of `Pin`, so that every reader is done with the tree.
            !header.hazards.protects(number)
                && header.unpins[number].load(Ordering::Acquire) == pins[number]
        };
        let spare = (0..SNAPSHOTS)
            .find(|&number| number != latest && unpinned(number))
            .ok_or(PublishError)?;

        header.shadow.write(spare..spare + 1);
        // SAFETY: nobody holds or can get a pin on the spare, and it has room for a full draft.
        header.shapes[spare].with_mut(|shape| unsafe {
            *shape = tree::write(self.tree_memory(spare), ranges, kernel);
        });
        // SAFETY: the caller holds the claim. Volatile, since the first value is only for a successor.
        let save = |count| unsafe {
            header
                .private
                .with_mut(|private| (&raw mut (*private).pins[latest]).write_volatile(count));
        };
        // Dying right after the swap loses the old snapshot's count, and its readers must stay safe.
        save(UNKNOWN);
        // Release: pairs with `pin`. The spare's count of pins goes on from where it stopped.
        save(header.latest.swap(pins[spare] | spare, Ordering::Release) & !(PIN - 1));
        Ok(())
    }

    /// For tests: makes it as if each snapshot had been pinned and unpinned `times` more often. Unless
    /// that is zero, every later pin is counted.
    #[doc(hidden)]
    pub fn skip_pins(&mut self, times: usize) {
        if times != 0 {
            self.0.header.hazards.use_up();
        }
        let (header, skipped) = (&self.0.header, times.wrapping_mul(PIN));
        for count in header.unpins.iter().chain([&*header.latest]) {
            count.fetch_add(skipped, Ordering::Relaxed);
        }
        // SAFETY: the table is borrowed exclusively.
        header.private.with_mut(|private| unsafe {
            (*private).pins = (*private).pins.map(|pins| pins.wrapping_add(skipped));
        });
    }
}

impl<const N: usize> fmt::Debug for RangeTable<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}

impl fmt::Debug for RangeTableView {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RangeTable").field("capacity", &self.capacity()).finish_non_exhaustive()
    }
}

/// Keeps the publisher away from one snapshot.
pub(super) struct Pin<'a> {
    header: &'a Header,
    number: usize,
    /// Without one, the pin is counted.
    hazard: Option<&'a AtomicUsize>,
}

impl Header {
    /// Fails if the caller's hazard slot is in use, or a publication comes in between.
    #[inline(always)]
    fn pin_by_hazard(&self) -> Option<Pin<'_>> {
        let number = self.latest.load(Ordering::Relaxed) % SNAPSHOTS;
        let hazard = self.hazards.protect(number)?;
        // SeqCst: pairs with the fence in `HazardSlots::protects`, which follows the swap that replaced
        // the snapshot. It also acquires from the swap that published it.
        if self.latest.load(Ordering::SeqCst) % SNAPSHOTS != number {
            hazard::clear(hazard);
            return None;
        }
        Some(Pin { header: self, number, hazard: Some(hazard) })
    }
}

impl Drop for Pin<'_> {
    #[inline]
    fn drop(&mut self) {
        // The tree may have been read up to here.
        self.header.shadow.read(self.number..self.number + 1);
        match self.hazard {
            Some(hazard) => hazard::clear(hazard),
            None => rotation::unpin(&self.header.unpins, self.number),
        }
    }
}
