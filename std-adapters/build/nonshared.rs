//! What glibc before 2.33 does not export, but links into each program from `libc_nonshared.a`. The
//! preload library keeps these to itself.
#![no_std]

use core::ffi::{c_char, c_int, c_long, c_void};

const SYS_FSTAT: c_long = if cfg!(target_arch = "aarch64") { 80 } else { 5 };
const SYS_NEWFSTATAT: c_long = if cfg!(target_arch = "aarch64") { 79 } else { 262 };
const AT_FDCWD: c_long = -100;

unsafe extern "C" {
    fn syscall(number: c_long, ...) -> c_long;
}

#[unsafe(no_mangle)]
unsafe extern "C" fn stat(path: *const c_char, status: *mut c_void) -> c_int {
    // SAFETY: the caller's pointers. On both architectures, glibc's structure is the kernel's.
    unsafe { syscall(SYS_NEWFSTATAT, AT_FDCWD, path, status, 0_i64) as c_int }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn fstat(fd: c_int, status: *mut c_void) -> c_int {
    // SAFETY: as in `stat`.
    unsafe { syscall(SYS_FSTAT, c_long::from(fd), status) as c_int }
}
