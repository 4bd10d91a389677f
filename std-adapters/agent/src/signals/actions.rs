//! Our handler stays installed under whatever the program sets for our signals. Its other actions go to
//! the kernel with two changes, neither of which it sees: a mask of all signals leaves ours open, and a
//! handler with `SA_ONSTACK` gets a trampoline.

use core::{
    ffi::{c_int, c_void},
    ptr,
    sync::atomic::{AtomicBool, AtomicI32, AtomicU64, AtomicUsize, Ordering},
};

use libc::{SIG_DFL, sighandler_t, siginfo_t};
use sigring_probe::signal::{
    action,
    delivery::{CLOCK_SIGNALS, HAS_GO},
    has_handler, trampolines,
};

use super::{
    BLOCKED_MARKER, OUR_BITS, OURS, SIGNAL, SPARE_SIGNAL, bit, reconsider_spare, word, word_mut,
};
use crate::{errno, next, optional_symbols, state};

pub type Handler = unsafe extern "C" fn(c_int, *mut siginfo_t, *mut c_void);
type Exchange = unsafe fn(c_int, *const libc::sigaction, *mut libc::sigaction) -> c_int;

/// What the program has installed for one of our signals.
struct ProgramAction {
    handler: AtomicUsize,
    flags: AtomicI32,
    mask: AtomicU64,
    /// The signals from whose handler's mask we have taken this one, a bit each.
    opened_in: AtomicU64,
}

static PROGRAM_ACTIONS: [ProgramAction; 2] = [const {
    ProgramAction {
        handler: AtomicUsize::new(SIG_DFL),
        flags: AtomicI32::new(0),
        mask: AtomicU64::new(0),
        opened_in: AtomicU64::new(0),
    }
}; 2];
static OUR_HANDLER: AtomicUsize = AtomicUsize::new(SIG_DFL);
/// Whether the Go runtime handles `SIGURG`, with which it preempts its threads. One that merged with a
/// clock's is never sent again, so Go gets the clocks' as well. It ignores those not due.
static IS_GO: AtomicBool = AtomicBool::new(false);

fn theirs(signal: c_int) -> &'static ProgramAction {
    &PROGRAM_ACTIONS[usize::from(signal == SPARE_SIGNAL)]
}

pub fn programs_action(signal: c_int) -> libc::sigaction {
    let ProgramAction { handler, flags, mask, .. } = theirs(signal);
    // Acquire: pairs with the Release in `install_over`.
    let handler = handler.load(Ordering::Acquire);
    action(handler, flags.load(Ordering::Relaxed), mask.load(Ordering::Relaxed))
}

/// The signals that have our handler. The spare one gets it only once it is needed, because a handler
/// makes a signal interrupt sleeps.
pub fn taken_bits() -> u64 {
    // Acquire: pairs with the Release in `take_over`.
    CLOCK_SIGNALS.load(Ordering::Acquire)
}

/// Those of them for which the program has a handler.
#[inline]
pub fn handled_bits() -> u64 {
    let is_handled = |it: &c_int| theirs(*it).handler.load(Ordering::Relaxed) > libc::SIG_IGN;
    OURS.into_iter().filter(is_handled).map(bit).sum()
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
    HAS_GO.fetch_or(optional_symbols::has_go(), Ordering::Relaxed);
    take_over(SIGNAL)
}

/// Straight to libc, because a sanitizer's `sigaction` would delay or lose our signals.
pub fn exchange_real(signal: c_int, new: Option<&libc::sigaction>) -> Option<libc::sigaction> {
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
    let is_done = found.sa_sigaction == OUR_HANDLER.load(Ordering::Relaxed);
    if !is_done && !install_over(signal, &as_seen(signal, found)) {
        return false;
    }
    // Release: pairs with the Acquire in `taken_bits`, for what `install_over` has noted.
    CLOCK_SIGNALS.fetch_or(bit(signal), Ordering::Release);
    if signal == SPARE_SIGNAL {
        reinstall_all();
    }
    true
}

/// Brings the actions that are there already into the form that [`exchange`] gives them.
pub fn reinstall_all() {
    for signal in (1..=64).filter(|signal| !is_taken(*signal)) {
        exchange_real(signal, None).inspect(|found| reinstall(signal, *found));
    }
}

fn reinstall(signal: c_int, found: libc::sigaction) {
    let (real, opened) = as_installed(&as_seen(signal, found));
    let differs =
        (real.sa_sigaction, word(&real.sa_mask)) != (found.sa_sigaction, word(&found.sa_mask));
    if has_handler(&found) && differs {
        exchange_real(signal, Some(&real));
        note_installed(signal, opened);
    }
}

/// Gives the program our signals back, and its other actions with no more changes than are still needed.
pub fn restore_all() {
    let taken = CLOCK_SIGNALS.swap(0, Ordering::Relaxed);
    for signal in OURS.into_iter().filter(|it| taken & bit(*it) != 0) {
        exchange_real(signal, Some(&programs_action(signal)));
    }
    reinstall_all();
}

