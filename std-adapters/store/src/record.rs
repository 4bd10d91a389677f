//! A record, and its bytes.

use std::{fmt, iter};

/// The most values that one record holds.
pub const MAX_VALUES: usize = 1 << 20;

/// Dispatch id, kernel id, the mask of details and the count of values.
const FIXED_LEN: usize = 20;
const VALUE_LEN: usize = 12;

/// A counter's name in one store, from [`Store::counter`](super::Store::counter).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CounterId(pub u32);

/// A kernel's name in one store, from [`Store::kernel`](super::Store::kernel).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct KernelId(pub u32);

/// Where a record is: its offset in the file. It converts to and from `u64`, and holds for as long
/// as the file does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Position(pub(super) u64);

impl Position {
    /// The position of every record without values. It reads back as [`Record::default`].
    pub const EMPTY: Self = Self(0);
}

impl From<u64> for Position {
    fn from(offset: u64) -> Self {
        Self(offset)
    }
}

impl From<Position> for u64 {
    fn from(position: Position) -> Self {
        position.0
    }
}

/// Something that may be known about a dispatch.
// Each number is a bit of the file format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Detail {
    /// When the kernel started, in nanoseconds.
    Start = 0,
    /// When it ended, in nanoseconds.
    End = 1,
    /// The GPU that ran it.
    Agent = 2,
    /// The queue that it came through.
    Queue = 3,
    /// The process that launched it.
    Process = 4,
    /// The thread that launched it.
    Thread = 5,
    /// The id that ties it to a call in an API trace.
    Correlation = 6,
    /// Work-items in the grid.
    GridSize = 7,
    /// Work-items in a workgroup.
    WorkgroupSize = 8,
    /// Bytes of local data share for each workgroup.
    LdsSize = 9,
    /// Bytes of scratch memory for each work-item.
    ScratchSize = 10,
    /// Vector registers.
    Vgprs = 11,
    /// Accumulation vector registers.
    AccumVgprs = 12,
    /// Scalar registers.
    Sgprs = 13,
    /// Work-items in a wave.
    WaveSize = 14,
    /// The handle of the counter request that the record answers.
    Handle = 15,
}

const DETAILS: usize = Detail::Handle as usize + 1;

/// One launch of a kernel. Its methods may be called in a signal handler.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Dispatch {
    /// The launch's number. It recurs when the launch is replayed for another pass.
    pub id: u64,
    /// The kernel.
    pub kernel: KernelId,
    /// A bit for each [`Detail`] that is known. The others are zero in `details`.
    known: u32,
    details: [u64; DETAILS],
}

impl Dispatch {
    /// A dispatch with no details.
    #[inline]
    pub const fn new(id: u64, kernel: KernelId) -> Self {
        Self { id, kernel, known: 0, details: [0; DETAILS] }
    }

    /// The same dispatch, with `detail` set.
    #[inline]
    #[must_use]
    pub const fn with(mut self, detail: Detail, value: u64) -> Self {
        self.known |= 1 << detail as u32;
        self.details[detail as usize] = value;
        self
    }

    /// A detail, if it is known.
    #[inline]
    pub fn get(&self, detail: Detail) -> Option<u64> {
        (self.known & 1 << detail as u32 != 0).then_some(self.details[detail as usize])
    }
}

impl fmt::Debug for Dispatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let details: Vec<_> = bits(self.known).map(|bit| (bit, self.details[bit])).collect();
        f.debug_struct("Dispatch")
            .field("id", &self.id)
            .field("kernel", &self.kernel)
            .field("details", &details)
            .finish()
    }
}

/// The counter values of one dispatch.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Record {
    /// The dispatch.
    pub dispatch: Dispatch,
    /// The values, in the order in which they were appended, bit for bit.
    pub values: Vec<(CounterId, f64)>,
}

#[inline]
fn bits(mut mask: u32) -> impl Iterator<Item = usize> {
    iter::from_fn(move || {
        let bit = (mask != 0).then(|| mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        bit
    })
}

#[inline]
pub(super) fn encoded_len(dispatch: &Dispatch, values: usize) -> usize {
    FIXED_LEN + 8 * dispatch.known.count_ones() as usize + VALUE_LEN * values
}

/// Fills `body`, which has the [`encoded_len`], and returns the highest counter id. It has no way
/// to panic, because handlers call it.
#[inline]
pub(super) fn encode(body: &mut [u8], dispatch: &Dispatch, values: &[(CounterId, f64)]) -> u32 {
    let Some((fixed, mut rest)) = body.split_first_chunk_mut::<FIXED_LEN>() else { return 0 };
    fixed[..8].copy_from_slice(&dispatch.id.to_le_bytes());
    fixed[8..12].copy_from_slice(&dispatch.kernel.0.to_le_bytes());
    fixed[12..16].copy_from_slice(&dispatch.known.to_le_bytes());
    fixed[16..].copy_from_slice(&(values.len() as u32).to_le_bytes());
    for detail in bits(dispatch.known).filter_map(|bit| dispatch.details.get(bit)) {
        let Some((bytes, later)) = rest.split_first_chunk_mut() else { return 0 };
        *bytes = detail.to_le_bytes();
        rest = later;
    }
    let mut highest = 0;
    for (bytes, (counter, value)) in rest.as_chunks_mut::<VALUE_LEN>().0.iter_mut().zip(values) {
        bytes[..4].copy_from_slice(&counter.0.to_le_bytes());
        bytes[4..].copy_from_slice(&value.to_le_bytes());
        highest = highest.max(counter.0);
    }
    highest
}

/// Reads `body` into `record`, or leaves that alone if `body` is too short for what it claims.
/// Unknown details and bytes after the values are a later release's, and are passed over.
#[inline]
pub(super) fn decode(body: &[u8], record: &mut Record) -> Option<()> {
    let (id, rest) = body.split_first_chunk()?;
    let (kernel, rest) = rest.split_first_chunk()?;
    let (known, rest) = rest.split_first_chunk()?;
    let (count, rest) = rest.split_first_chunk()?;
    let known = u32::from_le_bytes(*known);
    let (details, rest) = rest.split_at_checked(8 * known.count_ones() as usize)?;
    let values = rest.as_chunks::<VALUE_LEN>().0.get(..u32::from_le_bytes(*count) as usize)?;

    let dispatch = &mut record.dispatch;
    *dispatch = Dispatch::new(u64::from_le_bytes(*id), KernelId(u32::from_le_bytes(*kernel)));
    dispatch.known = known & ((1 << DETAILS) - 1);
    for (bit, bytes) in bits(dispatch.known).zip(details.as_chunks().0) {
        dispatch.details[bit] = u64::from_le_bytes(*bytes);
    }
    record.values.clear();
    record.values.extend(values.iter().map(|&[a, b, c, d, value @ ..]| {
        (CounterId(u32::from_le_bytes([a, b, c, d])), f64::from_le_bytes(value))
    }));
    Some(())
}
