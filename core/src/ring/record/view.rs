//! A borrowed record ring, wherever its memory is.

use core::{alloc::Layout, fmt, ops::Range, ptr::NonNull};

use super::{
    Geometry, Owner,
    layout::{Header, LaneState, PREFIX},
};
use crate::{
    MemoryError,
    prefault::{prefault, touch_value},
    ring::lanes::{ANONYMOUS, max_record_len},
    sync::{Ordering, Shadow},
};

/// A record ring in a [`RecordRing`](super::RecordRing), in the caller's memory, or in memory
/// shared between processes. The geometry is in the view, out of other processes' reach.
#[derive(Clone, Copy)]
pub struct RecordRingView<'a> {
    pub(super) header: &'a Header,
    pub(super) lanes: &'a [LaneState],
    pub(super) owner: &'a Owner,
    data: NonNull<u8>,
    lane_bytes: u32,
    shadow: &'a Shadow,
}

// SAFETY: a byte of `data` belongs either to the one writer that owns its lane or to the one
// consumer, and changes hands through `head` and `tail`.
unsafe impl Send for RecordRingView<'_> {}
// SAFETY: as for `Send`.
unsafe impl Sync for RecordRingView<'_> {}

impl<'a> RecordRingView<'a> {
    /// # Safety
    ///
    /// For `'a`, `data` is 8-aligned, initialized, writable, `lane_bytes` long for each lane, and
    /// used only by views with this header and these lanes. The geometry is valid.
    #[inline]
    pub(super) unsafe fn new(
        header: &'a Header,
        lanes: &'a [LaneState],
        data: NonNull<u8>,
        lane_bytes: usize,
        shadow: &'a Shadow,
    ) -> Self {
        Self { header, lanes, owner: &ANONYMOUS, data, lane_bytes: lane_bytes as u32, shadow }
    }

    /// The size and alignment of a ring.
    ///
    /// **Handler-safe.**
    ///
    /// # Errors
    ///
    /// [`MemoryError::BadCapacity`] if it does not come in this size.
    pub fn layout(geometry: Geometry) -> Result<Layout, MemoryError> {
        Ok(geometry.parts::<Header, LaneState>()?.0)
    }

    /// Sets up an empty ring in `memory`.
    ///
    /// **Not for handlers:** it clears the whole ring.
    ///
    /// # Errors
    ///
    /// As for [`layout`](Self::layout), and if `memory` is too short or misaligned for that layout.
    #[cfg(not(loom))]
    pub fn init(
        memory: &'a mut [core::mem::MaybeUninit<u8>],
        geometry: Geometry,
    ) -> Result<Self, MemoryError> {
        let layout = Self::layout(geometry)?;
        let start = crate::memory::zeroed(memory, layout)?;
        // SAFETY: the memory is all zero, and borrowed exclusively for `'a`.
        unsafe { Self::attach(NonNull::slice_from_raw_parts(start, layout.size()), geometry) }
    }

    /// Joins a ring that other processes may be using. All-zero memory is an empty ring, and takes
    /// the geometry of whoever comes first.
    ///
    /// **Handler-safe.**
    ///
    /// # Errors
    ///
    /// As for [`init`](Self::init), and [`MemoryError::BadCapacity`] if the memory holds one of
    /// another size.
    ///
    /// # Safety
    ///
    /// `memory` stays mapped and writable for `'a`, so a file behind it must be sealed against
    /// shrinking. It is all zero or a ring, built for the same target.
    ///
    /// Every index read from the memory is checked, so no content leads outside it. A consumer that
    /// does not trust the other processes must also keep
    /// [private cursors](super::Consumer::with_private_cursors), and read only through
    /// [`Record::copy_to`](super::Record::copy_to).
    #[cfg(not(loom))]
    pub unsafe fn attach(memory: NonNull<[u8]>, geometry: Geometry) -> Result<Self, MemoryError> {
        let (layout, states, data) = geometry.parts::<Header, LaneState>()?;
        let start = crate::memory::fit(memory, layout)?;
        // SAFETY: `fit` found room for `layout`, which places these three parts. The header and the
        // states are atomics, valid at any value. The caller vouches for the memory's life.
        let ring = unsafe {
            let header = start.cast::<Header>().as_ref();
            let lanes = NonNull::slice_from_raw_parts(start.add(states).cast(), geometry.lanes);
            let shadow = const { &Shadow::new(0) };
            Self::new(header, lanes.as_ref(), start.add(data), geometry.lane_bytes, shadow)
        };
        ring.check_stamp().map(|()| ring)
    }

    /// Release 0.1 left no stamp. A ring that it has written to gets none, since a wrong one would
    /// lock the right geometry out.
    #[cfg(not(loom))]
    fn check_stamp(&self) -> Result<(), MemoryError> {
        let first = &self.lanes.first().ok_or(MemoryError::BadCapacity)?.writer;
        let size = self.lane_bytes.trailing_zeros() << 17 | self.lanes.len() as u32;
        // Acquire: pairs with the Release in `Reservation::try_commit`, to see that writer's stamp.
        let is_unused = crate::sync::acquired(first.head.load(Ordering::Relaxed)) == 0;
        if is_unused { first.stamp.set(size) } else { first.stamp.check(size) }
    }

