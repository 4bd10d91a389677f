//! A perf event that signals one thread, and holds no descriptor.
//!
//! A mapping of the event keeps it alive, so the program can close every descriptor. Forked
//! children do not inherit the mapping, and exec ends it.

use core::{ffi::c_int, ptr::NonNull};

use super::sys::{self, Errno, Fd, syscall};

const TYPE_SOFTWARE: u32 = 1;
const TASK_CLOCK: u64 = 1;
const DISABLED: u64 = 1;
const EXCLUDE_KERNEL: u64 = 1 << 5;
const EXCLUDE_HYPERVISOR: u64 = 1 << 6;
const FD_CLOEXEC: usize = 8;
const IOC_ENABLE: usize = 0x2400;
const IOC_REFRESH: usize = 0x2402;
const F_SETSIG: c_int = 10;
const F_GETSIG: c_int = 11;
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

/// Sends `signal` to `tid` after `period` nanoseconds of its time, once or repeatedly.
///
/// It fires only in user mode. A signal raised inside a system call would make a call that is about
/// to sleep fail with `EINTR`.
pub fn start(tid: u32, signal: c_int, period: u64, once: bool) -> Result<NonNull<u8>, Errno> {
    let attributes = Attributes {
        kind: TYPE_SOFTWARE,
        size: size_of::<Attributes>() as u32,
        config: TASK_CLOCK,
        sample_period: period,
        flags: DISABLED | EXCLUDE_HYPERVISOR | EXCLUDE_KERNEL,
        ..Attributes::default()
    };
    let owner = [F_OWNER_TID, tid as c_int];
    let enable = if once { (IOC_REFRESH, 1) } else { (IOC_ENABLE, 0) };
    // SAFETY: the attributes are as long as they say, and each command gets the kind of argument
    // that it takes.
    let event = unsafe {
        let event =
            syscall!(SYS_perf_event_open, &raw const attributes, tid, -1isize, -1isize, FD_CLOEXEC);
        let event = Fd(event? as c_int);
        syscall!(SYS_fcntl, event.0, F_SETOWN_EX, &raw const owner)?;
        syscall!(SYS_fcntl, event.0, F_SETSIG, signal)?;
        syscall!(SYS_fcntl, event.0, libc::F_SETFL, libc::O_ASYNC)?;
        syscall!(SYS_ioctl, event.0, enable.0, enable.1)?;
        event
    };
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

/// Whether a signal that looks like an event's came from a descriptor of the program's instead. Ours are
/// closed, or are the recorder's.
pub fn is_from_programs_descriptor(info: &libc::siginfo_t) -> bool {
    // SAFETY: such a signal has a band after the three leading integers, and then its descriptor. The
    // call takes only integers.
    let signal = unsafe {
        let descriptor = core::ptr::from_ref(info).cast::<c_int>().add(6).read();
        syscall!(SYS_fcntl, descriptor, F_GETSIG)
    };
    signal == Ok(info.si_signo as usize)
}

/// An event that fires once, unless it is dropped first.
pub struct Alarm(NonNull<u8>);

// SAFETY: any thread may unmap the event.
unsafe impl Send for Alarm {}

impl Alarm {
    /// Fails if perf events are refused.
    pub fn set(tid: u32, signal: c_int, nanos: u64) -> Result<Self, Errno> {
        start(tid, signal, nanos, true).map(Self)
    }
}

impl Drop for Alarm {
    fn drop(&mut self) {
        // SAFETY: the event came from `start`, and this is its only owner.
        unsafe { stop(self.0) };
    }
}
