//! A borrowed flight recorder, wherever its memory is.

use core::{alloc::Layout, fmt, num::NonZeroU32};

use super::{
    Geometry, Owner,
    layout::{CELL, COUNT_SHIFT, Cell, Header, LaneState, Trailer},
};
use crate::{
    MemoryError,
    prefault::touch_value,
    ring::lanes::{ANONYMOUS, Line, max_record_len},
    sync::Ordering,
};

/// A flight recorder in a [`FlightRecorder`](super::FlightRecorder), in the caller's memory, or in
/// memory shared between processes.
#[derive(Clone, Copy)]
pub struct FlightRecorderView<'a> {
    pub(super) header: &'a Header,
    pub(super) owner: &'a Owner,
    lanes: &'a [Line<LaneState>],
    cells: &'a [Cell],
    lane_bytes: u32,
}

impl<'a> FlightRecorderView<'a> {
    /// `cells` has `lane_bytes` for each lane, and that is a valid geometry.
    #[inline]
    pub(super) fn new(
        header: &'a Header,
        lanes: &'a [Line<LaneState>],
        cells: &'a [Cell],
        lane_bytes: usize,
    ) -> Self {
        Self { header, owner: &ANONYMOUS, lanes, cells, lane_bytes: lane_bytes as u32 }
    }

    /// The size and alignment of a recorder.
    ///
    /// **Handler-safe.**
    ///
    /// # Errors
    ///
    /// [`MemoryError::BadCapacity`] if it does not come in this size.
    pub fn layout(geometry: Geometry) -> Result<Layout, MemoryError> {
        Ok(geometry.parts::<Header, Line<LaneState>>()?.0)
    }

    /// Sets up an empty recorder in `memory`.
    ///
    /// **Not for handlers:** it clears the whole recorder.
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
        let recorder = unsafe {
            Self::attach(core::ptr::NonNull::slice_from_raw_parts(start, layout.size()), geometry)
        }?;
        recorder.header.stamp(geometry);
        Ok(recorder)
    }

    /// Joins a recorder that other processes may be using, or have left behind. All-zero memory is
    /// an empty one, and takes the geometry of its first writer: this call writes nothing. Garbage
    /// reads as empty, and refuses pushes until [`recover`](Self::recover).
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
    /// `memory` stays mapped for `'a`, so a file behind it must not shrink. It is writable, unless
    /// the view only takes snapshots and answers queries. No content leads outside it.
    #[cfg(not(loom))]
    pub unsafe fn attach(
        memory: core::ptr::NonNull<[u8]>,
        geometry: Geometry,
    ) -> Result<Self, MemoryError> {
        use core::slice::from_raw_parts;

        let (layout, states, data) = geometry.parts::<Header, Line<LaneState>>()?;
        let start = crate::memory::fit(memory, layout)?.as_ptr();
        let cells = geometry.lanes * (geometry.lane_bytes / CELL);
        // SAFETY: `fit` found room for `layout`, which places these three parts. They are atomics,
        // valid at any value. The caller vouches for the memory's life.
        let view = unsafe {
            let lanes = from_raw_parts(start.add(states).cast(), geometry.lanes);
            let cells = from_raw_parts(start.add(data).cast(), cells);
            Self::new(&*start.cast(), lanes, cells, geometry.lane_bytes)
        };
        view.check_geometry().map(|_| view)
    }

    /// The same recorder, claiming lanes in `owner`'s name.
    ///
    /// **Handler-safe.**
    #[must_use]
    pub fn with_owner(self, owner: &'a Owner) -> Self {
        Self { owner, ..self }
    }

    /// The number and length of the lanes.
    ///
    /// **Handler-safe.**
    #[inline]
    pub fn geometry(&self) -> Geometry {
        Geometry { lanes: self.lanes.len(), lane_bytes: self.lane_bytes as usize }
    }

    /// The longest record: half a lane less 8 bytes, so that no push overwrites the one before it.
    ///
    /// **Handler-safe.**
    #[inline]
    pub fn max_record_len(&self) -> usize {
        max_record_len(self.lane_bytes)
    }

    /// How many records were refused, which those that were overwritten are not. It only grows, and
    /// reads `u64::MAX` once it has overflowed.
    ///
    /// **Handler-safe.**
    pub fn dropped(&self) -> u64 {
        if self.header.stamped().is_some() { self.header.dropped.get() } else { 0 }
    }

    /// Takes its page faults now, and changes nothing. See [`prefault`](crate::prefault).
    ///
    /// **Not for handlers:** it visits every page.
    pub fn prefault(&self) {
        // SAFETY: they are atomics, and `attach` asks for writable memory if a view does more than read.
        unsafe {
            touch_value(self.header);
            touch_value(self.lanes);
            touch_value(self.cells);
        }
    }

    /// Frees each lane whose owner `is_gone`, and returns their number. Its records stay.
    ///
    /// **Handler-safe**, if `is_gone` is.
    ///
    /// # Safety
    ///
    /// `is_gone` returns true only on proof that no writer with that id will run again, such as the
    /// death or exec of its process. A time-out is no proof.
    pub unsafe fn reclaim(&self, mut is_gone: impl FnMut(NonZeroU32) -> bool) -> usize {
        self.lanes.iter().filter(|lane| lane.holder.reclaim(&mut is_gone)).count()
    }

    /// Makes memory that has come through a reset fit for writers. It frees every lane, keeps the
    /// records, and clears whatever is garbage. Returns whether it found a recorder that was used.
    ///
    /// Garbage is told by the header and by each lane's cursors. A record's bytes have no checksum.
    ///
    /// **Not for handlers:** it may clear the whole recorder.
    ///
    /// # Safety
    ///
    /// No writer is using the recorder, or holds a lane that it will use again.
    pub unsafe fn recover(&self) -> bool {
        let is_stamped = self.is_stamped();
        let was_used =
            is_stamped && (self.dropped() != 0 || self.lane_views().any(LaneView::is_used));
        for lane in self.lane_views() {
            if !(is_stamped && lane.is_sound()) {
                lane.clear();
            }
            lane.state.holder.give_back();
        }
        // Last, so that another reset meanwhile still finds garbage.
        if !is_stamped {
            self.header.clear();
            self.header.stamp(self.geometry());
        }
        was_used
    }

    /// Moves an unused recorder's cursors, so that tests can reach their wraps. Each lane then
    /// reads as if `count` records were overwritten.
    #[doc(hidden)]
    pub fn start_at(&self, position: u32, count: u64) {
        self.header.stamp(self.geometry());
        for lane in self.lane_views() {
            let (state, low) = (lane.state, count as u32);
            lane.cell(position.wrapping_sub(1))
                .store(Trailer { len: u32::MAX, count: low }.to_bytes());
            state.head.store(position, Ordering::Relaxed);
            state.frontier.store(position, Ordering::Relaxed);
            state.count.store(low, Ordering::Relaxed);
            state.count_high.store((count >> COUNT_SHIFT) as u32, Ordering::Relaxed);
        }
    }

    #[inline]
    pub(super) fn is_stamped(&self) -> bool {
        self.header.has_stamp(self.geometry())
    }

    /// Whether there is a stamp, unless it is of another geometry.
    #[inline]
    pub(super) fn check_geometry(&self) -> Result<bool, MemoryError> {
        match self.header.stamped() {
            Some(stamped) if stamped != self.geometry() => Err(MemoryError::BadCapacity),
            stamped => Ok(stamped.is_some()),
        }
    }

    /// Each lane, in order.
    #[inline]
    pub(super) fn lane_views(self) -> impl Iterator<Item = LaneView<'a>> {
        let len = self.lane_bytes as usize / CELL;
        self.lanes.iter().enumerate().map_while(move |(index, state)| {
            let cells = self.cells.get(index * len..)?.get(..len)?;
            (len != 0).then_some(LaneView { state, cells })
        })
    }
}

