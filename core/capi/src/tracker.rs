//! Following one wave's pending operations.

use core::ffi::{c_char, c_void};

use sigring_core::waitcnt::{Retired, TrackerView};

use crate::{
    argument::input,
    instruction::sigring_instruction,
    memory::{give_layout, init, sigring_layout},
    object::{Kind, Object, exclusive, query_exclusive},
    status::{sigring_status, sigring_status::*, status},
};

/// The pending memory operations of one wave. One thread at a time.
#[repr(C)]
pub struct sigring_tracker {
    opaque: [u64; 8],
}

impl Object for sigring_tracker {
    type State = &'static mut TrackerView;
    const KIND: Kind = Kind::Tracker;
}

/// An operation that a wait proved finished on one counter. A `flat_` operation is retired twice.
#[repr(C)]
pub struct sigring_retired {
    /// What the operation was called in `sigring_tracker_step`.
    pub id: u32,
    /// The counter's name, such as "vmcnt", as a C string.
    pub counter: [c_char; 12],
}

impl From<Retired> for sigring_retired {
    fn from(retired: Retired) -> Self {
        let mut counter = [0; 12];
        let [text @ .., _nul] = &mut counter;
        for (to, from) in text.iter_mut().zip(retired.counter.name().bytes()) {
            *to = from as c_char;
        }
        Self { id: retired.id, counter }
    }
}

/// Gets a retired operation, which lasts until this returns.
pub type sigring_retire_fn =
    Option<unsafe extern "C" fn(context: *mut c_void, retired: *const sigring_retired)>;

/// The memory for `capacity` pending operations on each counter: a power of two, up to 4,096.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_tracker_layout(
    capacity: usize,
    layout: *mut sigring_layout,
) -> sigring_status {
    // SAFETY: the header's rules.
    unsafe { give_layout(TrackerView::layout(capacity), layout) }
}

/// Opens `tracker` in `memory`, with nothing pending.
///
/// **Not for handlers.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_tracker_init(
    tracker: *mut sigring_tracker,
    memory: *mut c_void,
    size: usize,
    capacity: usize,
) -> sigring_status {
    // SAFETY: the header's rules.
    unsafe { init(tracker, memory, size, |memory| TrackerView::init(memory, capacity)) }
}

/// Takes the next executed instruction. If it is a memory operation, `id` is what to call it, such
/// as its line. If it is a wait, `retire` gets what it proves finished, oldest first on each
/// counter.
///
/// **Handler-safe**, if `retire` is.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_tracker_step(
    tracker: *mut sigring_tracker,
    instruction: *const sigring_instruction,
    id: u32,
    retire: sigring_retire_fn,
    context: *mut c_void,
) -> sigring_status {
    status(|| {
        let retire = retire.ok_or(SIGRING_ERROR_NULL)?;
        // SAFETY: the header's rules.
        let (mut tracker, instruction) =
            unsafe { (exclusive(tracker)?, input(instruction)?.get()?) };
        // SAFETY: the caller's function gets its own context, and a value that lasts for the call.
        tracker.step(&instruction, id, |retired| unsafe { retire(context, &retired.into()) });
        Ok(())
    })
}

/// Makes the tracker as new, for another wave.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_tracker_clear(tracker: *mut sigring_tracker) -> sigring_status {
    // SAFETY: the header's rules.
    status(|| unsafe { exclusive(tracker) }.map(|mut tracker| tracker.clear()))
}

/// How many operations are pending, summed over the counters.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_tracker_len(
    tracker: *const sigring_tracker,
    len: *mut usize,
) -> sigring_status {
    // SAFETY: the header's rules.
    unsafe { query_exclusive(tracker, len, |tracker| tracker.len()) }
}

/// How many times a full counter lost its oldest operation, which no wait will then report.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_tracker_dropped(
    tracker: *const sigring_tracker,
    dropped: *mut u64,
) -> sigring_status {
    // SAFETY: the header's rules.
    unsafe { query_exclusive(tracker, dropped, |tracker| tracker.dropped()) }
}
