//! A counter record, as C sees it.

use std::{ffi::c_void, mem::offset_of, slice};

use sigring::store::{CounterId, Detail, Dispatch, KernelId, Position, Record};

use crate::error::{Refusal, sigring_status::SIGRING_ERROR_INVALID};

/// When the kernel started, in nanoseconds.
pub const SIGRING_DETAIL_START: usize = 0;
/// When it ended, in nanoseconds.
pub const SIGRING_DETAIL_END: usize = 1;
/// The GPU that ran it.
pub const SIGRING_DETAIL_AGENT: usize = 2;
/// The queue that it came through.
pub const SIGRING_DETAIL_QUEUE: usize = 3;
/// The process that launched it.
pub const SIGRING_DETAIL_PROCESS: usize = 4;
/// The thread that launched it.
pub const SIGRING_DETAIL_THREAD: usize = 5;
/// The id that ties it to a call in an API trace.
pub const SIGRING_DETAIL_CORRELATION: usize = 6;
/// Work-items in the grid.
pub const SIGRING_DETAIL_GRID_SIZE: usize = 7;
/// Work-items in a workgroup.
pub const SIGRING_DETAIL_WORKGROUP_SIZE: usize = 8;
/// Bytes of local data share for each workgroup.
pub const SIGRING_DETAIL_LDS_SIZE: usize = 9;
/// Bytes of scratch memory for each work-item.
pub const SIGRING_DETAIL_SCRATCH_SIZE: usize = 10;
/// Vector registers.
pub const SIGRING_DETAIL_VGPRS: usize = 11;
/// Accumulation vector registers.
pub const SIGRING_DETAIL_ACCUM_VGPRS: usize = 12;
/// Scalar registers.
pub const SIGRING_DETAIL_SGPRS: usize = 13;
/// Work-items in a wave.
pub const SIGRING_DETAIL_WAVE_SIZE: usize = 14;
/// The handle of the counter request that the record answers.
pub const SIGRING_DETAIL_HANDLE: usize = 15;

const DETAILS: [(usize, Detail); 16] = [
    (SIGRING_DETAIL_START, Detail::Start),
    (SIGRING_DETAIL_END, Detail::End),
    (SIGRING_DETAIL_AGENT, Detail::Agent),
    (SIGRING_DETAIL_QUEUE, Detail::Queue),
    (SIGRING_DETAIL_PROCESS, Detail::Process),
    (SIGRING_DETAIL_THREAD, Detail::Thread),
    (SIGRING_DETAIL_CORRELATION, Detail::Correlation),
    (SIGRING_DETAIL_GRID_SIZE, Detail::GridSize),
    (SIGRING_DETAIL_WORKGROUP_SIZE, Detail::WorkgroupSize),
    (SIGRING_DETAIL_LDS_SIZE, Detail::LdsSize),
    (SIGRING_DETAIL_SCRATCH_SIZE, Detail::ScratchSize),
    (SIGRING_DETAIL_VGPRS, Detail::Vgprs),
    (SIGRING_DETAIL_ACCUM_VGPRS, Detail::AccumVgprs),
    (SIGRING_DETAIL_SGPRS, Detail::Sgprs),
    (SIGRING_DETAIL_WAVE_SIZE, Detail::WaveSize),
    (SIGRING_DETAIL_HANDLE, Detail::Handle),
];

/// One launch of a kernel.
#[repr(C)]
pub struct sigring_dispatch {
    /// The launch's number. It recurs when the launch is replayed for another pass.
    pub id: u64,
    /// From `sigring_store_kernel`.
    pub kernel: u32,
    /// Bit `1 << SIGRING_DETAIL_...` says that this entry of `details` is known.
    pub known: u32,
    /// By `SIGRING_DETAIL_...`. There is room for later versions' details.
    pub details: [u64; 32],
}

/// What one counter read.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct sigring_value {
    /// From `sigring_store_counter`.
    pub counter: u32,
    /// Kept bit for bit.
    pub value: f64,
}

/// Gets a stored record and its position. The pointers last until this returns.
pub type sigring_record_fn = Option<
    unsafe extern "C" fn(
        context: *mut c_void,
        position: u64,
        dispatch: *const sigring_dispatch,
        values: *const sigring_value,
        len: usize,
    ),
>;

impl sigring_dispatch {
    pub(crate) fn new(dispatch: &Dispatch) -> Self {
        let mut ours =
            Self { id: dispatch.id, kernel: dispatch.kernel.0, known: 0, details: [0; 32] };
        for (index, detail) in DETAILS {
            if let Some(value) = dispatch.get(detail) {
                ours.known |= 1 << index;
                ours.details[index] = value;
            }
        }
        ours
    }

    #[inline]
    pub(crate) fn to_rust(&self) -> Result<Dispatch, Refusal> {
        if self.known >> DETAILS.len() != 0 {
            return Err(Refusal(SIGRING_ERROR_INVALID, "`known` has a bit that is no detail's"));
        }
        let known = DETAILS.into_iter().filter(|(index, _)| self.known >> index & 1 == 1);
        let bare = Dispatch::new(self.id, KernelId(self.kernel));
        Ok(known.fold(bare, |dispatch, (index, detail)| dispatch.with(detail, self.details[index])))
    }
}

type Pair = (CounterId, f64);

// A handler cannot allocate a converted copy, so the two are cast to each other.
const _: () = {
    assert!(size_of::<Pair>() == size_of::<sigring_value>() && size_of::<CounterId>() == 4);
    assert!(align_of::<Pair>() == align_of::<sigring_value>());
    assert!(offset_of!(Pair, 0) == offset_of!(sigring_value, counter));
    assert!(offset_of!(Pair, 1) == offset_of!(sigring_value, value));
};

#[inline]
pub(crate) fn pairs(values: &[sigring_value]) -> &[Pair] {
    // SAFETY: they are laid out alike, and valid at any value.
    unsafe { slice::from_raw_parts(values.as_ptr().cast(), values.len()) }
}

pub(crate) fn values_of(record: &Record) -> &[sigring_value] {
    // SAFETY: as in `pairs`.
    unsafe { slice::from_raw_parts(record.values.as_ptr().cast(), record.values.len()) }
}

/// An optional `sigring_record_fn` with its context.
pub(crate) struct Visitor(sigring_record_fn, *mut c_void);

// SAFETY: a function that calls it on another thread says so in the header.
unsafe impl Send for Visitor {}

impl Visitor {
    /// # Safety
    /// `function` may be called with `context` for as long as the result lasts.
    pub(crate) unsafe fn new(function: sigring_record_fn, context: *mut c_void) -> Self {
        Self(function, context)
    }

    pub(crate) fn visit(&self, position: Position, record: &Record) {
        let Self(Some(function), context) = *self else { return };
        let (dispatch, values) = (sigring_dispatch::new(&record.dispatch), values_of(record));
        // SAFETY: the caller's function gets its own context, and pointers that last for the call.
        unsafe { function(context, position.into(), &dispatch, values.as_ptr(), values.len()) }
    }
}
