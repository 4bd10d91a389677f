//! The tally.

use core::ffi::c_void;

use sigring_core::tally::{Entry, ReadError, Shard, TallyView};

use crate::{
    argument::{array, list, same_layout},
    memory::{give_layout, init, sigring_layout},
    object::{Kind, Object, query, shared, vacant},
    status::{require, sigring_status, sigring_status::*, status},
};

/// Counts by index and address. The index is your own: a module, a thread, a device.
#[repr(C)]
pub struct sigring_tally {
    opaque: [u64; 8],
}

impl Object for sigring_tally {
    type State = Tally;
    const KIND: Kind = Kind::Tally;
}

pub(crate) struct Tally {
    view: &'static TallyView,
    /// Where adds go: at first the whole tally.
    shard: Shard<'static>,
}

impl Tally {
    fn new(view: &'static TallyView, number: usize, shards: usize) -> Self {
        Self { view, shard: view.shard(number, shards) }
    }
}

/// A key of a tally, and its count.
#[repr(C)]
pub struct sigring_entry {
    pub index: u32,
    pub address: u64,
    pub count: u64,
}

same_layout!(sigring_entry, Entry, index, address, count);

/// The memory for a tally. `capacity` is a power of two; allow twice as much as there are keys.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_tally_layout(
    capacity: usize,
    layout: *mut sigring_layout,
) -> sigring_status {
    // SAFETY: the header's rules.
    unsafe { give_layout(TallyView::layout(capacity), layout) }
}

/// Opens `tally` as an empty tally in `memory`.
///
/// **Not for handlers.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_tally_init(
    tally: *mut sigring_tally,
    memory: *mut c_void,
    size: usize,
    capacity: usize,
) -> sigring_status {
    let set_up = |memory| Ok(Tally::new(TallyView::init(memory, capacity)?, 0, 1));
    // SAFETY: the header's rules.
    unsafe { init(tally, memory, size, set_up) }
}

/// Opens `shard` on the same counts as `tally`. Its adds start in part `number` of `shards`, so
/// that threads with a shard each seldom share a cache line. A key takes room in each shard that
/// sees it.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_tally_shard(
    tally: *mut sigring_tally,
    number: usize,
    shards: usize,
    shard: *mut sigring_tally,
) -> sigring_status {
    status(|| {
        // SAFETY: the header's rules.
        let (view, shard) = unsafe { (shared(tally)?.view, vacant(shard)?) };
        require(shards > 0, SIGRING_ERROR_INVALID)?;
        shard.open(Tally::new(view, number, shards));
        Ok(())
    })
}

/// Adds `weight` to a key's count. After `FULL` the weight is counted as dropped.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_tally_add(
    tally: *mut sigring_tally,
    index: u32,
    address: u64,
    weight: u64,
) -> sigring_status {
    status(|| {
        // SAFETY: the header's rules.
        let tally = unsafe { shared(tally) }?;
        require(tally.shard.add_weighted(index, address, weight), SIGRING_ERROR_FULL)
    })
}

/// Adds 1 for each address. `FULL` says that some were counted as dropped; the others were added.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_tally_add_slice(
    tally: *mut sigring_tally,
    index: u32,
    addresses: *const u64,
    len: usize,
) -> sigring_status {
    status(|| {
        // SAFETY: the header's rules.
        let (tally, addresses) = unsafe { (shared(tally)?, array(addresses, len)?) };
        require(tally.shard.add_slice(index, addresses) == len, SIGRING_ERROR_FULL)
    })
}

/// Adds the counts of another tally, and what that dropped. `FULL` is as for a slice.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_tally_merge(
    tally: *mut sigring_tally,
    other: *const sigring_tally,
) -> sigring_status {
    status(|| {
        // SAFETY: the header's rules.
        let (tally, other) = unsafe { (shared(tally)?.view, shared(other)?.view) };
        require(!core::ptr::eq(tally, other), SIGRING_ERROR_INVALID)?;
        require(tally.merge(other), SIGRING_ERROR_FULL)
    })
}

/// Lists the keys of one index, sorted by address, while writers run. After `TOO_SMALL`, `entries`
/// holds nothing of use, and `len` is a capacity that is enough until more keys are added.
///
/// **Not for handlers.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_tally_read(
    tally: *const sigring_tally,
    index: u32,
    entries: *mut sigring_entry,
    capacity: usize,
    len: *mut usize,
) -> sigring_status {
    status(|| {
        // SAFETY: the header's rules.
        let (tally, entries) =
            unsafe { (shared(tally)?.view, list(entries.cast(), capacity, len)?) };
        entries.fill_with(tally.capacity(), |buffer| needed(tally.read(index, buffer)))
    })
}

/// Like `sigring_tally_read` for all keys, sorted by address and then by index.
///
/// **Not for handlers.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_tally_read_all(
    tally: *const sigring_tally,
    entries: *mut sigring_entry,
    capacity: usize,
    len: *mut usize,
) -> sigring_status {
    status(|| {
        // SAFETY: the header's rules.
        let (tally, entries) =
            unsafe { (shared(tally)?.view, list(entries.cast(), capacity, len)?) };
        entries.fill_with(tally.capacity(), |buffer| needed(tally.read_all(buffer)))
    })
}

fn needed(read: Result<&[Entry], ReadError>) -> usize {
    read.map_or_else(|error| error.needed, <[Entry]>::len)
}

/// The total weight that was refused.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_tally_dropped(
    tally: *const sigring_tally,
    dropped: *mut u64,
) -> sigring_status {
    // SAFETY: the header's rules.
    unsafe { query(tally, dropped, |tally| tally.view.dropped()) }
}
