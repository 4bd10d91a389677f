//! Named counters of a program's progress, for causal profiling.
//!
//! ```
//! use sigring_core::progress::{Kind, ProgressPoints};
//!
//! static POINTS: ProgressPoints = ProgressPoints::new();
//!
//! POINTS.point(Kind::Throughput, b"request").unwrap().visit();
//! POINTS.point(Kind::Throughput, b"request").unwrap().visit();
//!
//! let point = POINTS.iter().next().unwrap();
//! assert_eq!((point.kind(), point.visits()), (Some(Kind::Throughput), 2));
//! assert!(point.name().eq(*b"request"));
//! ```

use core::fmt;

use crate::sync::{AtomicU32, AtomicU64, Losses, Ordering, array_of, const_fn};

const POINTS: usize = if cfg!(loom) { 2 } else { 64 };
const NAME_WORDS: usize = if cfg!(loom) { 1 } else { 12 };

/// What a visit means. The numbers are those of Coz's interface.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Kind {
    /// A unit of work is done.
    Throughput = 1,
    /// A request begins.
    Begin = 2,
    /// A request of the same name ends.
    End = 3,
}

impl Kind {
    /// The kind with this number. **Handler-safe.**
    pub fn from_number(number: u32) -> Option<Self> {
        [Self::Throughput, Self::Begin, Self::End].into_iter().find(|kind| *kind as u32 == number)
    }
}

/// One counter. It starts with two words as Coz's does, so a pointer to it serves `coz.h`.
#[repr(C, align(128))]
pub struct Point {
    visits: AtomicU64,
    reserved: AtomicU64,
    /// The hash of the kind and the whole name, or zero for a free place. It is set once.
    key: AtomicU64,
    /// Zero until the name is written. Then the kind, and above its 8 bits the name's length.
    label: AtomicU32,
    name: [AtomicU64; NAME_WORDS],
}

impl Point {
    /// Counts a visit. **Handler-safe.**
    #[inline]
    pub fn visit(&self) {
        self.visits.fetch_add(1, Ordering::Relaxed);
    }

    /// It only grows. **Handler-safe.**
    #[inline]
    pub fn visits(&self) -> u64 {
        self.visits.load(Ordering::Relaxed)
    }

    fn label(&self) -> u32 {
        // Acquire: pairs with the Release in `set_label`, for the name.
        self.label.load(Ordering::Acquire)
    }

    /// `None`, and the name is empty, while the point is still being made. **Handler-safe.**
    pub fn kind(&self) -> Option<Kind> {
        Kind::from_number(self.label() & 0xff)
    }

    /// Up to [`ProgressPoints::NAME_BYTES`] of its name. **Handler-safe.**
    pub fn name(&self) -> impl Iterator<Item = u8> {
        let len = (self.label() >> 8) as usize;
        self.name.iter().flat_map(|word| word.load(Ordering::Relaxed).to_le_bytes()).take(len)
    }

    /// Whether this is the place of `key`, which it becomes if it is free.
    fn claim(&self, key: u64) -> bool {
        // A load first: even a failed exchange takes the cache line from the point's visitors.
        let holder = match self.key.load(Ordering::Relaxed) {
            0 => self.key.compare_exchange(0, key, Ordering::Relaxed, Ordering::Relaxed),
            holder => Err(holder),
        };
        holder.is_ok() || holder == Err(key)
    }

    /// Callers that race write the same values, so none has to wait for another.
    fn set_label(&self, kind: Kind, name: &[u8]) {
        for (word, bytes) in self.name.iter().zip(name.chunks(8)) {
            word.store(
                bytes.iter().rfold(0, |word, byte| word << 8 | u64::from(*byte)),
                Ordering::Relaxed,
            );
        }
        let len = name.len().min(ProgressPoints::NAME_BYTES) as u32;
        // Release: pairs with the Acquire in `label`.
        self.label.store(len << 8 | kind as u32, Ordering::Release);
    }
}

#[cfg(not(loom))]
static_assertions::const_assert!(
    size_of::<Point>() == 128 && core::mem::offset_of!(Point, visits) == 0
);

/// Up to [`CAPACITY`](Self::CAPACITY) counters, found by kind and name. It starts as all zero and is
/// valid at any value, so it can lie in memory shared between processes.
///
/// Names are told apart by a 64-bit hash. A call that is never resumed costs at most the place of
/// its own point, which the next call for that name completes.
#[repr(C)]
pub struct ProgressPoints {
    points: [Point; POINTS],
    dropped: Losses,
}

impl ProgressPoints {
    /// How many points there can be.
    pub const CAPACITY: usize = POINTS;
    /// How much of a name is kept.
    pub const NAME_BYTES: usize = 8 * NAME_WORDS;

    const_fn! {
        /// No points. **Handler-safe.**
        pub fn new() -> Self {
            let points = array_of![
                Point {
                    visits: AtomicU64::new(0),
                    reserved: AtomicU64::new(0),
                    key: AtomicU64::new(0),
                    label: AtomicU32::new(0),
                    name: array_of![AtomicU64::new(0); NAME_WORDS],
                };
                POINTS
            ];
            Self { points, dropped: Losses::new() }
        }
    }

    /// Finds or makes a point. `None`, which is counted, if there is no room. It may visit every
    /// place, so keep the result. **Handler-safe.**
    pub fn point(&self, kind: Kind, name: &[u8]) -> Option<&Point> {
        // FNV-1a.
        let step = |hash: u64, byte: &u8| (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3);
        let key = name.iter().chain(&[kind as u8]).fold(0xcbf2_9ce4_8422_2325, step).max(1);
        let found = self.points.iter().find(|point| point.claim(key));
        match found {
            Some(point) if point.label() == 0 => point.set_label(kind, name),
            Some(_) => {}
            None => self.dropped.add(1),
        }
        found
    }

    /// The points, oldest first. Each keeps its place in that order. It visits them all.
    /// **Handler-safe.**
    pub fn iter(&self) -> impl Iterator<Item = &Point> {
        self.points.iter().take_while(|point| point.key.load(Ordering::Relaxed) != 0)
    }

    /// How many calls found no room. **Handler-safe.**
    pub fn dropped(&self) -> u64 {
        self.dropped.get()
    }
}

impl Default for ProgressPoints {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Point {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Point");
        fields.field("kind", &self.kind()).field("visits", &self.visits()).finish_non_exhaustive()
    }
}

impl fmt::Debug for ProgressPoints {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}
