//! `pthread_sigmask` and `sigprocmask`, and the older calls that libc builds on its own copy of them.

use core::{ffi::c_int, mem, ptr};

use libc::sigset_t;
use sigring_probe::sys;

use crate::{
    errno, next,
    signals::{bit, masks, reconsider_spare, word, word_mut},
    state,
};

type MaskCall = unsafe fn(c_int, *const sigset_t, *mut sigset_t) -> c_int;

unsafe fn set_mask(real: MaskCall, how: c_int, set: *const sigset_t, old: *mut sigset_t) -> c_int {
    if state::probe().is_none() {
        // SAFETY: the program's own arguments.
        return unsafe { real(how, set, old) };
    }
    let before = masks::as_seen(sys::change_mask(libc::SIG_BLOCK, 0));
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
            (how, *mask) = (libc::SIG_SETMASK, masks::adopt(wanted));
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

/// Returns the old mask.
fn change(how: c_int, mask: u64) -> u64 {
    // SAFETY: a set is plain bits, and with these arguments the call cannot fail.
    unsafe {
        let mut set: sigset_t = mem::zeroed();
        *word_mut(&mut set) = mask;
        set_mask(next::sigprocmask, how, &raw const set, &raw mut set);
        word(&set)
    }
}

/// Says whether the signal was blocked before. `None`, with errno set, if it is no signal.
pub fn change_one(how: c_int, signal: c_int) -> Option<bool> {
    // SAFETY: a set is plain bits. libc knows which numbers are for programs to use.
    let is_valid = unsafe { libc::sigaddset(&mut mem::zeroed(), signal) } == 0;
    is_valid.then(|| change(how, bit(signal)) & bit(signal) != 0)
}

/// A process that leaves its terminal can have the spare signal.
#[unsafe(no_mangle)]
extern "C" fn setsid() -> libc::pid_t {
    // SAFETY: the call takes no arguments.
    let result = unsafe { next::setsid() };
    if result != -1 && state::probe().is_some() && state::is_own_process() {
        reconsider_spare();
        errno::keeping(|| change(libc::SIG_BLOCK, 0));
    }
    result
}

#[unsafe(no_mangle)]
extern "C" fn sighold(signal: c_int) -> c_int {
    change_one(libc::SIG_BLOCK, signal).map_or(-1, |_| 0)
}

#[unsafe(no_mangle)]
extern "C" fn sigrelse(signal: c_int) -> c_int {
    change_one(libc::SIG_UNBLOCK, signal).map_or(-1, |_| 0)
}

#[unsafe(no_mangle)]
extern "C" fn sigblock(mask: c_int) -> c_int {
    change(libc::SIG_BLOCK, (mask as u32).into()) as c_int
}

#[unsafe(no_mangle)]
extern "C" fn sigsetmask(mask: c_int) -> c_int {
    change(libc::SIG_SETMASK, (mask as u32).into()) as c_int
}

#[unsafe(no_mangle)]
extern "C" fn siggetmask() -> c_int {
    sigblock(0)
}
