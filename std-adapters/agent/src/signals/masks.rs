//! A thread's signal stays open when it blocks all signals, and the program sees the mask that it
//! asked for.
//!
//! Masks also change behind our back: by a handler's return, `siglongjmp`, exec or a raw system
//! call. So the real mask itself says that the program blocks our signals, by the
//! *witness*. A signal that the program singles out is really blocked, and the clock moves off it.

use core::{ffi::c_int, mem};

use sigring_probe::{
    SIGNAL,
    clock::ClockSignal,
    sys::{self, syscall},
};

use super::{
    BLOCKED_MARKER, OUR_BITS, SPARE_SIGNAL, actions, bit, put_back, thread_state::ThreadSignalState,
};
use crate::state;

/// The signals that the program believes to be blocked, whatever the real mask has, as bits.
pub fn marked_as_blocked(real: u64) -> u64 {
    if real & BLOCKED_MARKER == 0 {
        return 0;
    }
    let stance = ThreadSignalState::get();
    (actions::taken_bits() | bit(stance.signal())) & !stance.left_open
}

/// The mask that the program believes it has.
pub fn as_seen(real: u64) -> u64 {
    let taken = actions::taken_bits();
    if real & BLOCKED_MARKER == 0 && real & taken != 0 && is_on_alternate_stack() {
        real & !taken
    } else {
        real | marked_as_blocked(real)
    }
}

/// The stance of the thread that called exec, as far as its mask shows it.
pub fn inherited_state() -> ThreadSignalState {
    let real = sys::change_mask(libc::SIG_BLOCK, 0);
    let uses_spare = real & (BLOCKED_MARKER | OUR_BITS) == BLOCKED_MARKER | bit(SIGNAL);
    ThreadSignalState { uses_spare, ..ThreadSignalState::default() }
}

/// The stance that gets beats past the mask `wanted`, with the least change.
fn state_for(wanted: u64, old: ThreadSignalState) -> ThreadSignalState {
    let singles_out = |signal| wanted & (bit(signal) | BLOCKED_MARKER) == bit(signal);
    let is_muted = singles_out(SIGNAL) && singles_out(SPARE_SIGNAL);
    let uses_spare = old.uses_spare != (singles_out(old.signal()) && !is_muted);
    let mut new = ThreadSignalState { uses_spare, is_muted, ..old };
    if wanted & BLOCKED_MARKER != 0 {
        new.left_open = OUR_BITS & !wanted;
    }
    new
}

fn real_mask(wanted: u64, stance: ThreadSignalState) -> u64 {
    if wanted & BLOCKED_MARKER != 0 { wanted & !bit(stance.signal()) } else { wanted }
}

/// The real mask for this thread to take at once, when the program wants `wanted`.
pub fn adopt(wanted: u64) -> u64 {
    let old = ThreadSignalState::get();
    // Such a stack may have no room for a second signal frame, so ours stay blocked there.
    if is_on_alternate_stack() {
        if wanted & BLOCKED_MARKER != 0 {
            ThreadSignalState { left_open: OUR_BITS & !wanted, ..old }.set();
        }
        return wanted | actions::taken_bits();
    }
    let new = state_for(wanted, old);
    if new == old {
        return real_mask(wanted, old);
    }
    if !state::is_own_process() {
        return wanted;
    }
    if (new.uses_spare, new.is_muted) == (old.uses_spare, old.is_muted) {
        new.set();
    } else {
        sys::change_mask(libc::SIG_BLOCK, !0);
        move_clock(old, new);
    }
    real_mask(wanted, new)
}

/// Runs `work`, which may add the calling thread, and then starts its clock as its mask allows.
pub fn restarting_clock(work: impl FnOnce()) {
    let wanted = as_seen(sys::change_mask(libc::SIG_BLOCK, !0));
    work();
    let new = state_for(wanted, ThreadSignalState::get());
    start_clock(new);
    let shield = if is_on_alternate_stack() { actions::taken_bits() } else { 0 };
    sys::change_mask(libc::SIG_SETMASK, real_mask(wanted, new) | shield);
}

/// Runs `work`, which stops the calling thread's clock, and leaves no beat pending.
pub fn with_beats_blocked(stance: ThreadSignalState, work: impl FnOnce()) {
    let before = sys::change_mask(libc::SIG_BLOCK, OUR_BITS);
    work();
    discard_pending_beat(stance.signal());
    sys::change_mask(libc::SIG_SETMASK, before);
}

/// Moves the calling thread's clock to another signal, or stops it. Ours must be blocked.
pub fn move_clock(old: ThreadSignalState, new: ThreadSignalState) {
    if let Some(thread) = state::probe().and_then(|probe| probe.threads.find(sys::thread_id())) {
        thread.clock.stop();
        discard_pending_beat(old.signal());
    }
    start_clock(new);
}

fn start_clock(stance: ThreadSignalState) {
    stance.set();
    let has_handler = actions::take_over(stance.signal());
    let Some(probe) = state::probe().filter(|_| has_handler && !stance.is_muted) else { return };
    if let Some(thread) = probe.threads.find(sys::thread_id()) {
        probe.start_own_clock(thread, stance.signal());
    }
}

fn discard_pending_beat(signal: c_int) {
    let (set, at_once) = (bit(signal), sys::timespec(0));
    // A perf event's and a timer's can both be queued.
    for _ in 0..2 {
        // SAFETY: `siginfo_t` is plain data, and the set is as long as stated.
        let taken = unsafe {
            let mut info: libc::siginfo_t = mem::zeroed();
            syscall!(SYS_rt_sigtimedwait, &raw const set, &raw mut info, &raw const at_once, 8)
                .map(|_| info)
        };
        let Ok(info) = taken else { return };
        if ClockSignal::of(&info).is_none() {
            return put_back(&info);
        }
    }
}

pub fn is_on_alternate_stack() -> bool {
    // SAFETY: `stack_t` is plain data, and the call only fills it.
    unsafe {
        let mut stack: libc::stack_t = mem::zeroed();
        let _ = syscall!(SYS_sigaltstack, 0, &raw mut stack);
        stack.ss_flags & libc::SS_ONSTACK != 0
    }
}
