//! The handle counter.

use sigring_core::handle::HandleCounter;

use crate::{
    argument::output,
    object::{Kind, Object, query, shared, vacant},
    status::{sigring_status, sigring_status::*, status},
};

/// Gives out the handles 1, 2, 3 and so on, each once. It needs no other memory.
#[repr(C)]
pub struct sigring_handle_counter {
    opaque: [u64; 4],
}

impl Object for sigring_handle_counter {
    type State = HandleCounter;
    const KIND: Kind = Kind::Counter;
}

/// Opens `counter`, with 1 as its first handle.
///
/// **Not for handlers.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_handle_counter_init(
    counter: *mut sigring_handle_counter,
) -> sigring_status {
    // SAFETY: the header's rules.
    status(|| unsafe { vacant(counter) }.map(|counter| counter.open(HandleCounter::new())))
}

/// A handle that this counter has not given out before, or `FULL` after `SIZE_MAX / 2` of them.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_handle_counter_next(
    counter: *mut sigring_handle_counter,
    handle: *mut u64,
) -> sigring_status {
    status(|| {
        // SAFETY: the header's rules.
        let (counter, handle) = unsafe { (shared(counter)?, output(handle)?) };
        handle.set(counter.next().map_err(|_| SIGRING_ERROR_FULL)?.get());
        Ok(())
    })
}

/// How many calls were refused as `FULL`.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_handle_counter_dropped(
    counter: *const sigring_handle_counter,
    dropped: *mut u64,
) -> sigring_status {
    // SAFETY: the header's rules.
    unsafe { query(counter, dropped, HandleCounter::dropped) }
}
