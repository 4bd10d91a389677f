//! System calls, made directly: libc's wrappers may be cancellation points or interposed, and they
//! set `errno`, which a thread that libc did not start may not have.

use core::{
    arch::asm,
    ffi::{CStr, c_int, c_long},
    mem,
    ptr::NonNull,
};

use super::{sys, vdso};

pub type Errno = c_int;

macro_rules! calls {
    ($($name:ident)*) => { &[$(libc::$name),*] };
}

/// The calls that must work for a program to be sampled safely.
pub const ESSENTIAL_CALLS: &[c_long] = calls!(
    SYS_clock_gettime SYS_close SYS_getpid SYS_gettid SYS_munmap SYS_rt_sigaction SYS_rt_sigprocmask
    SYS_rt_sigqueueinfo SYS_rt_sigreturn SYS_rt_sigtimedwait SYS_rt_tgsigqueueinfo SYS_sigaltstack
    SYS_timer_delete
);
/// The rest of what the sampler calls inside a program. If one fails, only a part of the profile is lost.
pub const OPTIONAL_CALLS: &[c_long] = calls!(
    SYS_clock_getres SYS_connect SYS_faccessat SYS_fcntl SYS_flock SYS_futex SYS_getppid SYS_getrusage
    SYS_getpeername SYS_getsockname SYS_getsockopt
    SYS_ioctl SYS_kill SYS_madvise SYS_mlock2 SYS_mlockall SYS_mmap SYS_mprotect SYS_mremap SYS_munlock
    SYS_munlockall SYS_nanosleep SYS_newfstatat SYS_openat SYS_perf_event_open SYS_prctl SYS_pread64
    SYS_prlimit64 SYS_process_vm_readv SYS_process_vm_writev SYS_read SYS_readlinkat SYS_recvmsg
    SYS_rt_sigpending SYS_sched_yield SYS_sendmsg SYS_setsockopt SYS_socket SYS_tgkill SYS_timer_create
    SYS_timer_settime SYS_utimensat
);

/// A program's seccomp filter is judged by the two lists, so a call that is in neither does not compile.
pub const fn listed(number: c_long) -> c_long {
    const fn has(calls: &[c_long], number: c_long) -> bool {
        matches!(calls, [first, rest @ ..] if *first == number || has(rest, number))
    }
    assert!(has(ESSENTIAL_CALLS, number) || has(OPTIONAL_CALLS, number), "list this system call");
    number
}

/// `syscall!(SYS_name, arguments...)` is an unsafe [`call`]. It needs this module in scope.
#[doc(hidden)]
#[macro_export]
macro_rules! syscall {
    ($number:ident $(, $argument:expr)* $(,)?) => {
        sys::call(const { sys::listed(libc::$number) }, [$($argument as usize),*])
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

/// Whether this process has no such thread any more.
pub fn has_ended(tid: u32) -> bool {
    // SAFETY: signal zero is not sent.
    unsafe { syscall!(SYS_tgkill, process_id(), tid, 0) == Err(libc::ESRCH) }
}

pub fn own_usage() -> libc::rusage {
    // SAFETY: `rusage` is plain data, and the call only fills it.
    unsafe {
        let mut usage = mem::zeroed();
        let _ = syscall!(SYS_getrusage, libc::RUSAGE_THREAD, &raw mut usage);
        usage
    }
}

/// The soft limit on a resource.
pub fn limit(resource: libc::__rlimit_resource_t) -> Result<u64, Errno> {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the call only fills `limit`.
    unsafe { syscall!(SYS_prlimit64, 0, resource, 0, &raw mut limit) }.map(|_| limit.rlim_cur)
}

pub fn page_size() -> usize {
    // SAFETY: the call only reads a value.
    unsafe { libc::getauxval(libc::AT_PAGESZ) as usize }
}

pub fn read_link<'a>(path: &CStr, into: &'a mut [u8]) -> Result<&'a [u8], Errno> {
    // SAFETY: the path ends in a zero byte, and `into` is as long as stated.
    let len = unsafe {
        syscall!(SYS_readlinkat, libc::AT_FDCWD, path.as_ptr(), into.as_mut_ptr(), into.len())
    }?;
    into.get(..len).ok_or(libc::ENAMETOOLONG)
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
        Self::open_at(libc::AT_FDCWD, path, flags)
    }

    fn open_at(folder: c_int, path: &CStr, flags: c_int) -> Result<Self, Errno> {
        // SAFETY: `path` ends in a zero byte.
        unsafe { syscall!(SYS_openat, folder, path.as_ptr(), flags | libc::O_CLOEXEC) }
            .map(|fd| Self(fd as c_int))
    }

    /// For reading, if it is a plain file. Opening a pipe or a device could wait, or have effects.
    pub fn open_plain(path: &CStr) -> Option<Self> {
        Self::open_plain_at(libc::AT_FDCWD, path)
    }

    pub fn open_plain_at(folder: c_int, path: &CStr) -> Option<Self> {
        status_at(folder, path).ok().filter(|it| it.st_mode & libc::S_IFMT == libc::S_IFREG)?;
        Self::open_at(folder, path, libc::O_RDONLY | libc::O_NONBLOCK).ok()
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

/// The name of an open file under `/proc`.
pub fn descriptor_path(fd: c_int, buffer: &mut [u8; 32]) -> Option<&CStr> {
    let fd = u32::try_from(fd).ok()?;
    let digits = (0..=fd.max(1).ilog10()).rev().map(|at| b'0' + (fd / 10u32.pow(at) % 10) as u8);
    let path = b"/proc/thread-self/fd/".iter().copied().chain(digits).chain([0]);
    buffer.iter_mut().zip(path).for_each(|(to, from)| *to = from);
    CStr::from_bytes_until_nul(buffer).ok()
}

pub fn status(path: &CStr) -> Result<libc::stat, Errno> {
    status_at(libc::AT_FDCWD, path)
}

fn status_at(folder: c_int, path: &CStr) -> Result<libc::stat, Errno> {
    // SAFETY: `stat` is plain data with the kernel's layout, and `path` ends in a zero byte.
    unsafe {
        let mut status = mem::zeroed();
        syscall!(SYS_newfstatat, folder, path.as_ptr(), &raw mut status, 0).map(|_| status)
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

/// Those that are blocked and waiting, for this thread or its process.
pub fn pending_signals() -> u64 {
    let mut set = 0u64;
    // SAFETY: the set is as long as stated.
    let _ = unsafe { syscall!(SYS_rt_sigpending, &raw mut set, 8) };
    set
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
    vdso::now().or_else(|| time(libc::CLOCK_MONOTONIC).ok()).unwrap_or(0)
}

/// As [`now`], and up to a scheduler tick or so behind it.
#[inline]
pub fn coarse_now() -> u64 {
    vdso::coarse_now().unwrap_or_else(now)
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
