//! System calls, made directly: libc's wrappers may be cancellation points or interposed, and they
//! set `errno`, which a thread that libc did not start may not have.

use core::{
    arch::asm,
    ffi::{CStr, c_int, c_long},
    mem,
    ptr::NonNull,
};

use super::sys;

pub type Errno = c_int;

/// `syscall!(SYS_name, arguments...)` is an unsafe [`call`]. It needs this module in scope.
#[doc(hidden)]
#[macro_export]
macro_rules! syscall {
    ($number:ident $(, $argument:expr)* $(,)?) => {
        sys::call(libc::$number, [$($argument as usize),*])
    };
}
pub use syscall;

/// # Safety
///
/// That of the system call.
#[inline(always)]
pub unsafe fn call<const N: usize>(number: c_long, given: [usize; N]) -> Result<usize, Errno> {
    let [a, b, c, d, e, f] = core::array::from_fn(|index| given.get(index).copied().unwrap_or(0));
    let result: isize;
    // SAFETY: the caller's promise. These are the registers of Linux's convention.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!(
            "syscall", inlateout("rax") number => result,
            in("rdi") a, in("rsi") b, in("rdx") c, in("r10") d, in("r8") e, in("r9") f,
            lateout("rcx") _, lateout("r11") _, options(nostack),
        );
        #[cfg(target_arch = "aarch64")]
        asm!(
            "svc 0", in("x8") number, inlateout("x0") a => result,
            in("x1") b, in("x2") c, in("x3") d, in("x4") e, in("x5") f, options(nostack),
        );
    }
    usize::try_from(result).map_err(|_| -result as Errno)
}

pub fn thread_id() -> u32 {
    // SAFETY: gettid takes no arguments.
    unsafe { syscall!(SYS_gettid) }.unwrap_or(0) as u32
}

pub fn process_id() -> u32 {
    // SAFETY: getpid takes no arguments.
    unsafe { syscall!(SYS_getpid) }.unwrap_or(0) as u32
}

/// Padded with zeros.
pub fn thread_name() -> [u8; 16] {
    let mut name = [0; 16];
    // SAFETY: the kernel writes at most 16 bytes.
    let _ = unsafe { syscall!(SYS_prctl, libc::PR_GET_NAME, &raw mut name) };
    name
}

/// A descriptor that is closed on drop.
pub struct Fd(pub c_int);

impl Fd {
    pub fn open(path: &CStr, flags: c_int) -> Result<Self, Errno> {
        // SAFETY: `path` ends in a zero byte.
        unsafe { syscall!(SYS_openat, libc::AT_FDCWD, path.as_ptr(), flags | libc::O_CLOEXEC) }
            .map(|fd| Self(fd as c_int))
    }

    /// For reading, if it is a plain file. Opening a pipe or a device could wait, or have effects.
    pub fn open_plain(path: &CStr) -> Option<Self> {
        status(path).ok().filter(|it| it.st_mode & libc::S_IFMT == libc::S_IFREG)?;
        Self::open(path, libc::O_RDONLY | libc::O_NONBLOCK).ok()
    }

    pub fn read(&self, into: &mut [u8]) -> Result<usize, Errno> {
        // SAFETY: `into` is writable for its length.
        unsafe { syscall!(SYS_read, self.0, into.as_mut_ptr(), into.len()) }
    }
}

impl Drop for Fd {
    fn drop(&mut self) {
        // SAFETY: the descriptor is ours.
        let _ = unsafe { syscall!(SYS_close, self.0) };
    }
}

pub fn status(path: &CStr) -> Result<libc::stat, Errno> {
    // SAFETY: `stat` is plain data with the kernel's layout, and `path` ends in a zero byte.
    unsafe {
        let mut status = mem::zeroed();
        syscall!(SYS_newfstatat, libc::AT_FDCWD, path.as_ptr(), &raw mut status, 0).map(|_| status)
    }
}

/// Maps `len` bytes of a file as shared, or of zeroed private memory.
pub fn map(len: usize, protection: c_int, file: Option<&Fd>) -> Result<NonNull<[u8]>, Errno> {
    let private = (libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE, -1);
    let (flags, fd) = file.map_or(private, |file| (libc::MAP_SHARED, file.0));
    // SAFETY: a mapping at an address that the kernel picks disturbs no other memory.
    let start = unsafe { syscall!(SYS_mmap, 0, len, protection, flags, fd, 0) }?;
    let start = NonNull::new(start as *mut u8).ok_or(libc::ENOMEM)?;
    Ok(NonNull::slice_from_raw_parts(start, len))
}

/// # Safety
///
/// The range came from [`map`], and nothing uses it any more.
pub unsafe fn unmap(start: *mut u8, len: usize) {
    // SAFETY: the caller's promise.
    let _ = unsafe { syscall!(SYS_munmap, start, len) };
}

/// Changes the calling thread's real signal mask, and returns the old one.
pub fn change_mask(how: c_int, mask: u64) -> u64 {
    let mut old = 0u64;
    // SAFETY: both sets are as long as stated.
    let _ = unsafe { syscall!(SYS_rt_sigprocmask, how, &raw const mask, &raw mut old, 8) };
    old
}

pub const NANOS_PER_SECOND: u64 = 1_000_000_000;

/// A clock's nanoseconds.
#[inline]
pub fn time(clock: libc::clockid_t) -> Result<u64, Errno> {
    let mut time = timespec(0);
    // SAFETY: `time` is writable.
    unsafe { syscall!(SYS_clock_gettime, clock, &raw mut time) }.map(|_| nanos(time))
}

/// The time that records carry.
#[inline]
pub fn now() -> u64 {
    time(libc::CLOCK_MONOTONIC).unwrap_or(0)
}

pub fn own_cpu_time() -> u64 {
    time(libc::CLOCK_THREAD_CPUTIME_ID).unwrap_or(0)
}

pub fn nanos(time: libc::timespec) -> u64 {
    time.tv_sec as u64 * NANOS_PER_SECOND + time.tv_nsec as u64
}

pub fn timespec(nanos: u64) -> libc::timespec {
    libc::timespec {
        tv_sec: (nanos / NANOS_PER_SECOND) as _,
        tv_nsec: (nanos % NANOS_PER_SECOND) as _,
    }
}
