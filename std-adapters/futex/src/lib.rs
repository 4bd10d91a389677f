//! The system calls behind a [`Wakeup`], between threads or between processes that share it.
//!
//! Linux has a futex for this. Elsewhere a writer makes no call, and the sleeper looks at the
//! wake-up every millisecond.
//!
//! ```
//! use sigring_core::ring::{record::{RecordRing, record_size}, wakeup::Wakeup};
//! use sigring_futex as futex;
//!
//! static RING: RecordRing<4, 1024> = RecordRing::new();
//! static WAKEUP: Wakeup = Wakeup::new();
//!
//! std::thread::spawn(|| {
//!     // This could be a signal handler.
//!     if RING.push(b"sample").is_ok() {
//!         futex::notify(&WAKEUP, record_size(6));
//!     }
//! });
//!
//! let mut consumer = RING.consumer().unwrap();
//! while consumer.drain(|record| assert_eq!(record.bytes(), b"sample")) == 0 {
//!     futex::sleep(&WAKEUP, 1, None, || consumer.unread_bytes());
//! }
//! ```

use std::time::{Duration, Instant};

use sigring_core::ring::wakeup::{Wake, Wakeup};

/// [`Wakeup::notify`], and the system call if it asks for one.
///
/// A signal handler may call it. It keeps `errno`, and never blocks.
#[inline]
pub fn notify(wakeup: &Wakeup, amount: usize) {
    if let Some(wake) = wakeup.notify(amount) {
        send(wakeup, wake);
    }
}

/// [`Wakeup::notify_now`], and the system call if it asks for one.
///
/// A signal handler may call it. It keeps `errno`, and never blocks.
#[inline]
pub fn notify_now(wakeup: &Wakeup) {
    if let Some(wake) = wakeup.notify_now() {
        send(wakeup, wake);
    }
}

#[cold]
fn send(wakeup: &Wakeup, wake: Wake<'_>) {
    if system::wake(wakeup) {
        wake.sent();
    }
}

/// Sleeps until `amount` waits, or a writer calls [`notify_now`]. Returns false if `timeout` passed
/// first. Signals do not end the sleep. See [`Wakeup::prepare_sleep`] for `amount` and `waiting`.
///
/// **Not for handlers.**
pub fn sleep(
    wakeup: &Wakeup,
    amount: usize,
    timeout: Option<Duration>,
    waiting: impl FnOnce() -> usize,
) -> bool {
    let deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
    let Some(sleep) = wakeup.prepare_sleep(amount, waiting) else { return true };
    while !sleep.is_over() {
        let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        if left == Some(Duration::ZERO) {
            return false;
        }
        system::wait(wakeup, sleep.value(), left);
    }
    true
}

#[cfg(any(target_os = "linux", target_os = "android"))]
mod system {
    use std::{ptr, time::Duration};

    #[cfg(target_os = "android")]
    use libc::__errno as errno;
    #[cfg(target_os = "linux")]
    use libc::__errno_location as errno;
    use sigring_core::ring::wakeup::Wakeup;

    /// Whether the kernel took the call. It is not `FUTEX_PRIVATE_FLAG`, since the sleeper may be
    /// another process.
    pub fn wake(wakeup: &Wakeup) -> bool {
        // SAFETY: the kernel only takes the word's address, and each thread has a valid errno.
        unsafe {
            let saved = *errno();
            let woken = libc::syscall(libc::SYS_futex, wakeup.word(), libc::FUTEX_WAKE, i32::MAX);
            *errno() = saved;
            woken >= 0
        }
    }

    /// Blocks while the word holds `value`. The caller looks again, whatever the outcome.
    pub fn wait(wakeup: &Wakeup, value: u32, timeout: Option<Duration>) {
        // This call's `timespec` is two longs, also where the C library has a wider `time_t`.
        let timeout = timeout.map(|timeout| {
            let seconds = timeout.as_secs().try_into().unwrap_or(libc::c_long::MAX);
            [seconds, timeout.subsec_nanos() as libc::c_long]
        });
        let timeout = timeout.as_ref().map_or(ptr::null(), ptr::from_ref);
        // SAFETY: the kernel only reads the word and the time-out, which outlive the call.
        unsafe { libc::syscall(libc::SYS_futex, wakeup.word(), libc::FUTEX_WAIT, value, timeout) };
    }
}

#[cfg(not(any(target_os = "linux", target_os = "android")))]
mod system {
    use std::{thread, time::Duration};

    use sigring_core::ring::wakeup::Wakeup;

    const POLL_INTERVAL: Duration = Duration::from_millis(1);

    pub fn wake(_: &Wakeup) -> bool {
        true
    }

    pub fn wait(_: &Wakeup, _value: u32, timeout: Option<Duration>) {
        thread::sleep(timeout.map_or(POLL_INTERVAL, |timeout| timeout.min(POLL_INTERVAL)));
    }
}
