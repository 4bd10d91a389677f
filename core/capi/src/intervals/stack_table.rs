//! Intervals of stack tables.

use core::ffi::c_void;

use sigring_core::stack::StackTableView;

use super::{State, parts, set_up};
use crate::{
    argument::array,
    memory::{give_layout, init, sigring_layout},
    object::{Kind, Object, query, shared},
    stack_table::sigring_stack_entry,
    status::{require, sigring_status, sigring_status::*, status},
};

/// Three stack tables that take turns, for a profiler that never stops. Each add is in exactly one
/// interval, and the capacity has to hold one interval only.
#[repr(C)]
pub struct sigring_stack_intervals {
    opaque: [u64; 8],
}

impl Object for sigring_stack_intervals {
    type State = &'static State<StackTableView>;
    const KIND: Kind = Kind::StackIntervals;
}

/// Gets an entry, which lasts with its frames until this returns.
pub type sigring_stack_visit_fn =
    Option<unsafe extern "C" fn(context: *mut c_void, entry: *const sigring_stack_entry)>;

/// The memory for intervals. `capacity` is that of each table, as in `sigring_stack_table_layout`.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_stack_intervals_layout(
    capacity: usize,
    layout: *mut sigring_layout,
) -> sigring_status {
    let whole = StackTableView::layout(capacity).and_then(parts::<StackTableView>);
    // SAFETY: the header's rules.
    unsafe { give_layout(whole.map(|(whole, _)| whole), layout) }
}

/// Opens `intervals` with nothing counted, in `memory`.
///
/// **Not for handlers.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_stack_intervals_init(
    intervals: *mut sigring_stack_intervals,
    memory: *mut c_void,
    size: usize,
    capacity: usize,
) -> sigring_status {
    let table = |memory| StackTableView::init(memory, capacity);
    let whole = |memory| set_up(memory, StackTableView::layout(capacity)?, table);
    // SAFETY: the header's rules.
    unsafe { init(intervals, memory, size, whole) }
}

/// As `sigring_stack_table_add`, in the current interval. It gives no id, since a take ends those.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_stack_intervals_add(
    intervals: *mut sigring_stack_intervals,
    frames: *const u64,
    len: usize,
    weight: u64,
) -> sigring_status {
    status(|| {
        // SAFETY: the header's rules.
        let (intervals, frames) = unsafe { (shared(intervals)?, array(frames, len)?) };
        require(intervals.pin().add_weighted(frames, weight).is_some(), SIGRING_ERROR_FULL)
    })
}

/// Ends the interval, and visits what was counted in it, in no order. A stack may come more than
/// once, with a part of its count each time. An add that overlaps the call is in this interval or a
/// later one. It gives `BUSY` while another take is under way. It looks at every slot.
///
/// **Handler-safe**, if `visit` is.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_stack_intervals_take(
    intervals: *mut sigring_stack_intervals,
    visit: sigring_stack_visit_fn,
    context: *mut c_void,
) -> sigring_status {
    status(|| {
        let visit = visit.ok_or(SIGRING_ERROR_NULL)?;
        // SAFETY: the header's rules.
        let intervals = unsafe { shared(intervals) }?;
        // SAFETY: the caller's function gets its own context, and an entry that lasts for the call.
        intervals.take(|entry| unsafe { visit(context, &entry.into()) }).or(Err(SIGRING_ERROR_BUSY))
    })
}

/// The total weight that was refused, in all intervals.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_stack_intervals_dropped(
    intervals: *const sigring_stack_intervals,
    dropped: *mut u64,
) -> sigring_status {
    // SAFETY: the header's rules.
    unsafe { query(intervals, dropped, |intervals| intervals.dropped()) }
}
