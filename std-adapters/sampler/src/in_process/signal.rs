//! The handler of the in-process sampler, and how it finds the probe.

use std::{
    ffi::{c_int, c_void},
    mem, process, ptr,
    sync::atomic::{AtomicPtr, AtomicU32, AtomicUsize, Ordering::SeqCst},
    thread,
};

use sigring_probe::{
    SIGNAL,
    clock::ClockSignal,
    handler::{Probe, call_action, registers_in},
};

// SeqCst throughout: a handler raises `IN_HANDLER` and then loads `PROBE`, while a stop clears
// `PROBE` and then loads `IN_HANDLER`. One of the two must see the other.
static PROBE: AtomicPtr<Probe<'static>> = AtomicPtr::new(ptr::null_mut());
static IN_HANDLER: AtomicUsize = AtomicUsize::new(0);
static PID: AtomicU32 = AtomicU32::new(0);
/// The program's own action. It is leaked, because a late signal may still be reading it.
static PREVIOUS: AtomicPtr<libc::sigaction> = AtomicPtr::new(ptr::null_mut());

/// Keeps the program's signals off the calling thread.
pub fn block_all() {
    // SAFETY: the set is filled before it is used.
    unsafe {
        let mut all = mem::zeroed();
        libc::sigfillset(&raw mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, ptr::null_mut());
    }
}

/// Has handlers use `probe` while `work` runs. None is using it once this returns.
pub fn while_handling<T>(probe: &Probe<'_>, work: impl FnOnce() -> T) -> T {
    struct Withdraw(Option<libc::sigaction>);
    impl Drop for Withdraw {
        fn drop(&mut self) {
            PROBE.store(ptr::null_mut(), SeqCst);
            while IN_HANDLER.load(SeqCst) != 0 {
                thread::yield_now();
            }
            if let Some(ignoring) = self.0.filter(|_| is_ours(&action(SIGNAL))) {
                set_action(SIGNAL, &ignoring);
            }
        }
    }

    // A fork may have copied the count of another thread, which does not exist here.
    let inherited_from = PID.swap(process::id(), SeqCst);
    if ![0, process::id()].contains(&inherited_from) {
        IN_HANDLER.store(0, SeqCst);
    }
    shield_alternate_stacks();
    let _withdraw = Withdraw(install());
    PROBE.store(ptr::from_ref(probe).cast_mut().cast(), SeqCst);
    work()
}

/// Returns the action to put back afterwards. Over a handler of the program's, ours stays, so that
/// a late beat never reaches that handler.
fn install() -> Option<libc::sigaction> {
    let previous = action(SIGNAL);
    if is_ours(&previous) {
        return None;
    }
    let ignores = matches!(previous.sa_sigaction, libc::SIG_DFL | libc::SIG_IGN);
    PREVIOUS
        .store(if ignores { ptr::null_mut() } else { Box::into_raw(Box::new(previous)) }, SeqCst);
    let kept = if ignores {
        libc::SA_RESTART
    } else {
        previous.sa_flags & (libc::SA_ONSTACK | libc::SA_RESTART)
    };
    let mut ours = libc::sigaction {
        sa_sigaction: handler_address(),
        sa_flags: kept | libc::SA_SIGINFO,
        ..previous
    };
    // SAFETY: a set is plain bits. With libc's own signals blocked too, not even cancellation can
    // abandon the handler.
    unsafe { (&raw mut ours.sa_mask).write_bytes(0xff, 1) };
    set_action(SIGNAL, &ours);
    ignores.then_some(previous)
}

/// An alternate stack may have no room for our signal's frame on top of its own.
fn shield_alternate_stacks() {
    for signal in 1..=libc::SIGRTMAX() {
        let mut theirs = action(signal);
        // SAFETY: the set and the signal are valid.
        unsafe {
            if theirs.sa_flags & libc::SA_ONSTACK != 0
                && libc::sigismember(&theirs.sa_mask, SIGNAL) == 0
            {
                libc::sigaddset(&raw mut theirs.sa_mask, SIGNAL);
                set_action(signal, &theirs);
            }
        }
    }
}

fn action(signal: c_int) -> libc::sigaction {
    // SAFETY: `sigaction` is plain data, and the call only fills it.
    unsafe {
        let mut action = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &raw mut action);
        action
    }
}

fn set_action(signal: c_int, action: &libc::sigaction) {
    // SAFETY: the action is ours, or one that the program had installed.
    unsafe { libc::sigaction(signal, action, ptr::null_mut()) };
}

fn handler_address() -> libc::sighandler_t {
    on_signal as *const () as libc::sighandler_t
}

fn is_ours(action: &libc::sigaction) -> bool {
    action.sa_sigaction == handler_address()
}

#[inline(never)]
unsafe extern "C" fn on_signal(_: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes `info` and `context`. `PREVIOUS` is never freed, and the probe
    // outlives each handler that is counted in `IN_HANDLER` when it loads the pointer.
    unsafe {
        if let Some(beat) = ClockSignal::of(&*info) {
            IN_HANDLER.fetch_add(1, SeqCst);
            if let Some(probe) = PROBE.load(SeqCst).as_ref() {
                probe.on_clock_signal(beat, registers_in(context), &());
            }
            IN_HANDLER.fetch_sub(1, SeqCst);
        } else if let Some(previous) = PREVIOUS.load(SeqCst).as_ref() {
            call_action(previous, SIGNAL, info, context);
        }
    }
}
