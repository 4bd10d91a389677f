//! The handler of both our signals: it takes a sample on a beat, and passes the program's own on.

use core::ffi::{c_int, c_void};

use libc::{SIG_DFL, SIG_IGN, siginfo_t, ucontext_t};
use sigring_core::stack::Registers;
use sigring_probe::{
    SIGNAL,
    clock::ClockSignal,
    handler::{Probe, call_action, registers_in},
    sys,
};

use crate::{
    lifecycle,
    signals::{
        BLOCKED_MARKER, OUR_BITS, SPARE_SIGNAL, actions, bit, masks, put_back,
        thread_state::ThreadSignalState, word,
    },
    state,
};

pub unsafe extern "C" fn on_signal(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    let context = context.cast::<ucontext_t>();
    // SAFETY: the kernel passes both.
    unsafe {
        match (ClockSignal::of(&*info), state::probe()) {
            (Some(beat), Some(probe)) => {
                if !take_sample(probe, beat, registers_in(context.cast())) {
                    lifecycle::adopt_untracked_thread(probe);
                }
                if actions::is_go()
                    && signal == SIGNAL
                    && masks::marked_as_blocked(word(&(*context).uc_sigmask)) & bit(SIGNAL) == 0
                {
                    call_action(&actions::programs_action(signal), signal, info, context.cast());
                }
            }
            (None, Some(probe)) => {
                probe.on_other_signal();
                pass_on(signal, info, context);
            }
            (_, None) => pass_on(signal, info, context),
        }
    }
}

/// Says whether the thread is known.
#[inline]
fn take_sample(probe: &Probe<'_>, beat: ClockSignal, registers: Registers) -> bool {
    // A thread that we did not start may have no thread-local storage to ask.
    #[cfg(feature = "causal")]
    if probe.is_own_thread()
        && let Some(thread) = crate::causal::current()
    {
        probe.on_clock_signal(beat, registers, thread);
        thread.after_sample();
        return true;
    }
    probe.on_clock_signal(beat, registers, &())
}

/// Does with the program's own signal what the kernel would have done.
#[cold]
unsafe fn pass_on(signal: c_int, info: *mut siginfo_t, context: *mut ucontext_t) {
    // SAFETY: the kernel's context has a mask, which it restores when we return.
    let interrupted = unsafe { &mut *(&raw mut (*context).uc_sigmask).cast::<u64>() };
    let theirs = actions::programs_action(signal);
    // Inside `sigsuspend` or `ppoll` the mask in force is not the one to be restored. If that one
    // really blocks the signal or lacks the witness, the program has opened it for the call.
    let in_force = *interrupted & (!BLOCKED_MARKER | sys::change_mask(libc::SIG_BLOCK, 0));
    if masks::marked_as_blocked(in_force) & !*interrupted & bit(signal) != 0 {
        hold_back(signal, interrupted);
        // SAFETY: the kernel passes `info`.
        put_back(unsafe { &*info });
    } else if !matches!(theirs.sa_sigaction, SIG_DFL | SIG_IGN) {
        if theirs.sa_flags & libc::SA_RESETHAND != 0 {
            actions::install_over(signal, &actions::action(SIG_DFL, 0, 0));
        }
        let itself = if theirs.sa_flags & libc::SA_NODEFER == 0 { bit(signal) } else { 0 };
        let shield =
            if theirs.sa_flags & libc::SA_ONSTACK != 0 { actions::taken_bits() } else { 0 };
        let before = ThreadSignalState::get();
        sys::change_mask(libc::SIG_SETMASK, *interrupted | word(&theirs.sa_mask) | itself | shield);
        // SAFETY: the program installed this action for this signal.
        unsafe { call_action(&theirs, signal, info, context.cast()) };
        // The kernel is about to restore the mask that `before` describes.
        let after = ThreadSignalState::get();
        if after.left_open != before.left_open {
            ThreadSignalState { left_open: before.left_open, ..after }.set();
        }
    }
}

/// Really blocks a signal that was open only for our beats, and takes the clock off it: the program
/// may read it from a `signalfd`, and must not find a beat there.
fn hold_back(signal: c_int, mask: &mut u64) {
    let old = ThreadSignalState::get();
    let seen = *mask | masks::marked_as_blocked(*mask);
    *mask |= bit(signal);
    if signal != old.signal() || !state::is_own_process() {
        return;
    }
    if old.uses_spare {
        // Going back could meet a pending signal there too, and never end.
        masks::move_clock(old, ThreadSignalState { is_muted: true, ..old });
    } else {
        *mask &= !bit(SPARE_SIGNAL);
        masks::move_clock(
            old,
            ThreadSignalState { uses_spare: true, left_open: OUR_BITS & !seen, is_muted: false },
        );
    }
}
