//! A flight recorder that holds its own memory.

use core::fmt;

use super::{
    FlightRecorderView, Geometry, Lane, PushError, Record, Summary,
    layout::{CELL, Cell, Header, LaneState},
};
use crate::{
    MemoryError,
    ring::lanes::Line,
    sync::{array_of, const_fn},
};

/// A flight recorder of `LANES` lanes of `LANE_BYTES` each, within the bounds of [`Geometry`].
///
/// Its bytes are those that [`FlightRecorderView::attach`] takes, so it can be read from a dump.
/// Firmware puts it in a section that start-up does not clear, and calls
/// [`recover`](FlightRecorderView::recover) before the first push.
///
/// ```compile_fail,E0080
/// # use sigring_core::ring::flight::FlightRecorder;
/// static NOT_A_POWER_OF_TWO: FlightRecorder<4, 1000> = FlightRecorder::new();
/// ```
#[repr(C)]
pub struct FlightRecorder<const LANES: usize, const LANE_BYTES: usize> {
    header: Line<Header>,
    lanes: [Line<LaneState>; LANES],
    cells: Cells<LANES, LANE_BYTES>,
}

impl<const LANES: usize, const LANE_BYTES: usize> FlightRecorder<LANES, LANE_BYTES> {
    const_fn! {
        /// An empty recorder.
        ///
        /// **Handler-safe.**
        pub fn new() -> Self {
            const {
                let geometry = Geometry { lanes: LANES, lane_bytes: LANE_BYTES };
                assert!(geometry.is_valid(), "a flight recorder does not come in this geometry");
            }
            let lanes = array_of![Line(LaneState::new()); LANES];
            Self { header: Line(Header::new()), lanes, cells: Cells::new() }
        }
    }

    /// The recorder without its size in the type.
    ///
    /// **Handler-safe.**
    #[inline]
    pub fn view(&self) -> FlightRecorderView<'_> {
        FlightRecorderView::new(&self.header, &self.lanes, self.cells.get(), LANE_BYTES)
    }

    /// See [`FlightRecorderView::push`]. **Handler-safe.**
    ///
    /// # Errors
    ///
    /// The [`PushError`] says why the record was refused, which is counted as dropped.
    #[inline]
    pub fn push(&self, record: &[u8]) -> Result<(), PushError> {
        self.view().push(record)
    }

    /// See [`FlightRecorderView::lane`]. **Handler-safe.**
    pub fn lane(&self) -> Option<Lane<'_>> {
        self.view().lane()
    }

    /// See [`FlightRecorderView::snapshot`]. **Handler-safe**, if `visit` is.
    ///
    /// # Errors
    ///
    /// [`MemoryError::TooSmall`] if `buffer` is shorter than a lane, and
    /// [`MemoryError::BadCapacity`] if the memory holds a recorder of another geometry.
    pub fn snapshot(
        &self,
        buffer: &mut [u8],
        visit: impl FnMut(Record<'_>),
    ) -> Result<Summary, MemoryError> {
        self.view().snapshot(buffer, visit)
    }

    /// See [`FlightRecorderView::dropped`]. **Handler-safe.**
    pub fn dropped(&self) -> u64 {
        self.view().dropped()
    }
}

impl<const LANES: usize, const LANE_BYTES: usize> fmt::Debug for FlightRecorder<LANES, LANE_BYTES> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.view().fmt(f)
    }
}

impl<const LANES: usize, const LANE_BYTES: usize> Default for FlightRecorder<LANES, LANE_BYTES> {
    fn default() -> Self {
        Self::new()
    }
}

/// Bytes that stand for cells, since an array's length cannot be computed from a parameter.
#[cfg(not(loom))]
#[repr(C, align(8))]
struct Cells<const LANES: usize, const BYTES: usize>(core::cell::UnsafeCell<[[u8; BYTES]; LANES]>);

// SAFETY: the bytes are reached only as cells, which are atomics.
#[cfg(not(loom))]
unsafe impl<const LANES: usize, const BYTES: usize> Sync for Cells<LANES, BYTES> {}

#[cfg(not(loom))]
impl<const LANES: usize, const BYTES: usize> Cells<LANES, BYTES> {
    const fn new() -> Self {
        Self(core::cell::UnsafeCell::new([[0; BYTES]; LANES]))
    }

    #[inline]
    fn get(&self) -> &[Cell] {
        // SAFETY: the bytes are that many cells long, aligned as they are, and may be shared.
        unsafe { core::slice::from_raw_parts(self.0.get().cast(), LANES * BYTES / CELL) }
    }
}

#[cfg(loom)]
struct Cells<const LANES: usize, const BYTES: usize>(std::vec::Vec<Cell>);

#[cfg(loom)]
impl<const LANES: usize, const BYTES: usize> Cells<LANES, BYTES> {
    fn new() -> Self {
        Self((0..LANES * BYTES / CELL).map(|_| Cell::new()).collect())
    }

    fn get(&self) -> &[Cell] {
        &self.0
    }
}
