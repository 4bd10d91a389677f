//! Sharing signals with the program, so that it sees only its own.
//!
//! A thread's beats come as `SIGURG`. If the program singles that one out and blocks it, as to read
//! it from a `signalfd`, they come as [`SPARE_SIGNAL`] from then on.

pub mod actions;
pub mod masks;
pub mod thread_state;

use core::{ffi::c_int, ptr};

use libc::sigset_t;
use sigring_probe::{
    SIGNAL,
    sys::{self, syscall},
};

/// The other signal that is ignored by default, and that means nothing to the kernel.
pub const SPARE_SIGNAL: c_int = libc::SIGWINCH;
pub const OURS: [c_int; 2] = [SIGNAL, SPARE_SIGNAL];
pub const OUR_BITS: u64 = bit(SIGNAL) | bit(SPARE_SIGNAL);
/// A signal that Linux never sends, and that programs block only along with all the others.
pub const BLOCKED_MARKER: u64 = bit(libc::SIGSTKFLT);

/// A signal in the first word of a set, which is all that the kernel reads.
pub const fn bit(signal: c_int) -> u64 {
    1 << (signal - 1)
}

pub fn word(set: &sigset_t) -> u64 {
    // SAFETY: a set is an array of words.
    unsafe { ptr::from_ref(set).cast::<u64>().read() }
}

pub fn word_mut(set: &mut sigset_t) -> &mut u64 {
    // SAFETY: a set is an array of words.
    unsafe { &mut *ptr::from_mut(set).cast() }
}

/// Makes a signal that was taken pending again.
pub fn put_back(info: &libc::siginfo_t) {
    let (pid, signal) = (sys::process_id(), info.si_signo);
    // SAFETY: `info` is the kernel's, and the signal goes to ourselves.
    let _ = unsafe {
        if info.si_code == libc::SI_TKILL {
            syscall!(SYS_rt_tgsigqueueinfo, pid, sys::thread_id(), signal, &raw const *info)
        } else {
            // Only the main thread may keep another sender's details.
            syscall!(SYS_rt_sigqueueinfo, pid, signal, &raw const *info)
                .or_else(|_| syscall!(SYS_kill, pid, signal))
        }
    };
}
