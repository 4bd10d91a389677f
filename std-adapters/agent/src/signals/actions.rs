//! Our handler stays installed under whatever the program sets for our signals, and never lands on
//! top of a handler that runs on an alternate stack.

use core::{
    ffi::{c_int, c_void},
    mem, ptr,
    sync::atomic::{AtomicBool, AtomicI32, AtomicU64, AtomicUsize, Ordering},
};

use libc::{SIG_DFL, SIG_IGN, sighandler_t, siginfo_t};
use sigring_probe::SIGNAL;

use super::{BLOCKED_MARKER, OURS, SPARE_SIGNAL, bit, word, word_mut};
use crate::{errno, next, state};

pub type Handler = unsafe extern "C" fn(c_int, *mut siginfo_t, *mut c_void);

/// What the program has installed for one of our signals.
struct ProgramAction {
    handler: AtomicUsize,
    flags: AtomicI32,
    mask: AtomicU64,
    /// The signals in whose handler's mask we have added or removed this one, a bit each.
    altered: AtomicU64,
}

static PROGRAM_ACTIONS: [ProgramAction; 2] = [const {
    ProgramAction {
        handler: AtomicUsize::new(SIG_DFL),
        flags: AtomicI32::new(0),
        mask: AtomicU64::new(0),
        altered: AtomicU64::new(0),
    }
}; 2];
static OUR_HANDLER: AtomicUsize = AtomicUsize::new(SIG_DFL);
/// The signals that have our handler. The spare one gets it only once it is needed, because a
/// handler makes a signal interrupt sleeps.
static TAKEN: AtomicU64 = AtomicU64::new(0);
/// Whether the Go runtime handles `SIGURG`, with which it preempts its threads. One that merged with
/// a pending beat is never sent again, so Go gets every beat as well. It ignores those not due.
static IS_GO: AtomicBool = AtomicBool::new(false);
/// Whether it ever did. A signal frame overruns a goroutine's stack, whoever handles the signal.
static HAS_GOROUTINES: AtomicBool = AtomicBool::new(false);

fn theirs(signal: c_int) -> &'static ProgramAction {
    &PROGRAM_ACTIONS[usize::from(signal == SPARE_SIGNAL)]
}

pub fn action(handler: sighandler_t, flags: c_int, mask: u64) -> libc::sigaction {
    // SAFETY: `sigaction` is plain data.
    let mut action: libc::sigaction = unsafe { mem::zeroed() };
    (action.sa_sigaction, action.sa_flags) = (handler, flags);
    *word_mut(&mut action.sa_mask) = mask;
    action
}

pub fn programs_action(signal: c_int) -> libc::sigaction {
    let ProgramAction { handler, flags, mask, .. } = theirs(signal);
    // Acquire: pairs with the Release in `install_over`.
    let handler = handler.load(Ordering::Acquire);
    action(handler, flags.load(Ordering::Relaxed), mask.load(Ordering::Relaxed))
}

pub fn taken_bits() -> u64 {
    // Acquire: pairs with the Release in `take_over`.
    TAKEN.load(Ordering::Acquire)
}

pub fn is_taken(signal: c_int) -> bool {
    OURS.contains(&signal) && taken_bits() & bit(signal) != 0
}

#[inline]
pub fn is_go() -> bool {
    IS_GO.load(Ordering::Relaxed)
}

pub fn prepare(ours: Handler) -> bool {
    OUR_HANDLER.store(ours as sighandler_t, Ordering::Relaxed);
    take_over(SIGNAL)
}

/// Straight to libc, because a sanitizer's `sigaction` would delay or lose our signals.
fn exchange_real(signal: c_int, new: Option<&libc::sigaction>) -> Option<libc::sigaction> {
    let mut old = action(SIG_DFL, 0, 0);
    // SAFETY: `new` is ours or the program's, and `old` is writable.
    let result = errno::keeping(|| unsafe {
        next::__sigaction(signal, new.map_or(ptr::null(), ptr::from_ref), &raw mut old)
    });
    (result == 0).then_some(old)
}

/// Installs our handler in place of what the program has, unless it is there.
pub fn take_over(signal: c_int) -> bool {
    if is_taken(signal) {
        return true;
    }
    let Some(found) = exchange_real(signal, None) else { return false };
    // Another thread may have just done it.
    if found.sa_sigaction != OUR_HANDLER.load(Ordering::Relaxed) && !install_over(signal, &found) {
        return false;
    }
    // Release: pairs with the Acquire in `taken_bits`, for what `install_over` has noted.
    TAKEN.fetch_or(bit(signal), Ordering::Release);
    if signal == SPARE_SIGNAL {
        (1..=64).filter(|other| !OURS.contains(other)).for_each(alter_for_spare);
    }
    true
}

fn alter_for_spare(other: c_int) {
    let found = exchange_real(other, None);
    if let Some(mut found) = found.filter(|found| needs_altering(found, SPARE_SIGNAL)) {
        *word_mut(&mut found.sa_mask) ^= bit(SPARE_SIGNAL);
        exchange_real(other, Some(&found));
        theirs(SPARE_SIGNAL).altered.fetch_or(bit(other), Ordering::Relaxed);
    }
}