impl fmt::Debug for FlightRecorderView<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FlightRecorder")
            .field("geometry", &self.geometry())
            .field("dropped", &self.dropped())
            .finish_non_exhaustive()
    }
}

/// One lane's state and cells.
#[derive(Clone, Copy)]
pub(super) struct LaneView<'a> {
    pub(super) state: &'a LaneState,
    /// A power of two of them.
    cells: &'a [Cell],
}

impl<'a> LaneView<'a> {
    #[inline]
    pub(super) fn len(&self) -> u32 {
        self.cells.len() as u32
    }

    #[inline]
    pub(super) fn cell(&self, position: u32) -> &'a Cell {
        // SAFETY: `lane_views` makes no empty lane, so the mask leaves an index inside it.
        unsafe { self.cells.get_unchecked(self.offset(position)) }
    }

    /// All the cells, starting with the one at `position`.
    #[inline]
    pub(super) fn cells_from(&self, position: u32) -> [&'a [Cell]; 2] {
        let (before, after) =
            self.cells.split_at_checked(self.offset(position)).unwrap_or_default();
        [after, before]
    }

    #[inline]
    pub(super) fn trailer_before(&self, position: u32) -> Trailer {
        Trailer::from_bytes(self.cell(position.wrapping_sub(1)).load())
    }

    #[inline]
    fn offset(&self, position: u32) -> usize {
        position as usize & self.cells.len().wrapping_sub(1)
    }

    fn is_used(self) -> bool {
        let LaneState { head, eras, count_high, .. } = self.state;
        [head, eras, count_high].iter().any(|word| word.load(Ordering::Relaxed) != 0)
    }

    /// Whether the cursors of a lane at rest are as some writer could have left them.
    fn is_sound(&self) -> bool {
        let head = self.state.head.load(Ordering::Relaxed);
        let count = self.state.count.load(Ordering::Relaxed);
        self.state.frontier.load(Ordering::Relaxed).wrapping_sub(head) <= self.len() / 2
            && self.trailer_before(head).count.wrapping_sub(count) <= 1
    }

    fn clear(&self) {
        self.cells.iter().for_each(|cell| cell.store([0; CELL]));
        let LaneState { holder: _, head, frontier, eras, count, count_high } = self.state;
        for word in [count_high, eras, count, frontier, head] {
            word.store(0, Ordering::Relaxed);
        }
    }
}
