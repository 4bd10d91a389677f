//! The record ring, and writing single records to it.

use core::{ffi::c_void, num::NonZeroU32};

use sigring_core::ring::record::{Geometry, Owner, PushError, RecordRingView};

use crate::{
    argument::{array, output},
    lane::{Reserved, sigring_reservation},
    memory::{attach, give_layout, init, sigring_layout},
    object::{Kind, Object, query, shared, vacant},
    status::{sigring_status, sigring_status::*, status},
};

/// Records of any length, from any thread, handler or process, to one consumer. A writer claims one
/// of its lanes, and order holds within a lane. Each process has its own `sigring_ring`; only the
/// memory is shared.
#[repr(C)]
pub struct sigring_ring {
    opaque: [u64; 16],
}

impl Object for sigring_ring {
    type State = Ring;
    const KIND: Kind = Kind::Ring;
}

pub(crate) struct Ring {
    view: RecordRingView<'static>,
    owner: Owner,
}

impl Ring {
    fn new(view: RecordRingView<'static>) -> Self {
        Self { view, owner: Owner::new(NonZeroU32::MAX) }
    }

    #[inline]
    pub(crate) fn view(&self) -> RecordRingView<'_> {
        self.view.with_owner(&self.owner)
    }
}

impl From<PushError> for sigring_status {
    fn from(error: PushError) -> Self {
        match error {
            PushError::TooLong => SIGRING_ERROR_TOO_LONG,
            PushError::Busy => SIGRING_ERROR_BUSY,
            PushError::Disowned => SIGRING_ERROR_DISOWNED,
            PushError::WrongGeometry => SIGRING_ERROR_BAD_CAPACITY,
            _ => SIGRING_ERROR_FULL,
        }
    }
}

/// The memory for a ring. `lanes`, from 1 to 65,536, is how many writers can be active at once,
/// nested handlers included. `lane_bytes` is a power of two from 32 to 2^30.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_ring_layout(
    lanes: usize,
    lane_bytes: usize,
    layout: *mut sigring_layout,
) -> sigring_status {
    // SAFETY: the header's rules.
    unsafe { give_layout(RecordRingView::layout(Geometry { lanes, lane_bytes }), layout) }
}

/// Opens `ring` as an empty ring in `memory`.
///
/// **Not for handlers.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_ring_init(
    ring: *mut sigring_ring,
    memory: *mut c_void,
    size: usize,
    lanes: usize,
    lane_bytes: usize,
) -> sigring_status {
    let set_up =
        |memory| RecordRingView::init(memory, Geometry { lanes, lane_bytes }).map(Ring::new);
    // SAFETY: the header's rules.
    unsafe { init(ring, memory, size, set_up) }
}

/// Opens `ring` on memory that other processes may be using, and leaves its records as they are. It
/// is all zero or a ring, and one with other lanes is `BAD_CAPACITY`. Seal a file behind it against
/// shrinking.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_ring_attach(
    ring: *mut sigring_ring,
    memory: *mut c_void,
    size: usize,
    lanes: usize,
    lane_bytes: usize,
) -> sigring_status {
    // SAFETY: the header's rules, and what this function asks of the memory.
    unsafe {
        attach(ring, memory, size, |memory| {
            RecordRingView::attach(memory, Geometry { lanes, lane_bytes }).map(Ring::new)
        })
    }
}

/// Sets the id, such as a process id, that this object leaves on the lanes and the consumer's end
/// that it claims. It is not 0, and starts as `UINT32_MAX`. Lanes and reservations held under the
/// old id are given up for good without being touched, so a forked child calls this first. That
/// cannot take back a reservation's `record` pointer: the child must not write through it.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_ring_set_owner(
    ring: *mut sigring_ring,
    owner: u32,
) -> sigring_status {
    status(|| {
        // SAFETY: the header's rules.
        let ring = unsafe { shared(ring) }?;
        ring.owner.set(NonZeroU32::new(owner).ok_or(SIGRING_ERROR_INVALID)?);
        Ok(())
    })
}

/// Copies a record into the first free lane that has room. With more than four lanes, the search
/// starts past those that have filled up. A record that is refused as `TOO_LONG`, `FULL` or `BUSY`
/// is counted as dropped.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_ring_push(
    ring: *mut sigring_ring,
    record: *const c_void,
    len: usize,
) -> sigring_status {
    status(|| {
        // SAFETY: the header's rules.
        let (ring, record) = unsafe { (shared(ring)?, array(record.cast(), len)?) };
        Ok(ring.view().push(record)?)
    })
}

/// Opens `reservation` on `len` bytes to fill in place, and points `record` at them. They are
/// 8-aligned and not cleared. It is refused like a push.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_ring_reserve(
    ring: *mut sigring_ring,
    len: usize,
    reservation: *mut sigring_reservation,
    record: *mut *mut c_void,
) -> sigring_status {
    status(|| {
        // SAFETY: the header's rules.
        let (ring, reservation, record) =
            unsafe { (shared(ring)?, vacant(reservation)?, output(record)?) };
        Reserved::open(reservation, ring.view().reserve(len)?, len, None, record);
        Ok(())
    })
}

/// The longest record that the ring takes: half a lane, less 8 bytes.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_ring_max_record_len(
    ring: *const sigring_ring,
    len: *mut usize,
) -> sigring_status {
    // SAFETY: the header's rules.
    unsafe { query(ring, len, |ring| ring.view.max_record_len()) }
}

/// How many records were refused, or reserved and not committed, in all processes.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_ring_dropped(
    ring: *const sigring_ring,
    dropped: *mut u64,
) -> sigring_status {
    // SAFETY: the header's rules.
    unsafe { query(ring, dropped, |ring| ring.view.dropped()) }
}
