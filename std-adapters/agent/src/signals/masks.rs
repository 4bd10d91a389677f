//! A thread's signal stays open when it blocks all signals, and the program sees the mask that it
//! asked for.
//!
//! Masks also change behind our back: by a handler's return, `siglongjmp`, exec or a raw system
//! call. So the real mask itself says that the program blocks our signals, by the
//! *witness*. A signal that the program singles out is really blocked, and the clock moves off it.

use core::{ffi::c_int, mem};

use sigring_probe::{
    SIGNAL,
    clock::Beat,
    sys::{self, syscall},
};

use super::{OUR_BITS, SPARE, WITNESS_BIT, actions, bit, put_back, stance::Stance};
use crate::state;

/// The signals that the program believes to be blocked, whatever the real mask has, as bits.
pub fn witnessed(real: u64) -> u64 {
    if real & WITNESS_BIT == 0 {
        return 0;
    }
    let stance = Stance::get();
    (actions::taken_bits() | bit(stance.signal())) & !stance.left_open
}

/// The mask that the program believes it has.
pub fn as_seen(real: u64) -> u64 {
    let taken = actions::taken_bits();
    if real & WITNESS_BIT == 0 && real & taken != 0 && is_on_alternate_stack() {
        real & !taken
    } else {
        real | witnessed(real)
    }
}

/// The stance of the thread that called exec, as far as its mask shows it.
pub fn inherited_stance() -> Stance {
    let real = sys::change_mask(libc::SIG_BLOCK, 0);
    let uses_spare = real & (WITNESS_BIT | OUR_BITS) == WITNESS_BIT | bit(SIGNAL);
    Stance { uses_spare, ..Stance::default() }
}

/// The stance that gets beats past the mask `wanted`, with the least change.
fn stance_for(wanted: u64, old: Stance) -> Stance {
    let singles_out = |signal| wanted & (bit(signal) | WITNESS_BIT) == bit(signal);
    let is_muted = singles_out(SIGNAL) && singles_out(SPARE);
    let uses_spare = old.uses_spare != (singles_out(old.signal()) && !is_muted);
    let mut new = Stance { uses_spare, is_muted, ..old };
    if wanted & WITNESS_BIT != 0 {
        new.left_open = OUR_BITS & !wanted;
    }
    new
}

fn real_mask(wanted: u64, stance: Stance) -> u64 {
    if wanted & WITNESS_BIT != 0 { wanted & !bit(stance.signal()) } else { wanted }
}

/// The real mask for this thread to take at once, when the program wants `wanted`.
pub fn adopt(wanted: u64) -> u64 {
    let old = Stance::get();
    // Such a stack may have no room for a second signal frame, so ours stay blocked there.
    if is_on_alternate_stack() {
        if wanted & WITNESS_BIT != 0 {
            Stance { left_open: OUR_BITS & !wanted, ..old }.set();
        }
        return wanted | actions::taken_bits();
    }
    let new = stance_for(wanted, old);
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
        retune(old, new);
    }
    real_mask(wanted, new)
}

/// Runs `work`, which may add the calling thread, and then starts its clock as its mask allows.
pub fn restarting_clock(work: impl FnOnce()) {
    let wanted = as_seen(sys::change_mask(libc::SIG_BLOCK, !0));
    work();
    let new = stance_for(wanted, Stance::get());
    start_clock(new);
    let shield = if is_on_alternate_stack() { actions::taken_bits() } else { 0 };
    sys::change_mask(libc::SIG_SETMASK, real_mask(wanted, new) | shield);
}

/// Runs `work`, which stops the calling thread's clock, and leaves no beat pending.
pub fn with_beats_blocked(stance: Stance, work: impl FnOnce()) {
    let before = sys::change_mask(libc::SIG_BLOCK, OUR_BITS);
    work();
    discard_pending_beat(stance.signal());
    sys::change_mask(libc::SIG_SETMASK, before);
}

/// Moves the calling thread's clock to another signal, or stops it. Ours must be blocked.
pub fn retune(old: Stance, new: Stance) {
    if let Some(thread) = state::probe().and_then(|probe| probe.threads.find(sys::thread_id())) {
        thread.clock.stop();
        discard_pending_beat(old.signal());
    }
    start_clock(new);
}

fn start_clock(stance: Stance) {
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
        if Beat::of(&info).is_none() {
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
