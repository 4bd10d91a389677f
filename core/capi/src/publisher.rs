//! Editing and publishing a range table.

use sigring_core::range::{InsertError, Publisher, Range};

use crate::{
    argument::{Output, array_mut, input, optional},
    object::{Kind, Object, exclusive, release, shared, vacant},
    range_table::{sigring_range, sigring_range_table},
    status::{sigring_status, sigring_status::*, status},
};

/// The one writer of a range table. Readers see its edits once it publishes them. An edit that
/// fails leaves the draft as it was. One thread at a time.
#[repr(C)]
pub struct sigring_publisher {
    opaque: [u64; 8],
}

impl Object for sigring_publisher {
    type State = Publisher<'static>;
    const KIND: Kind = Kind::Publisher;
}

/// Opens `publisher`, or gives `BUSY` while the table has one. It goes on from the last one's
/// draft.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_range_table_publisher(
    table: *mut sigring_range_table,
    publisher: *mut sigring_publisher,
) -> sigring_status {
    status(|| {
        // SAFETY: the header's rules.
        let (table, publisher) = unsafe { (shared(table)?, vacant(publisher)?) };
        publisher.open(table.publisher().map_err(|_| SIGRING_ERROR_BUSY)?);
        Ok(())
    })
}

/// Opens `publisher` even if the table has one, whose edits since its last publication are then
/// undone in O(n). You need proof that whoever is the publisher, or becomes it during this call,
/// will not run again, such as the end of its thread. A time-out is no proof. Do not release its
/// object.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_range_table_take_over_publisher(
    table: *mut sigring_range_table,
    publisher: *mut sigring_publisher,
) -> sigring_status {
    status(|| {
        // SAFETY: the header's rules.
        let (table, publisher) = unsafe { (shared(table)?, vacant(publisher)?) };
        // SAFETY: the caller has the proof.
        publisher.open(unsafe { table.take_over_publisher() });
        Ok(())
    })
}

/// Adds a range, or gives `BAD_RANGE`, `FULL` or `OVERLAP`. After `OVERLAP` the optional `other` is
/// the lowest range in its way.
///
/// **Handler-safe**, in O(n).
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_publisher_insert(
    publisher: *mut sigring_publisher,
    range: *const sigring_range,
    other: *mut sigring_range,
) -> sigring_status {
    status(|| {
        // SAFETY: the header's rules.
        let (mut publisher, range, other) =
            unsafe { (exclusive(publisher)?, input(range.cast())?, optional(other.cast())?) };
        publisher.insert(range).map_err(|error| explain(error, other))
    })
}

/// Replaces the whole draft in O(n log n), and sorts `ranges` on the way. After `BAD_RANGE` or
/// `OVERLAP` the optional `refused` is the range at fault, and after `OVERLAP` the optional `other`
/// is the one in its way.
///
/// **Not for handlers.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_publisher_build(
    publisher: *mut sigring_publisher,
    ranges: *mut sigring_range,
    len: usize,
    refused: *mut sigring_range,
    other: *mut sigring_range,
) -> sigring_status {
    status(|| {
        // SAFETY: the header's rules.
        let (mut publisher, ranges) =
            unsafe { (exclusive(publisher)?, array_mut(ranges.cast(), len)?) };
        // SAFETY: the header's rules.
        let (refused, other) = unsafe { (optional(refused.cast())?, optional(other.cast())?) };
        publisher.build(ranges).map_err(|error| {
            if let InsertError::Empty(range)
            | InsertError::Wraps(range)
            | InsertError::Overlaps { range, .. } = error
            {
                refused.set(range);
            }
            explain(error, other)
        })
    })
}

fn explain(error: InsertError, in_the_way: Output<Range>) -> sigring_status {
    match error {
        InsertError::Full => SIGRING_ERROR_FULL,
        InsertError::Overlaps { other, .. } => {
            in_the_way.set(other);
            SIGRING_ERROR_OVERLAP
        }
        _ => SIGRING_ERROR_BAD_RANGE,
    }
}

/// Moves the range that contains `address` to the optional `removed`, or gives `NOT_FOUND`.
///
/// **Handler-safe**, in O(n).
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_publisher_remove(
    publisher: *mut sigring_publisher,
    address: u64,
    removed: *mut sigring_range,
) -> sigring_status {
    status(|| {
        // SAFETY: the header's rules.
        let (mut publisher, removed) =
            unsafe { (exclusive(publisher)?, optional(removed.cast())?) };
        removed.set(publisher.remove(address).ok_or(SIGRING_ERROR_NOT_FOUND)?);
        Ok(())
    })
}

/// Removes, whole, every range that has one of the `size` addresses from `start`, and counts them
/// in the optional `count`.
///
/// **Handler-safe**, in O(n).
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_publisher_remove_overlapping(
    publisher: *mut sigring_publisher,
    start: u64,
    size: u64,
    count: *mut usize,
) -> sigring_status {
    status(|| {
        // SAFETY: the header's rules.
        let (mut publisher, count) = unsafe { (exclusive(publisher)?, optional(count)?) };
        count.set(publisher.remove_overlapping(start, size));
        Ok(())
    })
}

/// Makes the draft what later pins see. It gives `BUSY`, and keeps the draft, while three
/// older snapshots are pinned.
///
/// **Handler-safe**, in O(n).
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_publisher_publish(
    publisher: *mut sigring_publisher,
) -> sigring_status {
    // SAFETY: the header's rules.
    status(|| unsafe { exclusive(publisher) }?.publish().map_err(|_| SIGRING_ERROR_BUSY))
}

/// Closes the publisher without publishing, so that the table can have another.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_publisher_release(
    publisher: *mut sigring_publisher,
) -> sigring_status {
    // SAFETY: the header's rules.
    unsafe { release(publisher) }
}
