//! `sigaction` and `signal`: our handler stays installed and passes the program's own `SIGURG` on,
//! and never lands on top of a handler that runs on an alternate stack.

use core::{
    ffi::{c_int, c_void},
    mem, ptr,
    sync::atomic::{AtomicBool, AtomicI32, AtomicU64, AtomicUsize, Ordering},
};

use libc::{SIG_DFL, SIG_IGN, sighandler_t, siginfo_t, ucontext_t};

use super::{
    masks::{self, SIGNAL_BIT, WITNESS_BIT},
    threads,
};
use crate::{
    attach, next, notes,
    probe::{SIGNAL, clock::Beat, handler::call_action, sys},
};

// What the program has installed for our signal.
static HANDLER: AtomicUsize = AtomicUsize::new(SIG_DFL);
static FLAGS: AtomicI32 = AtomicI32::new(0);
static MASK: AtomicU64 = AtomicU64::new(0);
/// Whether that is the Go runtime, which preempts its threads with this signal. One that merged with
/// a pending beat is never sent again, so Go gets every beat as well. It ignores those not due.
static IS_GO: AtomicBool = AtomicBool::new(false);

/// The signals in whose handler's mask we have added or removed ours, a bit each.
static ALTERED: AtomicU64 = AtomicU64::new(0);

fn action(handler: sighandler_t, flags: c_int, mask: u64) -> libc::sigaction {
    // SAFETY: `sigaction` is plain data.
    let mut action: libc::sigaction = unsafe { mem::zeroed() };
    (action.sa_sigaction, action.sa_flags) = (handler, flags);
    *masks::word_mut(&mut action.sa_mask) = mask;
    action
}

fn programs_action() -> libc::sigaction {
    // Acquire: pairs with the Release in `install_over`.
    let handler = HANDLER.load(Ordering::Acquire);
    action(handler, FLAGS.load(Ordering::Relaxed), MASK.load(Ordering::Relaxed))
}

/// Installs our handler in place of what the program started with. That goes straight to libc,
/// because a sanitizer's `sigaction` would delay or lose our signals.
pub fn take_over() -> bool {
    let mut inherited = action(SIG_DFL, 0, 0);
    // SAFETY: this only fills `inherited`.
    unsafe {
        next::__sigaction(SIGNAL, ptr::null(), &raw mut inherited) == 0 && install_over(&inherited)
    }
}

fn install_over(theirs: &libc::sigaction) -> bool {
    FLAGS.store(theirs.sa_flags, Ordering::Relaxed);
    MASK.store(masks::word(&theirs.sa_mask), Ordering::Relaxed);
    IS_GO.store(is_go(theirs), Ordering::Relaxed);
    // Release: pairs with the Acquire in `programs_action`.
    HANDLER.store(theirs.sa_sigaction, Ordering::Release);
    // A program that handles the signal decides where it runs, as Go must, and what it interrupts.
    let flags = match theirs.sa_sigaction {
        SIG_DFL | SIG_IGN => libc::SA_RESTART,
        _ => theirs.sa_flags & (libc::SA_ONSTACK | libc::SA_RESTART),
    };
    // The witness is left as it is, for `pass_on` to read.
    let ours =
        action(on_signal as *const () as sighandler_t, flags | libc::SA_SIGINFO, !WITNESS_BIT);
    // SAFETY: `on_signal` has the signature that `SA_SIGINFO` calls for.
    unsafe { next::__sigaction(SIGNAL, &ours, ptr::null_mut()) == 0 }
}

fn is_go(theirs: &libc::sigaction) -> bool {
    const FLAGS: c_int = libc::SA_ONSTACK | libc::SA_SIGINFO | libc::SA_RESTART;
    let looks_like_go =
        theirs.sa_flags & FLAGS == FLAGS && masks::word(&theirs.sa_mask) & WITNESS_BIT != 0;
    // SAFETY: the name ends in a zero byte.
    looks_like_go
        && !unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"_cgo_topofstack".as_ptr()) }.is_null()
}

unsafe extern "C" fn on_signal(_: c_int, info: *mut siginfo_t, context: *mut c_void) {
    let context = context.cast::<ucontext_t>();
    // SAFETY: the kernel passes both.
    unsafe {
        match (Beat::of(&*info), attach::probe()) {
            (Some(beat), Some(probe)) => {
                notes::mark_sampled();
                probe.on_beat(beat, attach::pid(), &(*context).uc_mcontext);
                if IS_GO.load(Ordering::Relaxed)
                    && !masks::is_witnessed(masks::word(&(*context).uc_sigmask))
                {
                    call_action(&programs_action(), info, context.cast());
                }
            }
            (None, Some(probe)) => {
                probe.on_other_signal();
                pass_on(info, context);
            }
            (_, None) => pass_on(info, context),
        }
    }
}

