//! The program's `errno`, which only our calls into libc can change.

use core::ffi::c_int;

pub fn set(value: c_int) {
    // SAFETY: libc gives each thread a valid errno.
    unsafe { *libc::__errno_location() = value };
}

/// Runs `work` and puts errno back.
pub fn keeping<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: libc gives each thread a valid errno.
    let saved = unsafe { *libc::__errno_location() };
    let result = work();
    set(saved);
    result
}
