//! The system calls behind a wake-up.

use std::{ffi::c_void, time::Duration};

use sigring::{futex, ring::wakeup::Wakeup};

use crate::{
    argument::{NULL, input, optional},
    error::{report, sigring_status, status},
};

/// As in `sigring.h`.
pub type sigring_wakeup = Wakeup;
/// As in `sigring.h`.
pub type sigring_waiting_fn = Option<unsafe extern "C" fn(context: *mut c_void) -> usize>;

/// Says that `amount` more was just pushed, and wakes the consumer if it sleeps and now has all that
/// it waits for. That may be another process, which shares the wake-up.
///
/// **Async-signal-safe.** It calls `futex` if it wakes the consumer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_futex_notify(
    wakeup: *mut sigring_wakeup,
    amount: usize,
) -> sigring_status {
    // SAFETY: the header's rules. A wake-up is valid at any value.
    status(|| unsafe { input(wakeup) }.map(|wakeup| futex::notify(wakeup, amount)))
}

/// Ends the consumer's sleep whatever the amount, or its next sleep if it is awake.
///
/// **Async-signal-safe.** It calls `futex` if it wakes the consumer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_futex_notify_now(wakeup: *mut sigring_wakeup) -> sigring_status {
    // SAFETY: the header's rules. A wake-up is valid at any value.
    status(|| unsafe { input(wakeup) }.map(futex::notify_now))
}

/// Sleeps until `amount` waits, or a writer calls `sigring_futex_notify_now`, or `timeout_ns` has
/// passed, unless that is negative. It first asks `waiting` how much is there already. The optional
/// `is_over` is false after a time-out. Signals do not end the sleep.
///
/// One caller sleeps at a time. Keep `amount` well below what the ring holds.
///
/// **Not for handlers.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_futex_sleep(
    wakeup: *mut sigring_wakeup,
    amount: usize,
    timeout_ns: i64,
    waiting: sigring_waiting_fn,
    context: *mut c_void,
    is_over: *mut bool,
) -> sigring_status {
    report(|| {
        // SAFETY: the header's rules.
        let (wakeup, set_is_over) = unsafe { (input(wakeup)?, optional(is_over)?) };
        let (waiting, timeout) =
            (waiting.ok_or(NULL)?, timeout_ns.try_into().ok().map(Duration::from_nanos));
        // SAFETY: the caller's function gets its own context.
        set_is_over(futex::sleep(wakeup, amount, timeout, || unsafe { waiting(context) }));
        Ok(())
    })
}
