//! The stack table.

use core::ffi::c_void;

use sigring_core::stack::{Added, Entry, StackTableView};

use crate::{
    argument::{array, list, optional, output},
    memory::{attach, give_layout, init, sigring_layout},
    object::{Kind, Object, query, shared},
    status::{sigring_status, sigring_status::*, status},
};

/// Counts by whole stack, and gives each stack one small id.
#[repr(C)]
pub struct sigring_stack_table {
    opaque: [u64; 8],
}

impl Object for sigring_stack_table {
    type State = &'static StackTableView;
    const KIND: Kind = Kind::StackTable;
}

/// What became of a stack that was added.
#[repr(C)]
pub struct sigring_stack_added {
    /// Less than an eighth of the table's capacity.
    pub id: u32,
    /// Whether this add is the one that put the stack in.
    pub is_new: bool,
    /// The stack's count, with this add.
    pub count: u64,
}

/// A stack in a table, and its count.
#[repr(C)]
pub struct sigring_stack_entry {
    pub id: u32,
    pub count: u64,
    /// In the table's memory. If you do not trust every process that has that, copy them before
    /// you check them.
    pub frames: *const u64,
    pub len: usize,
}

impl From<Entry<'_>> for sigring_stack_entry {
    fn from(entry: Entry<'_>) -> Self {
        Self { id: entry.id, count: entry.count, frames: entry.as_ptr(), len: entry.frames().len() }
    }
}

/// The memory for a table of `capacity` 8-byte words, a power of two from 16 to 2^30. An eighth of
/// them are an index, and a stack takes two of the rest more than it has frames.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_stack_table_layout(
    capacity: usize,
    layout: *mut sigring_layout,
) -> sigring_status {
    // SAFETY: the header's rules.
    unsafe { give_layout(StackTableView::layout(capacity), layout) }
}

/// Opens `table` as an empty table in `memory`.
///
/// **Not for handlers.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_stack_table_init(
    table: *mut sigring_stack_table,
    memory: *mut c_void,
    size: usize,
    capacity: usize,
) -> sigring_status {
    let set_up = |memory| Ok(&*StackTableView::init(memory, capacity)?);
    // SAFETY: the header's rules.
    unsafe { init(table, memory, size, set_up) }
}

/// Opens `table` on memory that other processes may be using, and leaves its stacks as they are.
/// All-zero memory is an empty table, and one of another capacity is `BAD_CAPACITY`. No content
/// leads a call outside it. Seal a file behind it against shrinking.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_stack_table_attach(
    table: *mut sigring_stack_table,
    memory: *mut c_void,
    size: usize,
    capacity: usize,
) -> sigring_status {
    // SAFETY: the header's rules, and what this function asks of the memory.
    unsafe { attach(table, memory, size, |memory| StackTableView::attach(memory, capacity)) }
}

/// Adds `weight` to the count of a stack of up to 65,536 frames, and sets the optional `added`.
/// After `FULL` the weight is counted as dropped.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_stack_table_add(
    table: *mut sigring_stack_table,
    frames: *const u64,
    len: usize,
    weight: u64,
    added: *mut sigring_stack_added,
) -> sigring_status {
    status(|| {
        // SAFETY: the header's rules.
        let (table, frames, added) =
            unsafe { (shared(table)?, array(frames, len)?, optional(added)?) };
        let Added { id, is_new, count, .. } =
            table.add_weighted(frames, weight).ok_or(SIGRING_ERROR_FULL)?;
        added.set(sigring_stack_added { id, is_new, count });
        Ok(())
    })
}

/// The stack that has this id, or `NOT_FOUND`.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_stack_table_get(
    table: *const sigring_stack_table,
    id: u32,
    entry: *mut sigring_stack_entry,
) -> sigring_status {
    status(|| {
        // SAFETY: the header's rules.
        let (table, entry) = unsafe { (shared(table)?, output(entry)?) };
        entry.set(table.get(id).ok_or(SIGRING_ERROR_NOT_FOUND)?.into());
        Ok(())
    })
}

/// Lists the stacks by id, while writers run. After `TOO_SMALL`, `len` is a capacity that is enough
/// until more stacks are added. It visits each slot of the index.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_stack_table_read(
    table: *const sigring_stack_table,
    entries: *mut sigring_stack_entry,
    capacity: usize,
    len: *mut usize,
) -> sigring_status {
    status(|| {
        // SAFETY: the header's rules.
        let (table, entries) = unsafe { (shared(table)?, list(entries, capacity, len)?) };
        entries.fill(table.iter().map(Into::into))
    })
}

/// The total weight that was refused.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_stack_table_dropped(
    table: *const sigring_stack_table,
    dropped: *mut u64,
) -> sigring_status {
    // SAFETY: the header's rules.
    unsafe { query(table, dropped, |table| table.dropped()) }
}
