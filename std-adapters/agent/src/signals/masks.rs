//! A thread's signal stays open when it blocks all signals, and the program sees the mask that it
//! asked for.
//!
//! Masks also change behind our back: by a handler's return, `siglongjmp`, exec or a raw system
//! call. So the real mask itself says that the program blocks our signals, by
//! [`BLOCKED_MARKER`]. A signal that the program singles out is really blocked, and the clock moves off it.

use core::{ffi::c_int, mem, sync::atomic::Ordering::Relaxed};

use sigring_probe::{
    clock::ClockSignal,
    sys::{self, syscall},
};

use super::{
    BLOCKED_MARKER, OUR_BITS, SIGNAL, actions, bit, choice, put_back,
    thread_state::ThreadSignalState,
};
use crate::state;

/// The signals that the program believes to be blocked, whatever the real mask has, as bits.
pub fn marked_as_blocked(real: u64) -> u64 {
    if real & BLOCKED_MARKER == 0 {
        return 0;
    }
    let own = ThreadSignalState::get();
    (actions::taken_bits() | bit(own.signal())) & !own.left_open
}

/// The mask that the program believes it has.
pub fn as_seen(real: u64) -> u64 {
    real | marked_as_blocked(real)
}

/// The state of the thread that called exec, as far as its mask shows it.
pub fn inherited_state() -> ThreadSignalState {
    let real = sys::change_mask(libc::SIG_BLOCK, 0);
    let uses_spare = real & (BLOCKED_MARKER | OUR_BITS) == BLOCKED_MARKER | bit(SIGNAL);
    ThreadSignalState { uses_spare, ..ThreadSignalState::default() }
}

/// The state that gets the clock's signal past the mask `wanted`, with the least change.
fn state_for(wanted: u64, old: ThreadSignalState) -> ThreadSignalState {
    let singled_out = if wanted & BLOCKED_MARKER == 0 { wanted } else { 0 };
    let mut new = old.with_signal(choice::signal_for(old.signal(), singled_out));
    if wanted & BLOCKED_MARKER != 0 {
        new.left_open = OUR_BITS & !wanted;
    }
    new
}

fn real_mask(wanted: u64, own: ThreadSignalState) -> u64 {
    if wanted & BLOCKED_MARKER != 0 { wanted & !bit(own.signal()) } else { wanted }
}

/// The real mask for this thread to take at once, when the program wants `wanted`.
pub fn adopt(wanted: u64) -> u64 {
    let old = ThreadSignalState::get();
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
    sys::change_mask(libc::SIG_SETMASK, real_mask(wanted, new));
}

/// Runs `work`, which stops the calling thread's clock, and leaves none of its signals pending.
pub fn with_clock_signals_blocked(own: ThreadSignalState, work: impl FnOnce()) {
    let before = sys::change_mask(libc::SIG_BLOCK, OUR_BITS);
    work();
    discard_pending_clock_signal(own.signal());
    sys::change_mask(libc::SIG_SETMASK, before);
}

/// In the handler, moves the calling thread's clock if the program has come to need its signal.
/// Returns what the real mask `interrupted` has to become.
#[cold]
pub fn choose_again(interrupted: u64) -> u64 {
    let (old, wanted) = (ThreadSignalState::get(), as_seen(interrupted));
    let new = state_for(wanted, old);
    if new == old {
        return interrupted;
    }
    move_clock(old, new);
    real_mask(wanted, new)
}

/// Moves the calling thread's clock to another signal, or stops it. Ours must be blocked.
pub fn move_clock(old: ThreadSignalState, new: ThreadSignalState) {
    if let Some(thread) = state::probe().and_then(|probe| probe.threads.find(sys::thread_id())) {
        thread.clock.stop();
        discard_pending_clock_signal(old.signal());
    }
    start_clock(new);
}

fn start_clock(own: ThreadSignalState) {
    own.set();
    let Some(probe) = state::probe() else { return };
    if own.is_muted {
        probe.channel.control.threads_without_signal.fetch_add(1, Relaxed);
    } else if actions::take_over(own.signal())
        && let Some(thread) = probe.threads.find(sys::thread_id())
    {
        probe.start_own_clock(thread, own.signal());
    }
}

pub fn discard_pending_clock_signal(signal: c_int) {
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
