//! System calls, made directly: libc's wrappers may be cancellation points or interposed.

use core::{ffi::c_int, ptr::NonNull};

pub type Errno = c_int;

pub fn errno() -> Errno {
    // SAFETY: libc gives each thread a valid errno.
    unsafe { *libc::__errno_location() }
}

/// Runs `work` and puts errno back.
#[inline]
pub fn keeping_errno<T>(work: impl FnOnce() -> T) -> T {
    let saved = errno();
    let result = work();
    // SAFETY: libc gives each thread a valid errno.
    unsafe { *libc::__errno_location() = saved };
    result
}

pub fn check(result: libc::c_long) -> Result<usize, Errno> {
    usize::try_from(result).map_err(|_| errno())
}

pub fn thread_id() -> u32 {
    // SAFETY: gettid takes no arguments.
    unsafe { libc::syscall(libc::SYS_gettid) as u32 }
}

pub fn process_id() -> u32 {
    // SAFETY: getpid takes no arguments.
    unsafe { libc::getpid() as u32 }
}

/// A descriptor that is closed on drop.
pub struct Fd(pub c_int);

impl Drop for Fd {
    fn drop(&mut self) {
        // SAFETY: the descriptor is ours.
        unsafe { libc::syscall(libc::SYS_close, self.0) };
    }
}

/// Maps `len` bytes of a file as shared, or of zeroed private memory.
pub fn map(len: usize, protection: c_int, file: Option<&Fd>) -> Result<NonNull<[u8]>, Errno> {
    let private = (libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE, -1);
    let (flags, fd) = file.map_or(private, |file| (libc::MAP_SHARED, file.0));
    // SAFETY: a mapping at an address that the kernel picks disturbs no other memory.
    let start = check(unsafe {
        libc::syscall(libc::SYS_mmap, 0usize, len, protection, flags, fd, 0usize)
    })?;
    let start = NonNull::new(start as *mut u8).ok_or(libc::ENOMEM)?;
    Ok(NonNull::slice_from_raw_parts(start, len))
}

/// # Safety
///
/// The range came from [`map`], and nothing uses it any more.
pub unsafe fn unmap(start: *mut u8, len: usize) {
    // SAFETY: the caller's promise.
    unsafe { libc::syscall(libc::SYS_munmap, start, len) };
}

pub const NANOS_PER_SECOND: u64 = 1_000_000_000;

pub fn nanos(time: libc::timespec) -> u64 {
    time.tv_sec as u64 * NANOS_PER_SECOND + time.tv_nsec as u64
}

pub fn timespec(nanos: u64) -> libc::timespec {
    libc::timespec {
        tv_sec: (nanos / NANOS_PER_SECOND) as _,
        tv_nsec: (nanos % NANOS_PER_SECOND) as _,
    }
}
