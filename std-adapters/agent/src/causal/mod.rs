//! The program's side of causal profiling. It is compiled only into the library that `sigring causal`
//! preloads, so `record` pays nothing for it.
//!
//! A thread's time is cut into *stretches*, from one hand-over to the next. The clock says how long a
//! stretch was, and samples say what share of stretches like it lies in the target.

mod pause;
mod shares;
pub mod thread;

use core::{
    ffi::c_void,
    ptr::{self, NonNull},
    sync::atomic::{AtomicU32, Ordering::Relaxed},
};

use sigring_probe::sys;

use crate::state;
use thread::{DelayedThread, InheritedDelay};

/// Each thread's [`DelayedThread`], in a mapping of its own.
static KEY: AtomicU32 = AtomicU32::new(0);

pub fn prepare() -> bool {
    // SAFETY: the key is writable, and no other thread reads it before we are attached.
    unsafe { libc::pthread_key_create(KEY.as_ptr(), Some(end_thread)) == 0 }
}

/// The calling thread's, while there are experiments.
#[inline]
pub fn current() -> Option<&'static DelayedThread> {
    state::probe().filter(|probe| !probe.channel.control.is_stopped())?;
    // SAFETY: `prepare` made the key, and the value is null or lives as long as this thread uses it.
    unsafe { libc::pthread_getspecific(KEY.load(Relaxed)).cast::<DelayedThread>().as_ref() }
}

/// A thread that inherits no delay owes nothing.
pub fn begin_thread(inherited: Option<InheritedDelay>) {
    let Some(entered) = state::enter().filter(|_| current().is_none()) else { return };
    let probe = &entered.0.probe;
    let Ok(memory) = sys::map(size_of::<DelayedThread>(), libc::PROT_READ | libc::PROT_WRITE, None)
    else {
        return;
    };
    let thread = memory.cast::<DelayedThread>();
    // SAFETY: the mapping is new, and large and aligned enough.
    unsafe {
        thread.write(DelayedThread::new(probe, inherited));
        libc::pthread_setspecific(KEY.load(Relaxed), thread.as_ptr().cast());
    }
}

/// Whoever joins this thread goes on from its time, so it pays first.
unsafe extern "C" fn end_thread(thread: *mut c_void) {
    let Some(thread) = NonNull::new(thread.cast::<DelayedThread>()) else { return };
    // SAFETY: libc has cleared the key, so nothing else can reach the value any more.
    unsafe {
        let Some(_entered) = state::enter() else { return };
        thread.as_ref().settle_at(ptr::from_ref(&KEY).addr() as u64);
        sys::unmap(thread.as_ptr().cast(), size_of::<DelayedThread>());
    }
}

#[used]
#[unsafe(link_section = ".fini_array")]
static AT_EXIT: extern "C" fn() = end_process;

pub extern "C" fn end_process() {
    if let Some(thread) = current().filter(|_| state::is_own_process()) {
        thread.settle_at(0);
    }
}
