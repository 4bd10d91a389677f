//! `sigaction`, and the older calls that libc builds on its own copy of it.

use core::{
    ffi::c_int,
    ptr,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use libc::{SIG_DFL, SIG_ERR, SIG_IGN, sighandler_t};

use sigring_probe::signal::{action, trampolines};

use super::masks::change_one;
use crate::{
    errno, next,
    signals::{OURS, actions, bit},
    state,
};

const SIG_HOLD: sighandler_t = 2;
/// Those of our signals for which `siginterrupt` has asked that calls fail.
static INTERRUPTING: AtomicU64 = AtomicU64::new(0);

macro_rules! exchanges {
    ($($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(
            signal: c_int,
            new: *const libc::sigaction,
            old: *mut libc::sigaction,
        ) -> c_int {
            // SAFETY: the program passes actions or null. `new` is copied, because `old` may be the same.
            unsafe {
                if !state::wraps_stacks() || !(1..=64).contains(&signal) {
                    return next::$name(signal, new, old);
                }
                actions::exchange(next::$name, signal, new.as_ref().copied(), old.as_mut())
            }
        }
    )*};
}

exchanges!(sigaction __sigaction);

/// Installs a handler for one of our signals, and returns the one before.
fn set_ours(signal: c_int, handler: sighandler_t, flags: c_int, mask: u64) -> sighandler_t {
    if handler == SIG_ERR {
        errno::set(libc::EINVAL);
        return SIG_ERR;
    }
    let mut old = action(SIG_DFL, 0, 0);
    actions::exchange(next::sigaction, signal, Some(action(handler, flags, mask)), Some(&mut old));
    old.sa_sigaction
}

/// For a handler that libc has installed with a mask of its own.
fn installed_by_libc(signal: c_int, old: sighandler_t) -> sighandler_t {
    if old != SIG_ERR && state::probe().is_some() {
        actions::note_installed(signal, 0);
    }
    as_seen(old)
}

fn as_seen(handler: sighandler_t) -> sighandler_t {
    let mut action = action(handler, 0, 0);
    trampolines::unwrap(&mut action);
    action.sa_sigaction
}

macro_rules! setters {
    ($($name:ident)* => $real:ident, |$signal:ident| $flags_and_mask:expr) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($signal: c_int, handler: sighandler_t) -> sighandler_t {
            if actions::is_taken($signal) {
                let (flags, mask) = $flags_and_mask;
                return set_ours($signal, handler, flags, mask);
            }
            // SAFETY: the program's own arguments.
            installed_by_libc($signal, unsafe { next::$real($signal, handler) })
        }
    )*};
}

setters!(signal bsd_signal ssignal => signal, |number| {
    let restarts = INTERRUPTING.load(Relaxed) & bit(number) == 0;
    (if restarts { libc::SA_RESTART } else { 0 }, bit(number))
});
// The second is what `signal` means in strict ISO C.
setters!(sysv_signal __sysv_signal => __sysv_signal, |number| (libc::SA_RESETHAND | libc::SA_NODEFER, 0));

#[unsafe(no_mangle)]
unsafe extern "C" fn sigset(signal: c_int, disposition: sighandler_t) -> sighandler_t {
    // A spare signal that is not taken yet is taken if the call blocks it.
    if !OURS.contains(&signal) || state::probe().is_none() {
        // SAFETY: the program's own arguments.
        let old = unsafe { next::sigset(signal, disposition) };
        return if disposition == SIG_HOLD { as_seen(old) } else { installed_by_libc(signal, old) };
    }
    let mut old = action(SIG_DFL, 0, 0);
    let new = (disposition != SIG_HOLD).then(|| action(disposition, 0, 0));
    actions::exchange(next::sigaction, signal, new, Some(&mut old));
    let how = if new.is_some() { libc::SIG_UNBLOCK } else { libc::SIG_BLOCK };
    match change_one(how, signal) {
        Some(true) => SIG_HOLD,
        Some(false) => old.sa_sigaction,
        None => SIG_ERR,
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigignore(signal: c_int) -> c_int {
    // SAFETY: a valid action.
    unsafe { sigaction(signal, &action(SIG_IGN, 0, 0), ptr::null_mut()) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn siginterrupt(signal: c_int, interrupts: c_int) -> c_int {
    if OURS.contains(&signal) {
        let others = INTERRUPTING.load(Relaxed) & !bit(signal);
        INTERRUPTING.store(others | (bit(signal) * u64::from(interrupts != 0)), Relaxed);
    }
    if !actions::is_taken(signal) {
        // SAFETY: the program's own arguments.
        return unsafe { next::siginterrupt(signal, interrupts) };
    }
    let mut new = actions::programs_action(signal);
    new.sa_flags =
        new.sa_flags & !libc::SA_RESTART | if interrupts == 0 { libc::SA_RESTART } else { 0 };
    actions::exchange(next::sigaction, signal, Some(new), None)
}
