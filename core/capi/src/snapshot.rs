//! Searching a range table.

use core::mem::MaybeUninit;

use sigring_core::range::{Cursor, Range, Snapshot};

use crate::{
    argument::{array, array_mut, checked, list, output},
    object::{Kind, Object, release, shared, vacant},
    range_table::{sigring_range, sigring_range_table},
    status::{sigring_status, sigring_status::*, status},
};

/// How many addresses are searched together. Their results wait on a handler's stack.
const BATCH: usize = 16;

/// One publication of a range table, which stays as it is until it is released.
#[repr(C)]
pub struct sigring_snapshot {
    opaque: [u64; 32],
}

impl Object for sigring_snapshot {
    type State = Snapshot<'static>;
    const KIND: Kind = Kind::Snapshot;
}

/// Remembers the last hit. Start it as all zero. It may be copied, and may serve any snapshot of
/// any table. A handler must not share one with the code that it interrupts, nor one thread with
/// another.
#[repr(C)]
pub struct sigring_cursor {
    opaque: [u64; 6],
}

const _: () = assert!(
    size_of::<Cursor>() <= size_of::<sigring_cursor>()
        && align_of::<Cursor>() <= align_of::<sigring_cursor>()
);

/// Opens `snapshot` on the latest publication. Contention never makes it fail.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_range_table_pin(
    table: *mut sigring_range_table,
    snapshot: *mut sigring_snapshot,
) -> sigring_status {
    status(|| {
        // SAFETY: the header's rules.
        let (table, snapshot) = unsafe { (shared(table)?, vacant(snapshot)?) };
        snapshot.open(table.pin());
        Ok(())
    })
}

/// The range that contains `address`, or `NOT_FOUND`.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_snapshot_find(
    snapshot: *const sigring_snapshot,
    address: u64,
    range: *mut sigring_range,
) -> sigring_status {
    status(|| {
        // SAFETY: the header's rules.
        let (snapshot, range) = unsafe { (shared(snapshot)?, output(range.cast())?) };
        range.set(snapshot.find(address).ok_or(SIGRING_ERROR_NOT_FOUND)?);
        Ok(())
    })
}

/// Like `sigring_snapshot_find`, and tries the cursor's last hit first.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_snapshot_find_with(
    snapshot: *const sigring_snapshot,
    cursor: *mut sigring_cursor,
    address: u64,
    range: *mut sigring_range,
) -> sigring_status {
    status(|| {
        // SAFETY: the header's rules.
        let (snapshot, range) = unsafe { (shared(snapshot)?, output(range.cast())?) };
        // SAFETY: a `Cursor` fits, all zero is a new one, and the caller does not share it.
        let cursor = unsafe { checked(cursor)?.cast::<Cursor>().as_mut() };
        range.set(snapshot.find_with(cursor, address).ok_or(SIGRING_ERROR_NOT_FOUND)?);
        Ok(())
    })
}

/// Finds `len` addresses into the same places of `ranges`, overlapping their cache misses. An
/// address in no range gets one of size 0.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_snapshot_find_batch(
    snapshot: *const sigring_snapshot,
    addresses: *const u64,
    len: usize,
    ranges: *mut sigring_range,
) -> sigring_status {
    status(|| {
        let ranges = ranges.cast::<MaybeUninit<Range>>();
        // SAFETY: the header's rules.
        let (snapshot, addresses, ranges) =
            unsafe { (shared(snapshot)?, array(addresses, len)?, array_mut(ranges, len)?) };
        let mut found = [None; BATCH];
        for (addresses, ranges) in addresses.chunks(BATCH).zip(ranges.chunks_mut(BATCH)) {
            snapshot.find_batch(addresses, &mut found);
            for (range, found) in ranges.iter_mut().zip(&found) {
                range.write(found.unwrap_or_default());
            }
        }
        Ok(())
    })
}

/// Lists the ranges, sorted by address. After `TOO_SMALL`, `ranges` has those that fit, and `len`
/// is the capacity needed.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_snapshot_read(
    snapshot: *const sigring_snapshot,
    ranges: *mut sigring_range,
    capacity: usize,
    len: *mut usize,
) -> sigring_status {
    status(|| {
        // SAFETY: the header's rules.
        let (snapshot, ranges) =
            unsafe { (shared(snapshot)?, list(ranges.cast(), capacity, len)?) };
        ranges.fill(snapshot.iter())
    })
}

/// Closes the snapshot, which must have no other user, so that the publisher can use its room.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_snapshot_release(
    snapshot: *mut sigring_snapshot,
) -> sigring_status {
    // SAFETY: the header's rules.
    unsafe { release(snapshot) }
}
