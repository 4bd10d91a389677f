//! The handler of both our signals: it takes a sample for a clock's, and passes the program's own on.

use core::ffi::{c_int, c_void};

use libc::{SIG_DFL, siginfo_t};
use sigring_probe::{
    clock::ClockSignal,
    handler::Probe,
    perf,
    signal::{
        action,
        context::Context,
        delivery::{self, Action, Handler},
        has_handler,
    },
    sys,
    threads::Thread,
};

use crate::{
    lifecycle,
    signals::{
        BLOCKED_MARKER, OUR_BITS, SIGNAL, SPARE_SIGNAL, actions, bit, choice, masks, put_back,
        thread_state::ThreadSignalState, word,
    },
    state,
};

pub unsafe extern "C" fn on_signal(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes both, and has blocked the other signals.
    unsafe {
        let (context, mut sender) = (Context::new(context), ClockSignal::of(&*info));
        if let Some(entered) = state::enter() {
            let probe = &entered.0.probe;
            let thread = probe.threads.find_own(context.as_ptr().addr());
            // If the clock sends the other signal, this is the program's, or is left from before the
            // clock moved, or is the recorder's attempt to start a clock that has started meanwhile.
            let is_stray = sender == Some(ClockSignal::Perf)
                && thread.and_then(|it| it.clock.signal()).is_some_and(|it| it != signal);
            sender = sender.filter(|_| !(is_stray && perf::is_from_programs_descriptor(&*info)));
            match (thread, sender) {
                (Some(_), Some(_)) if is_stray => {}
                (Some(thread), Some(sender)) => take_sample(probe, thread, signal, sender, context),
                (Some(thread), None) => probe.keep_clock_going(thread, None),
                (None, Some(_)) => lifecycle::adopt_untracked_thread(probe, context),
                (None, None) => {}
            }
        }
        if sender.is_none() {
            pass_on(signal, info, context);
        } else if actions::is_go()
            && signal == SIGNAL
            && masks::marked_as_blocked(context.mask()) & bit(SIGNAL) == 0
        {
            let handler = actions::programs_action(signal).sa_sigaction;
            core::mem::transmute::<usize, actions::Handler>(handler)(
                signal,
                info,
                context.as_ptr(),
            );
        }
    }
}

#[inline]
unsafe fn take_sample(
    probe: &Probe<'_>,
    thread: &Thread,
    signal: c_int,
    sender: ClockSignal,
    context: Context,
) {
    // A thread that we did not start may have no thread-local storage to ask.
    let is_tracked = thread.is_libcs.load(core::sync::atomic::Ordering::Relaxed);
    #[cfg(feature = "causal")]
    let observer = is_tracked
        .then(crate::causal::current)
        .flatten()
        .map(|thread| crate::causal::samples::Sample { thread, context });
    #[cfg(not(feature = "causal"))]
    let observer = None::<()>;
    // SAFETY: the caller is the handler, on that thread.
    unsafe {
        match observer {
            Some(observer) => probe.on_clock_signal(thread, sender, context, &observer),
            None => probe.on_clock_signal(thread, sender, context, &()),
        }
    }
    if choice::is_best_left(signal) {
        if is_tracked {
            context.set_mask(masks::choose_again(context.mask()));
        } else {
            lifecycle::restart_untracked_clock(probe, thread, context);
        }
    }
}

/// Does with the program's own signal what the kernel would have done.
#[cold]
unsafe fn pass_on(signal: c_int, info: *mut siginfo_t, context: Context) {
    let (theirs, interrupted) = (actions::programs_action(signal), context.mask());
    // Inside `sigsuspend` or `ppoll` the mask in force is not the one to be restored. If that one
    // really blocks the signal or lacks the marker, the program has opened it for the call.
    let in_force = interrupted & (!BLOCKED_MARKER | sys::change_mask(libc::SIG_BLOCK, 0));
    if masks::marked_as_blocked(in_force) & !interrupted & bit(signal) != 0 {
        context.set_mask(hold_back(signal, interrupted));
        // SAFETY: the kernel passes `info`.
        put_back(unsafe { &*info });
    } else if has_handler(&theirs) {
        // SAFETY: the kernel passes `info`.
        choice::note_arrival(unsafe { &*info });
        if theirs.sa_flags & libc::SA_RESETHAND != 0 {
            actions::install_over(signal, &action(SIG_DFL, 0, 0));
        }
        let handler = call_and_restore as Handler as usize;
        let (argument, flags, mask) = (theirs.sa_sigaction, theirs.sa_flags, word(&theirs.sa_mask));
        // SAFETY: the program installed this action for this signal.
        unsafe {
            let action = Action { handler, argument, flags, mask };
            if let Some(handler) = delivery::deliver(action, signal, info, context) {
                handler(signal, info, context.as_ptr(), argument);
            }
        }
    }
}

unsafe extern "C" fn call_and_restore(
    signal: c_int,
    info: *mut siginfo_t,
    context: *mut c_void,
    handler: usize,
) {
    let before = ThreadSignalState::get();
    // SAFETY: it is the program's handler, which ignores arguments that it does not take.
    unsafe { core::mem::transmute::<usize, actions::Handler>(handler)(signal, info, context) };
    // The kernel is about to restore the mask that `before` describes.
    let after = ThreadSignalState::get();
    if after.left_open != before.left_open {
        ThreadSignalState { left_open: before.left_open, ..after }.set();
    }
}

/// Really blocks a signal that was open only for the clock, and takes the clock off it: the program may
/// read it from a `signalfd`, and must not find the clock's there. Returns the new mask.
fn hold_back(signal: c_int, mask: u64) -> u64 {
    let (old, seen, mask) = (ThreadSignalState::get(), masks::as_seen(mask), mask | bit(signal));
    if signal != old.signal() || old.is_muted || !state::is_own_process() {
        return mask;
    }
    // Going back from the spare one could meet a pending signal there too, and never end.
    let new = old.with_signal(choice::signal_for(signal, bit(SIGNAL) | bit(signal)));
    masks::move_clock(old, ThreadSignalState { left_open: OUR_BITS & !seen, ..new });
    if new.is_muted { mask } else { mask & !bit(SPARE_SIGNAL) }
}
