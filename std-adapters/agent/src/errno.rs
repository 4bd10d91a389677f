//! The program's `errno`, which only our calls into libc can change.

use core::ffi::c_int;

pub fn get() -> c_int {
    // SAFETY: libc gives each thread a valid errno.
    unsafe { *libc::__errno_location() }
}

pub fn set(value: c_int) {
    // SAFETY: libc gives each thread a valid errno.
    unsafe { *libc::__errno_location() = value };
}

/// Runs `work` and puts errno back.
pub fn keeping<T>(work: impl FnOnce() -> T) -> T {
    let saved = get();
    let result = work();
    set(saved);
    result
}
