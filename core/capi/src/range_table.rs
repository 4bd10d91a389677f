//! The range table. Its publisher and its snapshots have the operations.

use core::ffi::c_void;

use sigring_core::range::{Range, RangeTableView};

use crate::{
    argument::{optional, same_layout},
    memory::{give_layout, init, sigring_layout},
    object::{Kind, Object, shared},
    status::{sigring_status, status},
};

/// Disjoint address ranges. One publisher edits a draft, while readers search snapshots.
#[repr(C)]
pub struct sigring_range_table {
    opaque: [u64; 8],
}

impl Object for sigring_range_table {
    type State = &'static RangeTableView;
    const KIND: Kind = Kind::RangeTable;
}

/// `size` addresses from `start`, and an id of your own, which need not be unique.
#[repr(C)]
pub struct sigring_range {
    pub start: u64,
    pub size: u64,
    pub id: u64,
}

same_layout!(sigring_range, Range, start, size, id);

/// The memory for a table of 1 to 2^28 ranges.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_range_table_layout(
    capacity: usize,
    layout: *mut sigring_layout,
) -> sigring_status {
    // SAFETY: the header's rules.
    unsafe { give_layout(RangeTableView::layout(capacity), layout) }
}

/// Opens `table` as an empty table in `memory`.
///
/// **Not for handlers.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_range_table_init(
    table: *mut sigring_range_table,
    memory: *mut c_void,
    size: usize,
    capacity: usize,
) -> sigring_status {
    let set_up = |memory| Ok(&*RangeTableView::init(memory, capacity)?);
    // SAFETY: the header's rules.
    unsafe { init(table, memory, size, set_up) }
}

/// Ends every pin and frees the publisher's claim, as a forked child has to for the threads that
/// stayed in its parent. Call it while no other thread uses the table, and neither use nor release
/// the snapshots and publisher that were open. The optional `had_publisher` says whether there was
/// one, whose edits since its last publication are then undone.
///
/// **Not for handlers.** It neither allocates nor waits, so a child may call it right after `fork`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_range_table_recover(
    table: *mut sigring_range_table,
    had_publisher: *mut bool,
) -> sigring_status {
    status(|| {
        // SAFETY: the header's rules.
        let (table, had_publisher) = unsafe { (shared(table)?, optional(had_publisher)?) };
        // SAFETY: this function asks for the same.
        had_publisher.set(unsafe { table.recover() });
        Ok(())
    })
}