/// Whether one of `ours` must be added to a handler's mask, or taken out of a mask of everything.
fn needs_altering(handler: &libc::sigaction, ours: c_int) -> bool {
    let mask = word(&handler.sa_mask);
    match handler.sa_flags & libc::SA_ONSTACK {
        0 => mask & bit(ours) != 0 && mask & BLOCKED_MARKER != 0,
        _ => mask & bit(ours) == 0,
    }
}

pub fn install_over(signal: c_int, new: &libc::sigaction) -> bool {
    let ProgramAction { handler, flags, mask, .. } = theirs(signal);
    flags.store(new.sa_flags, Ordering::Relaxed);
    mask.store(word(&new.sa_mask), Ordering::Relaxed);
    if signal == SIGNAL {
        IS_GO.store(is_gos(new), Ordering::Relaxed);
        if is_go() && !HAS_GOROUTINES.swap(true, Ordering::Relaxed) && is_taken(SPARE_SIGNAL) {
            install_over(SPARE_SIGNAL, &programs_action(SPARE_SIGNAL));
        }
    }
    // Release: pairs with the Acquire in `programs_action`.
    handler.store(new.sa_sigaction, Ordering::Release);
    // A program that handles the signal decides where it runs, and what it interrupts.
    let mut flags = match new.sa_sigaction {
        SIG_DFL | SIG_IGN => libc::SA_RESTART,
        _ => new.sa_flags & (libc::SA_ONSTACK | libc::SA_RESTART),
    };
    if HAS_GOROUTINES.load(Ordering::Relaxed) {
        flags |= libc::SA_ONSTACK;
    }
    // The witness is left as it is, for the handler to read.
    let ours =
        action(OUR_HANDLER.load(Ordering::Relaxed), flags | libc::SA_SIGINFO, !BLOCKED_MARKER);
    exchange_real(signal, Some(&ours)).is_some()
}

fn is_gos(action: &libc::sigaction) -> bool {
    const FLAGS: c_int = libc::SA_ONSTACK | libc::SA_SIGINFO | libc::SA_RESTART;
    let looks_like_go =
        action.sa_flags & FLAGS == FLAGS && word(&action.sa_mask) & BLOCKED_MARKER != 0;
    // SAFETY: the name ends in a zero byte.
    let is_linked =
        || !unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"_cgo_topofstack".as_ptr()) }.is_null();
    // A plug-in's symbols are its own, and it is not in the map while it is being loaded.
    let is_plugged_in = || {
        state::probe().is_some_and(|probe| {
            probe.code.scan(&probe.channel, &());
            probe.code.is_go(action.sa_sigaction as u64)
        })
    };
    looks_like_go && (is_linked() || is_plugged_in())
}

/// `sigaction` as the program sees it, for a signal from 1 to 64. `real` is the call that it made.
pub fn exchange(
    real: unsafe fn(c_int, *const libc::sigaction, *mut libc::sigaction) -> c_int,
    signal: c_int,
    mut new: Option<libc::sigaction>,
    mut old: Option<&mut libc::sigaction>,
) -> c_int {
    if is_taken(signal) {
        if let Some(old) = old {
            *old = programs_action(signal);
        }
        if let Some(new) = new.filter(|_| state::is_own_process()) {
            install_over(signal, &new);
        }
        return 0;
    }
    let alters =
        OURS.map(|ours| is_taken(ours) && new.is_some_and(|new| needs_altering(&new, ours)));
    let bits =
        |flags: [bool; 2]| OURS.iter().zip(flags).map(|(it, on)| bit(*it) * u64::from(on)).sum();
    let toggle = |action: &mut libc::sigaction, bits: u64| *word_mut(&mut action.sa_mask) ^= bits;
    let was_altered =
        OURS.map(|ours| theirs(ours).altered.load(Ordering::Relaxed) & bit(signal) != 0);
    new.iter_mut().for_each(|new| toggle(new, bits(alters)));
    let old_pointer = old.as_deref_mut().map_or(ptr::null_mut(), ptr::from_mut);
    // SAFETY: the program's own arguments, but for two bits of the mask.
    let result =
        unsafe { real(signal, new.as_ref().map_or(ptr::null(), ptr::from_ref), old_pointer) };
    if result == 0 {
        old.into_iter().for_each(|old| toggle(old, bits(was_altered)));
        if new.is_some() && alters != was_altered {
            note_altered(signal, alters);
        }
    }
    result
}

/// Notes which of [`OURS`] we have toggled in the mask of the handler just installed for `signal`.
pub fn note_altered(signal: c_int, alters: [bool; 2]) {
    for (ProgramAction { altered, .. }, is_altered) in PROGRAM_ACTIONS.iter().zip(alters) {
        match is_altered {
            _ if !state::is_own_process() => 0,
            true => altered.fetch_or(bit(signal), Ordering::Relaxed),
            false => altered.fetch_and(!bit(signal), Ordering::Relaxed),
        };
    }
}
