//! Which signal a thread's clock may send.
//!
//! A signal that is sent to a thread is lost if one of its kind is pending there. So the clocks keep off
//! a signal that the program handles, as far as there is another, and never use one that it has been
//! seen to send to a thread. All of this is advice to the next decision, so it orders nothing.

use core::{
    ffi::c_int,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use sigring_probe::signal::{self, has_handler};

use super::{SIGNAL, SPARE_IS_HARMLESS, SPARE_SIGNAL, actions, bit};

static SENT_TO_THREADS: AtomicU64 = AtomicU64::new(0);

/// `None` if the program needs both. `singled_out` are signals that the thread really blocks.
pub fn signal_for(current: c_int, singled_out: u64) -> Option<c_int> {
    let first = if is_best_left(SIGNAL) { SPARE_SIGNAL } else { current };
    [first, SIGNAL + SPARE_SIGNAL - first].into_iter().find(|&signal| {
        (singled_out | SENT_TO_THREADS.load(Relaxed)) & bit(signal) == 0
            && (signal == SIGNAL || spare_is_harmless())
    })
}

/// Whether a clock that sends `signal` should look for another.
#[inline]
pub fn is_best_left(signal: c_int) -> bool {
    SENT_TO_THREADS.load(Relaxed) & bit(signal) != 0
        || signal == SIGNAL && actions::handled_bits() & bit(SIGNAL) != 0 && !actions::is_go()
}

/// Notes a signal that has come for one of the program's handlers.
pub fn note_arrival(info: &libc::siginfo_t) {
    if matches!(info.si_code, libc::SI_TKILL | libc::SI_QUEUE) && !actions::is_go() {
        SENT_TO_THREADS.fetch_or(bit(info.si_signo), Relaxed);
    }
}

fn spare_is_harmless() -> bool {
    if SPARE_IS_HARMLESS.load(Relaxed) == 0 {
        let is_harmless = actions::is_taken(SPARE_SIGNAL)
            || actions::exchange_real(SPARE_SIGNAL, None).is_some_and(|it| has_handler(&it))
            || !signal::has_terminal();
        SPARE_IS_HARMLESS.store(1 + u8::from(is_harmless), Relaxed);
    }
    SPARE_IS_HARMLESS.load(Relaxed) == 2
}
