//! A perf event that signals one thread, and holds no descriptor.
//!
//! A mapping of the event keeps it alive, so the program can close every descriptor. Forked
//! children do not inherit the mapping, and exec ends it.

use core::{ffi::c_int, ptr::NonNull};

use super::{
    SIGNAL,
    sys::{self, Errno, Fd, check},
};

const TYPE_SOFTWARE: u32 = 1;
const TASK_CLOCK: u64 = 1;
const DISABLED: u64 = 1;
const EXCLUDE_KERNEL: u64 = 1 << 5;
const EXCLUDE_HYPERVISOR: u64 = 1 << 6;
const FD_CLOEXEC: usize = 8;
const IOC_ENABLE: usize = 0x2400;
const IOC_REFRESH: usize = 0x2402;
const F_SETSIG: c_int = 10;
const F_SETOWN_EX: c_int = 15;
const F_OWNER_TID: c_int = 0;

/// `si_code` of a repeating event's signal.
pub const POLL_IN: c_int = 1;
/// `si_code` of the signal of an event that fires once.
pub const POLL_HUP: c_int = 6;

/// The first version of `perf_event_attr`.
#[derive(Default)]
#[repr(C)]
struct Attributes {
    kind: u32,
    size: u32,
    config: u64,
    sample_period: u64,
    sample_type: u64,
    read_format: u64,
    flags: u64,
    unused: [u64; 2],
}

fn open(tid: u32, period: u64, flags: u64) -> Result<Fd, Errno> {
    let attributes = Attributes {
        kind: TYPE_SOFTWARE,
        size: size_of::<Attributes>() as u32,
        config: TASK_CLOCK,
        sample_period: period,
        flags: DISABLED | EXCLUDE_HYPERVISOR | flags,
        ..Attributes::default()
    };
    // SAFETY: the attributes are as long as they say.
    let fd =
        unsafe { libc::syscall(libc::SYS_perf_event_open, &attributes, tid, -1, -1, FD_CLOEXEC) };
    check(fd).map(|fd| Fd(fd as c_int))
}

/// Whether this user may profile the kernel.
pub fn may_see_kernel() -> bool {
    open(0, 0, 0).is_ok()
}

/// Signals `tid` after `period` nanoseconds of its time, once or repeatedly.
///
/// It fires only in user mode. A signal raised inside a system call would make a call that is about
/// to sleep fail with `EINTR`.
pub fn start(tid: u32, period: u64, once: bool) -> Result<NonNull<u8>, Errno> {
    let event = open(tid, period, EXCLUDE_KERNEL)?;
    let owner = [F_OWNER_TID, tid as c_int];
    let enable = if once { (IOC_REFRESH, 1usize) } else { (IOC_ENABLE, 0) };
    // SAFETY: each command gets the kind of argument that it takes.
    unsafe {
        check(libc::syscall(libc::SYS_fcntl, event.0, F_SETOWN_EX, &owner))?;
        check(libc::syscall(libc::SYS_fcntl, event.0, F_SETSIG, SIGNAL as usize))?;
        check(libc::syscall(libc::SYS_fcntl, event.0, libc::F_SETFL, libc::O_ASYNC as usize))?;
        check(libc::syscall(libc::SYS_ioctl, event.0, enable.0, enable.1))?;
    }
    // One byte rounds up to the control page, with no buffer behind it.
    Ok(sys::map(1, libc::PROT_READ, Some(&event))?.cast())
}

/// # Safety
///
/// `event` came from [`start`], and is stopped only once.
pub unsafe fn stop(event: NonNull<u8>) {
    // SAFETY: the caller's promise. Nothing reads the page.
    unsafe { sys::unmap(event.as_ptr(), 1) };
}
