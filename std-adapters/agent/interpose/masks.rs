//! `pthread_sigmask` and `sigprocmask`: our signal stays open in a thread that blocks all signals,
//! and the program sees the mask that it asked for.
//!
//! Masks also change behind our back: by a handler's return, `siglongjmp`, exec or a raw system
//! call. So the real mask itself says that the program blocks our signal, by a *witness*: a signal
//! that Linux never sends, and that programs block only along with all the others. A program that
//! singles our signal out really blocks it.

use core::{ffi::c_int, mem, ptr};

use libc::sigset_t;

use super::threads;
use crate::{attach, next, probe::SIGNAL};

/// Our signal in the first word of a set, which is all that the kernel reads.
pub const SIGNAL_BIT: u64 = 1 << (SIGNAL - 1);
pub const WITNESS_BIT: u64 = 1 << (libc::SIGSTKFLT - 1);
const BOTH: u64 = SIGNAL_BIT | WITNESS_BIT;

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

/// Whether this thread's real mask stands for one that blocks our signal.
pub fn is_witnessed(real: u64) -> bool {
    real & WITNESS_BIT != 0 && !threads::spares_signal()
}

/// The mask that the program believes it has.
fn as_seen(real: u64) -> u64 {
    if is_witnessed(real) {
        real | SIGNAL_BIT
    } else if real & SIGNAL_BIT != 0 && is_on_alternate_stack() {
        real & !SIGNAL_BIT
    } else {
        real
    }
}

/// The real mask for this thread to take, when the program wants `wanted`.
pub fn adopt(wanted: u64) -> u64 {
    let spares = wanted & SIGNAL_BIT == 0;
    if wanted & WITNESS_BIT != 0 && spares != threads::spares_signal() && attach::is_own_process() {
        threads::set_spares_signal(spares);
    }
    if is_on_alternate_stack() {
        wanted | SIGNAL_BIT
    } else if wanted & BOTH == BOTH {
        wanted & !SIGNAL_BIT
    } else {
        wanted
    }
}

/// Runs `work` with our signal blocked, and then opens it if the mask allows.
pub fn with_signal_blocked(work: impl FnOnce()) {
    let before = change(libc::SIG_BLOCK, SIGNAL_BIT);
    work();
    change(libc::SIG_SETMASK, adopt(as_seen(before)));
}

/// Such a stack may have no room for a second signal frame, so ours stays blocked there.
fn is_on_alternate_stack() -> bool {
    // SAFETY: `stack_t` is plain data, and the call only fills it.
    unsafe {
        let mut stack: libc::stack_t = mem::zeroed();
        libc::syscall(libc::SYS_sigaltstack, 0usize, &raw mut stack);
        stack.ss_flags & libc::SS_ONSTACK != 0
    }
}

type MaskCall = unsafe fn(c_int, *const sigset_t, *mut sigset_t) -> c_int;

unsafe fn set_mask(real: MaskCall, how: c_int, set: *const sigset_t, old: *mut sigset_t) -> c_int {
    if attach::probe().is_none() {
        // SAFETY: the program's own arguments.
        return unsafe { real(how, set, old) };
    }
    let before = as_seen(change(libc::SIG_BLOCK, 0));
    // SAFETY: the program passes a set or null. It is copied, because `old` may be the same set.
    let (mut how, mut set) = (how, unsafe { set.as_ref() }.copied());
    if let Some(mask) = set.as_mut().map(word_mut) {
        let wanted = match how {
            libc::SIG_BLOCK => Some(before | *mask),
            libc::SIG_UNBLOCK => Some(before & !*mask),
            libc::SIG_SETMASK => Some(*mask),
            _ => None,
        };
        if let Some(wanted) = wanted {
            (how, *mask) = (libc::SIG_SETMASK, adopt(wanted));
        }
    }
    // SAFETY: the program's own arguments, but for a set of ours.
    let result = unsafe { real(how, set.as_ref().map_or(ptr::null(), ptr::from_ref), old) };
    // SAFETY: the program passes a writable set or null.
    if let (0, Some(old)) = (result, unsafe { old.as_mut() }) {
        *word_mut(old) = before;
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
