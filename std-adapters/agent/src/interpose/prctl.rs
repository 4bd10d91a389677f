//! `prctl`, by which a program renames a thread, forbids the time stamp counter or sandboxes itself.

use core::ffi::c_int;

use sigring_probe::{thread_name::RENAMES, vdso};

use super::seccomp::installing;
use crate::next::{self, Word};

/// # Safety
///
/// As for [`installing`].
pub unsafe fn in_prctl<T>(option: c_int, mode: Word, program: Word, call: impl FnOnce() -> T) -> T {
    // SAFETY: the program's own arguments.
    unsafe {
        match (option, mode as u32) {
            (libc::PR_SET_NAME, _) => RENAMES.during(call),
            (libc::PR_SET_TSC, _) => {
                vdso::forbid_counter();
                call()
            }
            (libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_STRICT) => installing(None, call),
            (libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER) => installing(Some(program), call),
            _ => call(),
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn prctl(option: c_int, a: Word, b: Word, c: Word, d: Word) -> c_int {
    // SAFETY: the program's own arguments.
    unsafe { in_prctl(option, a, b, || next::prctl(option, a, b, c, d)) }
}
