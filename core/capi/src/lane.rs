//! What a writer holds across calls: lanes and reservations.

use core::{ffi::c_void, ptr};

use sigring_core::ring::record::{Lane, Reservation};

use crate::{
    argument::{Output, array, output},
    object::{Exclusive, Kind, Object, Parts, close, exclusive, release, shared, vacant},
    ring::{Ring, sigring_ring},
    status::{Result, require, sigring_status, sigring_status::*, status},
};

/// A lane that one writer keeps. Its records stay in order, and cost no compare-and-swap. One
/// thread at a time.
#[repr(C)]
pub struct sigring_lane {
    opaque: [u64; 16],
}

impl Object for sigring_lane {
    type State = Kept;
    const KIND: Kind = Kind::Lane;
}

pub(crate) struct Kept {
    /// Never changes, so a caller that finds the lane busy can still count its record.
    ring: &'static Ring,
    lane: Lane<'static>,
}

/// A record that is being filled. It holds its lane until it is committed or released, which a
/// handler does before it returns. One thread at a time.
#[repr(C)]
pub struct sigring_reservation {
    opaque: [u64; 24],
}

impl Object for sigring_reservation {
    type State = Reserved;
    const KIND: Kind = Kind::Reservation;
}

pub(crate) struct Reserved {
    bytes: Reservation<'static>,
    /// What was reserved. `bytes` is empty once the owner has changed.
    len: usize,
    /// The kept lane that `bytes` borrows. It comes second, so that it is dropped last.
    _lane: Option<Exclusive<Kept>>,
}

impl Reserved {
    #[inline]
    pub(crate) fn open(
        place: Parts<Self>,
        mut bytes: Reservation<'static>,
        len: usize,
        lane: Option<Exclusive<Kept>>,
        record: Output<*mut c_void>,
    ) {
        record.set(bytes.as_mut_ptr().cast());
        place.open(Self { bytes, len, _lane: lane });
    }
}

/// Takes the lane for one record, or counts that record as dropped.
///
/// # Safety
/// `lane` follows the header's rules.
#[inline]
unsafe fn writer(lane: *mut sigring_lane) -> Result<Exclusive<Kept>> {
    // SAFETY: the header's rules.
    let kept = unsafe { exclusive(lane) };
    if let Err(SIGRING_ERROR_BUSY) = kept {
        // SAFETY: a busy lane is open, and nothing writes this field while it is.
        let ring = unsafe { (*vacant(lane)?.state()).ring };
        // No ring takes a record this long, so all that this does is count one.
        drop(ring.view().reserve(usize::MAX));
    }
    kept
}

/// Opens `lane` on a free lane of the ring, or gives `BUSY`.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_ring_lane(
    ring: *mut sigring_ring,
    lane: *mut sigring_lane,
) -> sigring_status {
    status(|| {
        // SAFETY: the header's rules.
        let (ring, lane) = unsafe { (shared(ring)?, vacant(lane)?) };
        lane.open(Kept { ring, lane: ring.view().lane().ok_or(SIGRING_ERROR_BUSY)? });
        Ok(())
    })
}

/// Copies a record into the lane. A record that is refused as `TOO_LONG`, `FULL` or `DISOWNED` is
/// counted as dropped. So is one that is refused as `BUSY`, because the lane has a reservation open
/// or the caller has interrupted its writer.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_lane_push(
    lane: *mut sigring_lane,
    record: *const c_void,
    len: usize,
) -> sigring_status {
    status(|| {
        // SAFETY: the header's rules.
        let (record, mut kept) = unsafe { (array(record.cast(), len)?, writer(lane)?) };
        Ok(kept.lane.push(record)?)
    })
}

/// Like `sigring_ring_reserve`, in this lane. It is refused like `sigring_lane_push`.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_lane_reserve(
    lane: *mut sigring_lane,
    len: usize,
    reservation: *mut sigring_reservation,
    record: *mut *mut c_void,
) -> sigring_status {
    status(|| {
        // SAFETY: the header's rules.
        let (reservation, record, mut kept) =
            unsafe { (vacant(reservation)?, output(record)?, writer(lane)?) };
        // SAFETY: the borrow is kept together with `kept`, which is not used while it lasts.
        let borrowed = unsafe { &mut *ptr::from_mut(&mut kept.lane) };
        Reserved::open(reservation, borrowed.reserve(len)?, len, Some(kept), record);
        Ok(())
    })
}

/// Gives the lane back, and closes it. It is `BUSY` while it has a reservation open.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_lane_release(lane: *mut sigring_lane) -> sigring_status {
    // SAFETY: the header's rules.
    unsafe { release(lane) }
}

/// Hands the first `len` bytes to the consumer, and closes the reservation. More than was reserved
/// is `TOO_LONG`, and leaves it open. If the ring's owner has changed, the call succeeds and the
/// record counts as dropped.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_reservation_commit(
    reservation: *mut sigring_reservation,
    len: usize,
) -> sigring_status {
    status(|| {
        // SAFETY: the header's rules.
        require(len <= unsafe { shared(reservation) }?.len, SIGRING_ERROR_TOO_LONG)?;
        // SAFETY: the header's rules.
        let mut reserved = unsafe { close(reservation) }?;
        reserved.bytes.truncate(len);
        reserved.bytes.commit();
        Ok(())
    })
}

/// Closes the reservation, and counts the record as dropped. If the ring's owner has changed it
/// counts nothing, since the record is the old owner's.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_reservation_release(
    reservation: *mut sigring_reservation,
) -> sigring_status {
    // SAFETY: the header's rules.
    unsafe { release(reservation) }
}
