//! Taking a signal without touching the program's memory, and giving the program its own signals
//! where the kernel would have.
//!
//! The kernel writes a signal's frame, 3 KB or more, below the stack pointer. A runtime with small
//! stacks has its heap there, so our handler always runs on an alternate stack: one of [`stacks`].
//! The kernel then puts the frames of the program's `SA_ONSTACK` handlers on that stack too, and
//! [`trampolines`] move each to where it belongs, by [`delivery`].

pub mod alt_stack;
pub mod context;
pub mod delivery;
pub mod stacks;
pub mod trampolines;
pub mod wait;

use core::{ffi::c_int, mem, ptr};

use libc::{sighandler_t, sigset_t};

use crate::sys::Fd;

/// The signal that the clocks send. It is ignored by default and debuggers pass it on, so one that
/// is still pending after a stop or an exec harms nothing.
pub const SIGNAL: c_int = libc::SIGURG;
/// What they send if the program uses that one: the other signal that is ignored by default and
/// means nothing to the kernel.
pub const SPARE_SIGNAL: c_int = libc::SIGWINCH;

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

pub fn action(handler: sighandler_t, flags: c_int, mask: u64) -> libc::sigaction {
    // SAFETY: `sigaction` is plain data.
    let mut action: libc::sigaction = unsafe { mem::zeroed() };
    (action.sa_sigaction, action.sa_flags) = (handler, flags);
    *word_mut(&mut action.sa_mask) = mask;
    action
}

pub fn has_handler(action: &libc::sigaction) -> bool {
    !matches!(action.sa_sigaction, libc::SIG_DFL | libc::SIG_IGN)
}

/// Whether a terminal can send this process [`SPARE_SIGNAL`]. A handler for it would then make sleeps
/// fail with `EINTR` when the window is resized.
pub fn has_terminal() -> bool {
    Fd::open(c"/dev/tty", libc::O_RDONLY | libc::O_NONBLOCK | libc::O_NOCTTY).is_ok()
}
