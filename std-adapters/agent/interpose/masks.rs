//! `pthread_sigmask` and `sigprocmask`: our signal stays open, and the program sees the mask that it
//! asked for.

use core::{ffi::c_int, mem, ptr};

use libc::sigset_t;

use super::threads;
use crate::{attach, next, probe::SIGNAL};

/// Our signal in the first word of a set, which is all that the kernel reads.
pub const SIGNAL_BIT: u64 = 1 << (SIGNAL - 1);

pub fn word(set: &sigset_t) -> u64 {
    // SAFETY: a set is an array of words.
    unsafe { ptr::from_ref(set).cast::<u64>().read() }
}

pub fn word_mut(set: &mut sigset_t) -> &mut u64 {
    // SAFETY: a set is an array of words.
    unsafe { &mut *ptr::from_mut(set).cast() }
}

/// Changes the real mask, and returns the old one.
pub fn change(how: c_int, mask: u64) -> u64 {
    let mut old = 0u64;
    // SAFETY: both sets are as long as stated.
    unsafe { libc::syscall(libc::SYS_rt_sigprocmask, how, &mask, &raw mut old, size_of::<u64>()) };
    old
}

/// Runs `work`, telling it whether our signal was blocked already, and leaves the signal open.
pub fn with_signal_blocked(work: impl FnOnce(bool)) {
    work(change(libc::SIG_BLOCK, SIGNAL_BIT) & SIGNAL_BIT != 0);
    if !is_on_alternate_stack() {
        change(libc::SIG_UNBLOCK, SIGNAL_BIT);
    }
}

/// Such a stack may have no room for a second signal frame, so ours stays blocked there.
fn is_on_alternate_stack() -> bool {
    // SAFETY: `stack_t` is plain data, and the call only fills it.
    unsafe {
        let mut stack: libc::stack_t = mem::zeroed();
        libc::sigaltstack(ptr::null(), &raw mut stack);
        stack.ss_flags & libc::SS_ONSTACK != 0
    }
}

type MaskCall = unsafe fn(c_int, *const sigset_t, *mut sigset_t) -> c_int;

unsafe fn set_mask(real: MaskCall, how: c_int, set: *const sigset_t, old: *mut sigset_t) -> c_int {
    if attach::probe().is_none() {
        // SAFETY: the program's own arguments.
        return unsafe { real(how, set, old) };
    }
    let blocked = threads::blocks_signal();
    let mut will_block = blocked;
    // SAFETY: the program passes a set or null. It is copied, because `old` may be the same set.
    let mut set = unsafe { set.as_ref() }.copied();
    if let Some(mask) = set.as_mut().map(word_mut) {
        let is_named = *mask & SIGNAL_BIT != 0;
        let to_name = match how {
            libc::SIG_BLOCK => {
                will_block |= is_named;
                false
            }
            libc::SIG_UNBLOCK => {
                will_block &= !is_named;
                is_named && !is_on_alternate_stack()
            }
            libc::SIG_SETMASK => {
                will_block = is_named;
                is_on_alternate_stack()
            }
            _ => is_named,
        };
        *mask = *mask & !SIGNAL_BIT | if to_name { SIGNAL_BIT } else { 0 };
    }
    // First, because the call itself delivers a pending signal.
    if will_block != blocked && attach::is_own_process() {
        threads::set_blocks_signal(will_block);
    }
    // SAFETY: the program's own arguments, but for a set of ours.
    let result = unsafe { real(how, set.as_ref().map_or(ptr::null(), ptr::from_ref), old) };
    // SAFETY: the program passes a writable set or null.
    if let (0, Some(old)) = (result, unsafe { old.as_mut() }.map(word_mut)) {
        *old = *old & !SIGNAL_BIT | if blocked { SIGNAL_BIT } else { 0 };
    }
    result
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_sigmask(
    how: c_int,
    set: *const sigset_t,
    old: *mut sigset_t,
) -> c_int {
    // SAFETY: the program's own arguments.
    unsafe { set_mask(next::pthread_sigmask, how, set, old) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigprocmask(how: c_int, set: *const sigset_t, old: *mut sigset_t) -> c_int {
    // SAFETY: the program's own arguments.
    unsafe { set_mask(next::sigprocmask, how, set, old) }
}