/// Catches up with an action that the program has set past our wrappers.
pub fn adopt_raw(signal: c_int) {
    let Some(found) = exchange_real(signal, None) else { return };
    if !is_taken(signal) {
        note_installed(signal, 0);
        reinstall(signal, found);
    } else if found.sa_sigaction != OUR_HANDLER.load(Ordering::Relaxed) {
        install_over(signal, &found);
    }
}

/// Those of our signals that stay open under a handler's mask.
fn left_open_in(theirs: &libc::sigaction) -> u64 {
    let mask = word(&theirs.sa_mask);
    // Go's handlers run on our stack, and take any signal that nests in them for their own.
    let is_gos = theirs.sa_flags & libc::SA_ONSTACK != 0 && HAS_GO.load(Ordering::Relaxed);
    if mask & BLOCKED_MARKER != 0 && !is_gos { mask & OUR_BITS } else { 0 }
}

/// What the kernel gets for an action of the program's, and the signals taken from its mask.
fn as_installed(theirs: &libc::sigaction) -> (libc::sigaction, u64) {
    let open = left_open_in(theirs);
    let wrapped = state::wraps_stacks().then(|| trampolines::wrap(theirs, open)).flatten();
    wrapped.map(|wrapped| (wrapped, 0)).unwrap_or_else(|| {
        let (mut real, opened) = (*theirs, open & taken_bits());
        *word_mut(&mut real.sa_mask) &= !opened;
        (real, opened)
    })
}

fn as_seen(signal: c_int, mut real: libc::sigaction) -> libc::sigaction {
    if !trampolines::unwrap(&mut real) {
        let was_opened =
            |it: &c_int| theirs(*it).opened_in.load(Ordering::Relaxed) & bit(signal) != 0;
        *word_mut(&mut real.sa_mask) |= OURS.into_iter().filter(was_opened).map(bit).sum::<u64>();
    }
    real
}

pub fn install_over(signal: c_int, new: &libc::sigaction) -> bool {
    let ProgramAction { handler, flags, mask, .. } = theirs(signal);
    flags.store(new.sa_flags, Ordering::Relaxed);
    mask.store(word(&new.sa_mask), Ordering::Relaxed);
    if signal == SIGNAL {
        IS_GO.store(is_gos(new), Ordering::Relaxed);
    }
    // Release: pairs with the Acquire in `programs_action`.
    handler.store(new.sa_sigaction, Ordering::Release);
    // A program that handles the signal decides what it interrupts.
    let restarts =
        if has_handler(new) { new.sa_flags & libc::SA_RESTART } else { libc::SA_RESTART };
    let flags = restarts | libc::SA_ONSTACK | libc::SA_SIGINFO;
    // The marker is left as it is, for the handler to read.
    let ours = action(OUR_HANDLER.load(Ordering::Relaxed), flags, !BLOCKED_MARKER);
    exchange_real(signal, Some(&ours)).is_some()
}

/// It also sets [`HAS_GO`], before Go's first thread can get a signal.
fn is_gos(action: &libc::sigaction) -> bool {
    const FLAGS: c_int = libc::SA_ONSTACK | libc::SA_SIGINFO | libc::SA_RESTART;
    let looks_like_go =
        action.sa_flags & FLAGS == FLAGS && word(&action.sa_mask) & BLOCKED_MARKER != 0;
    // A plug-in's symbols are its own, and it is not in the map while it is being loaded.
    let is_plugged_in = || {
        state::probe().is_some_and(|probe| {
            let handler = action.sa_sigaction as u64;
            if !probe.code.is_permanent(handler) && !probe.code.is_go(handler) {
                probe.code.scan(&probe.channel, &());
            }
            probe.code.is_go(handler)
        })
    };
    looks_like_go && has_handler(action) && (optional_symbols::has_go() || is_plugged_in())
}

/// `sigaction` as the program sees it, for a signal from 1 to 64. `real` is the call that it made.
pub fn exchange(
    real: Exchange,
    signal: c_int,
    new: Option<libc::sigaction>,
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
    new.inspect(|new| _ = HAS_GO.load(Ordering::Relaxed) || is_gos(new));
    let installed = new.as_ref().map(as_installed);
    let new_pointer = installed.as_ref().map_or(ptr::null(), |(new, _)| ptr::from_ref(new));
    // SAFETY: the program's own arguments, but for an action that does the same.
    let result = unsafe {
        real(signal, new_pointer, old.as_deref_mut().map_or(ptr::null_mut(), ptr::from_mut))
    };
    if result == 0 {
        old.into_iter().for_each(|old| *old = as_seen(signal, *old));
        installed.inspect(|(_, opened)| note_installed(signal, *opened));
    }
    result
}

/// Notes which of our signals were taken from the mask of the handler just installed for `signal`.
pub fn note_installed(signal: c_int, opened: u64) {
    for ours in OURS {
        let (opened_in, is_opened) = (&theirs(ours).opened_in, opened & bit(ours) != 0);
        let was_opened = opened_in.load(Ordering::Relaxed) & bit(signal) != 0;
        if is_opened != was_opened && state::is_own_process() {
            opened_in.fetch_xor(bit(signal), Ordering::Relaxed);
        }
    }
    if signal == SPARE_SIGNAL {
        reconsider_spare();
    }
}
