//! The event set.

use core::ffi::c_void;

use sigring_core::event::{Event, EventSetView, Slot};

use crate::{
    argument::{array, input, list, output, same_layout},
    memory::{give_layout, init, sigring_layout},
    object::{Kind, Object, exclusive, query, shared},
    status::{require, sigring_status, sigring_status::*, status},
};

/// In place of a result: the event only feeds the accumulator behind it.
pub const SIGRING_INTERNAL: u32 = 0xffff_ffff;

/// GPU counter requests, sorted and without duplicates. One thread at a time while it changes; any
/// number may read it between changes.
#[repr(C)]
pub struct sigring_event_set {
    opaque: [u64; 8],
}

impl Object for sigring_event_set {
    type State = &'static mut EventSetView;
    const KIND: Kind = Kind::EventSet;
}

/// A request for one hardware counter. Events are ordered by their fields, first to last.
#[repr(C)]
pub struct sigring_event {
    /// A `SIGRING_BLOCK_` number, or any other that your limits list.
    pub block: u16,
    /// Which copy of that block.
    pub instance: u16,
    /// The block's number for what is counted.
    pub id: u32,
    /// Anything but 0 makes it an accumulator, which needs its flagless twin in the register before.
    pub flags: u32,
}

same_layout!(sigring_event, Event, block, instance, id, flags);

/// What one register holds.
#[repr(C)]
pub struct sigring_slot {
    pub event: sigring_event,
    /// Where its value goes in the whole set's results, or `SIGRING_INTERNAL`.
    pub result: u32,
}

impl From<Slot> for sigring_slot {
    fn from(slot: Slot) -> Self {
        let Event { block, instance, id, flags } = slot.event();
        Self {
            event: sigring_event { block: block.0, instance, id, flags },
            result: slot.result().map_or(SIGRING_INTERNAL, |result| result as u32),
        }
    }
}

/// The memory for a set of 1 to 65,536 slots. An accumulator may take two.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_event_set_layout(
    capacity: usize,
    layout: *mut sigring_layout,
) -> sigring_status {
    // SAFETY: the header's rules.
    unsafe { give_layout(EventSetView::layout(capacity), layout) }
}

/// Opens `set` as an empty set in `memory`.
///
/// **Not for handlers.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_event_set_init(
    set: *mut sigring_event_set,
    memory: *mut c_void,
    size: usize,
    capacity: usize,
) -> sigring_status {
    // SAFETY: the header's rules.
    unsafe { init(set, memory, size, |memory| EventSetView::init(memory, capacity)) }
}

/// Adds all of `events`, in any order and with any duplicates; or none of them, and gives `FULL`.
///
/// **Not for handlers.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_event_set_insert(
    set: *mut sigring_event_set,
    events: *const sigring_event,
    len: usize,
) -> sigring_status {
    status(|| {
        // SAFETY: the header's rules.
        let (mut set, events) = unsafe { (exclusive(set)?, array(events.cast(), len)?) };
        set.insert_slice(events).map_err(|_| SIGRING_ERROR_FULL)
    })
}

/// Takes out an event, or gives `NOT_FOUND`.
///
/// **Not for handlers.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_event_set_remove(
    set: *mut sigring_event_set,
    event: *const sigring_event,
) -> sigring_status {
    status(|| {
        // SAFETY: the header's rules.
        let (mut set, event) = unsafe { (exclusive(set)?, input(event.cast())?) };
        require(set.remove(event), SIGRING_ERROR_NOT_FOUND)
    })
}

/// Takes out every event.
///
/// **Not for handlers.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_event_set_clear(set: *mut sigring_event_set) -> sigring_status {
    // SAFETY: the header's rules.
    status(|| unsafe { exclusive(set) }.map(|mut set| set.clear()))
}

/// How many distinct events were requested, which is the length of the results.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_event_set_len(
    set: *const sigring_event_set,
    len: *mut usize,
) -> sigring_status {
    // SAFETY: the header's rules.
    unsafe { query(set, len, |set| set.len()) }
}

/// Where a requested event's value goes in the results, or `NOT_FOUND`.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_event_set_find(
    set: *const sigring_event_set,
    event: *const sigring_event,
    result: *mut u32,
) -> sigring_status {
    status(|| {
        // SAFETY: the header's rules.
        let (set, event, result) = unsafe { (shared(set)?, input(event.cast())?, output(result)?) };
        result.set(set.find(event).ok_or(SIGRING_ERROR_NOT_FOUND)?.result as u32);
        Ok(())
    })
}

/// Lists every slot in register order, internal ones included. After `TOO_SMALL`, `slots` has those
/// that fit, and `len` is the capacity needed.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_event_set_read(
    set: *const sigring_event_set,
    slots: *mut sigring_slot,
    capacity: usize,
    len: *mut usize,
) -> sigring_status {
    status(|| {
        // SAFETY: the header's rules.
        let (set, slots) = unsafe { (shared(set)?, list(slots, capacity, len)?) };
        slots.fill(set.slots().iter().map(|&slot| slot.into()))
    })
}
