//! The handler of the in-process sampler, and how it finds the probe.

use std::{
    ffi::{c_int, c_void},
    mem, process, ptr,
    sync::atomic::{
        AtomicPtr, AtomicU32, AtomicUsize,
        Ordering::{Relaxed, SeqCst},
    },
    thread,
};

use sigring_probe::{
    clock::ClockSignal,
    handler::Probe,
    signal::{
        self, SIGNAL, SPARE_SIGNAL, bit,
        context::Context,
        delivery::{self, Action, CLOCK_SIGNALS},
        has_handler, trampolines, word,
    },
};

// SeqCst throughout: a handler raises `IN_HANDLER` and then loads `PROBE`, while a stop clears
// `PROBE` and then loads `IN_HANDLER`. One of the two must see the other.
static PROBE: AtomicPtr<Probe<'static>> = AtomicPtr::new(ptr::null_mut());
static IN_HANDLER: AtomicUsize = AtomicUsize::new(0);
static PID: AtomicU32 = AtomicU32::new(0);
/// The program's own action for each signal. It is leaked, because a late signal may still be reading it.
static PREVIOUS: [AtomicPtr<libc::sigaction>; 2] = [const { AtomicPtr::new(ptr::null_mut()) }; 2];

fn previous(signal: c_int) -> &'static AtomicPtr<libc::sigaction> {
    &PREVIOUS[usize::from(signal == SPARE_SIGNAL)]
}

/// Keeps the program's signals off the calling thread.
pub fn block_all() {
    // SAFETY: the set is filled before it is used.
    unsafe {
        let mut all = mem::zeroed();
        libc::sigfillset(&raw mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, ptr::null_mut());
    }
}

/// The signal for the clocks. One that the program sends to a thread could merge with theirs, so they
/// keep off `SIGURG` if it has a handler, unless that would let a terminal interrupt its sleeps.
pub fn choose() -> c_int {
    let is_handled = |signal| match action(signal) {
        found if is_ours(&found) => !previous(signal).load(SeqCst).is_null(),
        found => has_handler(&found),
    };
    let spare_is_better =
        is_handled(SIGNAL) && (is_handled(SPARE_SIGNAL) || !signal::has_terminal());
    if spare_is_better { SPARE_SIGNAL } else { SIGNAL }
}

/// Whether our handler is still the one for `signal`.
pub fn is_installed(signal: c_int) -> bool {
    is_ours(&action(signal))
}

/// Has handlers use `probe` while `work` runs. None is using it once this returns.
pub fn while_handling<T>(probe: &Probe<'_>, signal: c_int, work: impl FnOnce() -> T) -> T {
    struct Withdraw;
    impl Drop for Withdraw {
        fn drop(&mut self) {
            PROBE.store(ptr::null_mut(), SeqCst);
            while IN_HANDLER.load(SeqCst) != 0 {
                thread::yield_now();
            }
        }
    }

    // A fork may have copied the count of another thread, which does not exist here.
    let inherited_from = PID.swap(process::id(), Relaxed);
    if ![0, process::id()].contains(&inherited_from) {
        IN_HANDLER.store(0, SeqCst);
    }
    CLOCK_SIGNALS.store(bit(signal), Relaxed);
    delivery::STACKS_ARE_VISIBLE.store(true, Relaxed);
    add_trampolines();
    let (_installed, _withdraw) = (Installed::for_signal(signal), Withdraw);
    PROBE.store(ptr::from_ref(probe).cast_mut().cast(), SeqCst);
    work()
}

/// Our handler, until this is dropped. Over a handler of the program's it stays, so that a clock's last
/// signal never reaches that one.
pub struct Installed(Option<(c_int, libc::sigaction)>);

impl Installed {
    pub fn for_signal(signal: c_int) -> Self {
        let found = action(signal);
        if is_ours(&found) {
            return Self(None);
        }
        let mut theirs = found;
        trampolines::unwrap(&mut theirs);
        let kept = has_handler(&theirs).then(|| Box::into_raw(Box::new(theirs)));
        // SeqCst: pairs with the load in `on_signal`, which then sees the action.
        previous(signal).store(kept.unwrap_or_default(), SeqCst);
        let restarts = kept.map_or(libc::SA_RESTART, |_| theirs.sa_flags & libc::SA_RESTART);
        // With libc's own signals blocked too, not even cancellation can abandon the handler.
        let flags = restarts | libc::SA_ONSTACK | libc::SA_SIGINFO;
        set_action(signal, &signal::action(handler_address(), flags, !0));
        Self(kept.is_none().then_some((signal, found)))
    }
}

impl Drop for Installed {
    fn drop(&mut self) {
        if let Some((signal, ignoring)) = self.0.filter(|(signal, _)| is_installed(*signal)) {
            set_action(signal, &ignoring);
        }
    }
}

/// They stay after the sampler has stopped, as do the alternate stacks that make them necessary.
fn add_trampolines() {
    for signal in 1..=libc::SIGRTMAX() {
        let theirs = Some(action(signal)).filter(|it| !is_ours(it));
        theirs.and_then(|it| trampolines::wrap(&it, 0)).inspect(|it| set_action(signal, it));
    }
}

fn action(signal: c_int) -> libc::sigaction {
    let mut action = signal::action(libc::SIG_DFL, 0, 0);
    // SAFETY: the call only fills `action`.
    unsafe { libc::sigaction(signal, ptr::null(), &raw mut action) };
    action
}

fn set_action(signal: c_int, action: &libc::sigaction) {
    // SAFETY: the action is ours, or does what one of the program's did.
    unsafe { libc::sigaction(signal, action, ptr::null_mut()) };
}

fn handler_address() -> libc::sighandler_t {
    on_signal as *const () as libc::sighandler_t
}

fn is_ours(action: &libc::sigaction) -> bool {
    action.sa_sigaction == handler_address()
}

#[inline(never)]
unsafe extern "C" fn on_signal(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes `info` and `context`, and has blocked all signals. `PREVIOUS` is never
    // freed, and the probe outlives each handler that is counted in `IN_HANDLER` when it loads the pointer.
    unsafe {
        let context = Context::new(context);
        if let Some(sender) = ClockSignal::of(&*info) {
            IN_HANDLER.fetch_add(1, SeqCst);
            if let Some(probe) = PROBE.load(SeqCst).as_ref()
                && let Some(thread) = probe.threads.find_own(context.as_ptr().addr())
            {
                probe.on_clock_signal(thread, sender, context, &());
            }
            IN_HANDLER.fetch_sub(1, SeqCst);
        } else if let Some(theirs) = previous(signal).load(SeqCst).as_ref() {
            let (handler, flags) = (theirs.sa_sigaction, theirs.sa_flags);
            let action = Action { handler, argument: 0, flags, mask: word(&theirs.sa_mask) };
            if let Some(handler) = delivery::deliver(action, signal, info, context) {
                handler(signal, info, context.as_ptr(), 0);
            }
        }
    }
}