    /// The same ring, claiming lanes and the consumer's end in `owner`'s name.
    ///
    /// **Handler-safe.**
    #[must_use]
    pub fn with_owner(self, owner: &'a Owner) -> Self {
        Self { owner, ..self }
    }

    /// The number and length of the lanes.
    ///
    /// **Handler-safe.**
    pub fn geometry(&self) -> Geometry {
        Geometry { lanes: self.lanes.len(), lane_bytes: self.lane_bytes as usize }
    }

    /// The longest record: half a lane less 8 bytes, which an empty lane takes wherever its cursor
    /// stands.
    ///
    /// **Handler-safe.**
    #[inline]
    pub fn max_record_len(&self) -> usize {
        max_record_len(self.lane_bytes)
    }

    /// How many records were refused, or reserved and not committed. It only grows, and reads
    /// `u64::MAX` once it has overflowed.
    ///
    /// **Handler-safe.**
    pub fn dropped(&self) -> u64 {
        self.header.dropped.get()
    }

    /// Takes its page faults now, and changes nothing. See [`prefault`](crate::prefault).
    ///
    /// **Not for handlers:** it visits every page.
    pub fn prefault(&self) {
        // SAFETY: a ring's three parts are writable.
        unsafe {
            touch_value(self.header);
            touch_value(self.lanes);
            let len = self.lanes.len() * self.lane_bytes as usize;
            prefault(NonNull::slice_from_raw_parts(self.data, len));
        }
    }

    /// Moves an unused ring's cursors, so that tests can reach the wrap of `u32`.
    ///
    /// # Safety
    ///
    /// Nothing else is using the ring.
    #[doc(hidden)]
    pub unsafe fn start_at(&self, position: u32) {
        for lane in self.lanes {
            for cursor in [&lane.writer.head, &lane.writer.cached_tail, &*lane.tail] {
                cursor.store(position & !(PREFIX - 1), Ordering::Relaxed);
            }
        }
    }

    /// Sets an unused ring's count of drops, so that tests can reach its overflow.
    #[doc(hidden)]
    pub fn start_dropped_at(&self, dropped: usize) {
        self.header.dropped.start_at(dropped);
    }

    /// Each lane, in order.
    #[inline]
    pub(super) fn lane_views(self) -> impl Iterator<Item = LaneView<'a>> {
        (0..self.lanes.len()).map_while(move |index| self.lane_view(index))
    }

    #[inline]
    pub(super) fn lane_view(&self, index: usize) -> Option<LaneView<'a>> {
        let state = self.lanes.get(index)?;
        let first_byte = index * self.lane_bytes as usize;
        // SAFETY: `data` holds `lane_bytes` for each of `lanes`.
        let data = unsafe { self.data.add(first_byte) };
        Some(LaneView { state, data, len: self.lane_bytes, shadow: (self.shadow, first_byte) })
    }
}

impl fmt::Debug for RecordRingView<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RecordRing")
            .field("geometry", &self.geometry())
            .field("dropped", &self.dropped())
            .finish_non_exhaustive()
    }
}

/// One lane's state and bytes.
#[derive(Clone, Copy)]
pub(super) struct LaneView<'a> {
    pub(super) state: &'a LaneState,
    pub(super) len: u32,
    data: NonNull<u8>,
    shadow: (&'a Shadow, usize),
}

// SAFETY: as for `RecordRingView`.
unsafe impl Send for LaneView<'_> {}

impl LaneView<'_> {
    /// Where `position` falls in the lane: 8-aligned and inside it, whatever the position.
    #[inline]
    pub(super) fn offset(&self, position: u32) -> u32 {
        position & self.len.wrapping_sub(PREFIX)
    }

    /// The byte at `position`, for reading `len` bytes from there.
    #[inline]
    pub(super) fn readable(&self, position: u32, len: u32) -> NonNull<u8> {
        self.shadow.0.read(self.shadow_range(position, len));
        self.pointer(position)
    }

    /// The byte at `position`, for writing `len` bytes from there.
    #[inline]
    pub(super) fn writable(&self, position: u32, len: u32) -> NonNull<u8> {
        self.shadow.0.write(self.shadow_range(position, len));
        self.pointer(position)
    }

    #[inline]
    fn pointer(&self, position: u32) -> NonNull<u8> {
        // SAFETY: an offset is less than the lane's length.
        unsafe { self.data.add(self.offset(position) as usize) }
    }

    #[inline]
    fn shadow_range(&self, position: u32, len: u32) -> Range<usize> {
        let start = self.shadow.1.wrapping_add(self.offset(position) as usize);
        start..start.wrapping_add(len as usize)
    }
}
