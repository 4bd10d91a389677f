//! The SPSC ring, of bytes.

use core::{ffi::c_void, mem::MaybeUninit};

use sigring_core::ring::spsc::{PushError, SpscRingView};

use crate::{
    argument::{array, optional},
    memory::{give_layout, init, sigring_layout},
    object::{Kind, Object, query, shared},
    status::{sigring_status, sigring_status::*, status},
};

/// C's structs have padding.
pub(crate) type Byte = MaybeUninit<u8>;
pub(crate) type Ring = &'static SpscRingView<Byte>;

/// A stream of bytes from one producer to one consumer, copied or used in place. A push is all or
/// nothing, so items may have any size. If every length is a multiple of an item size that is a
/// power of two, then no chunk splits an item, and each is aligned to that size, up to 32.
#[repr(C)]
pub struct sigring_spsc_ring {
    opaque: [u64; 8],
}

impl Object for sigring_spsc_ring {
    type State = Ring;
    const KIND: Kind = Kind::SpscRing;
}

impl<T> From<PushError<T>> for sigring_status {
    fn from(error: PushError<T>) -> Self {
        if matches!(error, PushError::Busy(_)) { SIGRING_ERROR_BUSY } else { SIGRING_ERROR_FULL }
    }
}

/// Bytes where they lie in an SPSC ring: those before its end, and those that go on from its start.
#[repr(C)]
pub struct sigring_spsc_chunk {
    /// Never null.
    pub first: *mut c_void,
    /// 0 only if the chunk is empty.
    pub first_len: usize,
    /// Never null.
    pub second: *mut c_void,
    /// 0 unless the chunk goes past the ring's end.
    pub second_len: usize,
}

impl sigring_spsc_chunk {
    #[inline]
    pub(crate) fn new<T>((first, second): (&mut [T], &mut [T])) -> Self {
        let (first_len, second_len) = (first.len(), second.len());
        let (first, second) = (first.as_mut_ptr().cast(), second.as_mut_ptr().cast());
        Self { first, first_len, second, second_len }
    }
}

/// The memory for a ring of `capacity` bytes, a power of two up to 2^31.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_spsc_ring_layout(
    capacity: usize,
    layout: *mut sigring_layout,
) -> sigring_status {
    // SAFETY: the header's rules.
    unsafe { give_layout(SpscRingView::<Byte>::layout(capacity), layout) }
}

/// Opens `ring` as an empty ring in `memory`.
///
/// **Not for handlers.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_spsc_ring_init(
    ring: *mut sigring_spsc_ring,
    memory: *mut c_void,
    size: usize,
    capacity: usize,
) -> sigring_status {
    // SAFETY: the header's rules.
    unsafe { init(ring, memory, size, |memory| Ok(&*SpscRingView::init(memory, capacity)?)) }
}

/// Claims the producer's end for one `sigring_spsc_producer_push`, which copies in all the bytes or
/// none. If the end has an owner, the call gives `BUSY` and every byte counts as dropped.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_spsc_ring_push(
    ring: *mut sigring_spsc_ring,
    bytes: *const c_void,
    len: usize,
    count: *mut usize,
) -> sigring_status {
    status(|| {
        // SAFETY: the header's rules.
        let (ring, bytes, count) =
            unsafe { (shared(ring)?, array(bytes.cast(), len)?, optional(count)?) };
        let result = ring.push_all(bytes);
        count.set(if result.is_ok() { len } else { 0 });
        Ok(result?)
    })
}

/// About how many bytes it holds: exact only while neither end moves.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_spsc_ring_len(
    ring: *const sigring_spsc_ring,
    len: *mut usize,
) -> sigring_status {
    // SAFETY: the header's rules.
    unsafe { query(ring, len, |ring| ring.len()) }
}

/// How many bytes were refused.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_spsc_ring_dropped(
    ring: *const sigring_spsc_ring,
    dropped: *mut u64,
) -> sigring_status {
    // SAFETY: the header's rules.
    unsafe { query(ring, dropped, |ring| ring.dropped()) }
}
