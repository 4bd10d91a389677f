//! Sharing signals with the program, so that it sees only its own.
//!
//! A thread's clock sends `SIGURG`. It moves to `SIGWINCH` if the program handles that signal, or
//! blocks just that one, as to read it from a `signalfd`. [`choice`] has the rules.

pub mod actions;
pub mod choice;
pub mod masks;
pub mod thread_state;

use core::{
    ffi::c_int,
    sync::atomic::{AtomicU8, Ordering::Relaxed},
};

pub use sigring_probe::signal::{SIGNAL, SPARE_SIGNAL, bit, word, word_mut};
use sigring_probe::sys::{self, syscall};

pub const OURS: [c_int; 2] = [SIGNAL, SPARE_SIGNAL];
pub const OUR_BITS: u64 = bit(SIGNAL) | bit(SPARE_SIGNAL);
/// When the program blocks all signals we leave the clock's open. `SIGSTKFLT` then marks, in the real
/// mask, what the program asked for: Linux never sends it, and programs block it only with all the others.
pub const BLOCKED_MARKER: u64 = bit(libc::SIGSTKFLT);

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

/// Whether the spare signal can have a handler of ours: unknown, no or yes. It is only advice, and orders
/// nothing.
static SPARE_IS_HARMLESS: AtomicU8 = AtomicU8::new(0);

/// Call when the process has left its terminal, or has a new action for the spare signal.
pub fn reconsider_spare() {
    SPARE_IS_HARMLESS.store(0, Relaxed);
}
