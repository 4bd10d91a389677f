//! Sleeping until a ring has data.

use core::ffi::c_void;

use sigring_core::ring::wakeup::{Wake, Wakeup};

use crate::{
    argument::{checked, optional},
    status::{Result, sigring_status, sigring_status::*, status},
};

/// Where any number of writers meet one sleeping consumer, so that no wake-up is lost. The system
/// calls are yours, in callbacks: `examples/wakeup.c` has Linux's.
///
/// Unlike an object it is never opened. It starts as all zero, and may lie in memory that processes
/// share.
#[repr(C)]
pub struct sigring_wakeup {
    opaque: [u32; 2],
}

/// Wakes whoever blocks on `word`, as `FUTEX_WAKE` does.
pub type sigring_wake_fn = Option<unsafe extern "C" fn(context: *mut c_void, word: *const u32)>;

/// Blocks if `word` still holds `value`, as `FUTEX_WAIT` does. It may return early.
pub type sigring_block_fn =
    Option<unsafe extern "C" fn(context: *mut c_void, word: *const u32, value: u32)>;

/// Says how much waits in the rings already.
pub type sigring_waiting_fn = Option<unsafe extern "C" fn(context: *mut c_void) -> usize>;

/// # Safety
/// `wakeup` follows the header's rules.
#[inline]
unsafe fn wakeup<'a>(wakeup: *mut sigring_wakeup) -> Result<&'a Wakeup> {
    const {
        assert!(size_of::<sigring_wakeup>() == size_of::<Wakeup>());
        assert!(align_of::<sigring_wakeup>() == align_of::<Wakeup>());
    }
    // SAFETY: checked, laid out alike, and valid at any value.
    Ok(unsafe { checked(wakeup)?.cast().as_ref() })
}

/// The body of a `_notify` function.
///
/// # Safety
/// The pointers follow the header's rules.
#[inline]
unsafe fn notify(
    place: *mut sigring_wakeup,
    wake: sigring_wake_fn,
    context: *mut c_void,
    ask: impl FnOnce(&Wakeup) -> Option<Wake<'_>>,
) -> sigring_status {
    status(|| {
        let wake = wake.ok_or(SIGRING_ERROR_NULL)?;
        // SAFETY: the header's rules.
        let wakeup = unsafe { wakeup(place) }?;
        if let Some(duty) = ask(wakeup) {
            // SAFETY: the caller's function gets its own context.
            unsafe { wake(context, wakeup.word()) };
            duty.sent();
        }
        Ok(())
    })
}

/// Says that `amount` more was just pushed, in the unit that the consumer counts in; 0 counts as 1.
/// It calls `wake` only if the consumer sleeps, and now has all that it waits for.
///
/// **Handler-safe**, if `wake` is.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_wakeup_notify(
    wakeup: *mut sigring_wakeup,
    amount: usize,
    wake: sigring_wake_fn,
    context: *mut c_void,
) -> sigring_status {
    // SAFETY: the header's rules.
    unsafe { notify(wakeup, wake, context, |wakeup| wakeup.notify(amount)) }
}

/// Ends the consumer's sleep whatever the amount, or its next sleep if it is awake.
///
/// **Handler-safe**, if `wake` is.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_wakeup_notify_now(
    wakeup: *mut sigring_wakeup,
    wake: sigring_wake_fn,
    context: *mut c_void,
) -> sigring_status {
    // SAFETY: the header's rules.
    unsafe { notify(wakeup, wake, context, Wakeup::notify_now) }
}

/// Announces a sleep until `amount` waits, asks `waiting`, and calls `block` once unless that is
/// enough. The optional `is_over` is false if `block` returned sooner, as at a time-out.
///
/// One caller sleeps at a time. Keep `amount` well below what the ring holds.
///
/// **Handler-safe**, if both callbacks are.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_wakeup_sleep(
    wakeup: *mut sigring_wakeup,
    amount: usize,
    waiting: sigring_waiting_fn,
    block: sigring_block_fn,
    context: *mut c_void,
    is_over: *mut bool,
) -> sigring_status {
    status(|| {
        let (waiting, block) = waiting.zip(block).ok_or(SIGRING_ERROR_NULL)?;
        // SAFETY: the header's rules.
        let (wakeup, is_over) = unsafe { (self::wakeup(wakeup)?, optional(is_over)?) };
        // SAFETY: the caller's function gets its own context.
        let sleep = wakeup.prepare_sleep(amount, || unsafe { waiting(context) });
        is_over.set(sleep.is_none_or(|sleep| {
            // SAFETY: as above.
            unsafe { block(context, wakeup.word(), sleep.value()) };
            sleep.is_over()
        }));
        Ok(())
    })
}