/// Does with the program's own signal what the kernel would have done.
#[cold]
unsafe fn pass_on(info: *mut siginfo_t, context: *mut ucontext_t) {
    // SAFETY: the kernel's context has a mask, which it restores when we return.
    let interrupted_mask = unsafe { &mut *(&raw mut (*context).uc_sigmask).cast::<u64>() };
    let theirs = programs_action();
    // Inside `sigsuspend` or `ppoll` the mask in force is not the one to be restored. If that one
    // really blocks the signal, the program has opened it for the call.
    let witness = masks::change(libc::SIG_BLOCK, 0) & WITNESS_BIT;
    if *interrupted_mask & SIGNAL_BIT == 0 && masks::is_witnessed(witness) {
        // Send it again, really blocked this time. The thread's next change of mask opens it.
        *interrupted_mask |= SIGNAL_BIT;
        // SAFETY: `info` is the kernel's, and the signal goes to ourselves.
        sys::keeping_errno(|| unsafe {
            let pid = sys::process_id();
            if (*info).si_code == libc::SI_TKILL {
                libc::syscall(libc::SYS_rt_tgsigqueueinfo, pid, sys::thread_id(), SIGNAL, info);
            } else if libc::syscall(libc::SYS_rt_sigqueueinfo, pid, SIGNAL, info) != 0 {
                // Only the main thread may keep another sender's details.
                libc::kill(pid as libc::pid_t, SIGNAL);
            }
        });
    } else if !matches!(theirs.sa_sigaction, SIG_DFL | SIG_IGN) {
        if theirs.sa_flags & libc::SA_RESETHAND != 0 {
            install_over(&action(SIG_DFL, 0, 0));
        }
        let itself = if theirs.sa_flags & libc::SA_NODEFER == 0 { SIGNAL_BIT } else { 0 };
        masks::change(libc::SIG_SETMASK, *interrupted_mask | masks::word(&theirs.sa_mask) | itself);
        let spares_signal = threads::spares_signal();
        // SAFETY: the program installed this action for this signal.
        unsafe { call_action(&theirs, info, context.cast()) };
        // The kernel is about to restore the mask that this describes.
        threads::set_spares_signal(spares_signal);
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigaction(
    signal: c_int,
    new: *const libc::sigaction,
    old: *mut libc::sigaction,
) -> c_int {
    if attach::probe().is_none() || !(1..=64).contains(&signal) {
        // SAFETY: the program's own arguments.
        return unsafe { next::sigaction(signal, new, old) };
    }
    // SAFETY: the program passes actions or null. `new` is copied, because `old` may be the same.
    let (new, old) = unsafe { (new.as_ref().copied(), old.as_mut()) };
    if signal != SIGNAL {
        return set_other_action(signal, new, old);
    }
    if let Some(old) = old {
        *old = programs_action();
    }
    if let Some(new) = new.filter(|_| attach::is_own_process()) {
        install_over(&new);
    }
    0
}

fn set_other_action(
    signal: c_int,
    mut new: Option<libc::sigaction>,
    mut old: Option<&mut libc::sigaction>,
) -> c_int {
    let bit = 1 << (signal - 1);
    let was_altered = ALTERED.load(Ordering::Relaxed) & bit != 0;
    let mut alters = false;
    if let Some(new) = &mut new {
        let mask = masks::word(&new.sa_mask);
        alters = match new.sa_flags & libc::SA_ONSTACK {
            0 => mask & SIGNAL_BIT != 0 && mask & WITNESS_BIT != 0,
            _ => mask & SIGNAL_BIT == 0,
        };
        *masks::word_mut(&mut new.sa_mask) ^= if alters { SIGNAL_BIT } else { 0 };
    }
    let old_pointer = old.as_deref_mut().map_or(ptr::null_mut(), ptr::from_mut);
    // SAFETY: the program's own arguments, but for one bit of the mask.
    let result = unsafe {
        next::sigaction(signal, new.as_ref().map_or(ptr::null(), ptr::from_ref), old_pointer)
    };
    if result != 0 {
        return result;
    }
    if let Some(old) = old.filter(|_| was_altered) {
        *masks::word_mut(&mut old.sa_mask) ^= SIGNAL_BIT;
    }
    if new.is_some() && alters != was_altered && attach::is_own_process() {
        ALTERED.fetch_xor(bit, Ordering::Relaxed);
    }
    0
}

/// libc's `signal` does not go through the `sigaction` above.
unsafe fn set_handler(
    real: unsafe fn(c_int, sighandler_t) -> sighandler_t,
    signal: c_int,
    handler: sighandler_t,
    flags: c_int,
) -> sighandler_t {
    let mut old = action(SIG_DFL, 0, 0);
    // SAFETY: the program's own arguments, and two valid actions.
    unsafe {
        if signal != SIGNAL || attach::probe().is_none() {
            let old = real(signal, handler);
            if old != libc::SIG_ERR && attach::is_own_process() {
                ALTERED.fetch_and(!(1 << (signal - 1)), Ordering::Relaxed);
            }
            return old;
        }
        sigaction(signal, &action(handler, flags, 0), &raw mut old);
    }
    old.sa_sigaction
}

#[unsafe(no_mangle)]
unsafe extern "C" fn signal(signal: c_int, handler: sighandler_t) -> sighandler_t {
    // SAFETY: the program's own arguments.
    unsafe { set_handler(next::signal, signal, handler, libc::SA_RESTART) }
}

/// What `signal` means in strict ISO C.
#[unsafe(no_mangle)]
unsafe extern "C" fn __sysv_signal(signal: c_int, handler: sighandler_t) -> sighandler_t {
    // SAFETY: the program's own arguments.
    unsafe {
        set_handler(next::__sysv_signal, signal, handler, libc::SA_RESETHAND | libc::SA_NODEFER)
    }
}
