//! A record ring that holds its own memory.

use core::{cell::UnsafeCell, fmt, ptr::NonNull};

use super::{
    Consumer, Geometry, Lane, PushError, RecordRingView, Reservation,
    layout::{Header, LaneState},
};
use crate::{
    ClaimError,
    ring::lanes::Line,
    sync::{Shadow, array_of, const_fn},
};

/// A record ring of `LANES` lanes of `LANE_BYTES` each, within the bounds of [`Geometry`].
///
/// ```compile_fail,E0080
/// # use sigring_core::ring::record::RecordRing;
/// static NOT_A_POWER_OF_TWO: RecordRing<4, 1000> = RecordRing::new();
/// ```
pub struct RecordRing<const LANES: usize, const LANE_BYTES: usize> {
    header: Line<Header>,
    lanes: [LaneState; LANES],
    data: Data<[[u8; LANE_BYTES]; LANES]>,
    shadow: Shadow,
}

#[repr(C, align(8))]
struct Data<T>(UnsafeCell<T>);

// SAFETY: `data` is reached only through a view, which gives each byte to one side at a time.
unsafe impl<const LANES: usize, const LANE_BYTES: usize> Sync for RecordRing<LANES, LANE_BYTES> {}

impl<const LANES: usize, const LANE_BYTES: usize> RecordRing<LANES, LANE_BYTES> {
    const_fn! {
        /// An empty ring.
        ///
        /// **Handler-safe.**
        pub fn new() -> Self {
            const {
                let geometry = Geometry { lanes: LANES, lane_bytes: LANE_BYTES };
                assert!(geometry.is_valid(), "a record ring does not come in this geometry");
            }
            Self {
                header: Line(Header::new()),
                lanes: array_of![LaneState::new(); LANES],
                data: Data(UnsafeCell::new([[0; LANE_BYTES]; LANES])),
                shadow: Shadow::new(LANES * LANE_BYTES),
            }
        }
    }

    /// The ring without its size in the type.
    ///
    /// **Handler-safe.**
    #[inline]
    pub fn view(&self) -> RecordRingView<'_> {
        let data = NonNull::from(&self.data).cast();
        // SAFETY: `data` is 8-aligned, in a cell, and holds a valid geometry's bytes, as `new`
        // checked. Only views of `self` use it.
        unsafe { RecordRingView::new(&self.header, &self.lanes, data, LANE_BYTES, &self.shadow) }
    }

    /// See [`RecordRingView::push`]. **Handler-safe.**
    ///
    /// # Errors
    ///
    /// The [`PushError`] says why the record was refused, which is counted as dropped.
    #[inline]
    pub fn push(&self, record: &[u8]) -> Result<(), PushError> {
        self.view().push(record)
    }

    /// See [`RecordRingView::reserve`]. **Handler-safe.**
    ///
    /// # Errors
    ///
    /// The [`PushError`] says why the record was refused, which is counted as dropped.
    #[inline]
    pub fn reserve(&self, len: usize) -> Result<Reservation<'_>, PushError> {
        self.view().reserve(len)
    }

    /// See [`RecordRingView::lane`]. **Handler-safe.**
    pub fn lane(&self) -> Option<Lane<'_>> {
        self.view().lane()
    }

    /// See [`RecordRingView::consumer`]. **Handler-safe.**
    ///
    /// # Errors
    ///
    /// [`ClaimError`] while the ring has another consumer.
    pub fn consumer(&self) -> Result<Consumer<'_>, ClaimError> {
        self.view().consumer()
    }

    /// See [`RecordRingView::dropped`]. **Handler-safe.**
    pub fn dropped(&self) -> u64 {
        self.view().dropped()
    }
}

impl<const LANES: usize, const LANE_BYTES: usize> fmt::Debug for RecordRing<LANES, LANE_BYTES> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.view().fmt(f)
    }
}

impl<const LANES: usize, const LANE_BYTES: usize> Default for RecordRing<LANES, LANE_BYTES> {
    fn default() -> Self {
        Self::new()
    }
}
