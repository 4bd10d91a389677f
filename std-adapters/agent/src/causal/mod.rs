//! The program's side of causal profiling. It is compiled only into the library that `sigring causal`
//! preloads, so `record` pays nothing for it.
//!
//! A thread's time is cut into *stretches*, from one hand-over to the next. The clock says how long a
//! stretch was, and samples say what share of stretches like it lies in the target.

mod pause;
pub mod runner;
mod shares;

use core::{
    ffi::c_void,
    ptr::{self, NonNull},
    sync::atomic::{AtomicU32, Ordering::Relaxed},
};

use sigring_probe::sys;

use crate::state;
use runner::{Heritage, Runner};

/// Each thread's [`Runner`], in a mapping of its own.
static KEY: AtomicU32 = AtomicU32::new(0);

pub fn prepare() -> bool {
    // SAFETY: the key is writable, and no other thread reads it before we are attached.
    unsafe { libc::pthread_key_create(KEY.as_ptr(), Some(end_thread)) == 0 }
}

/// The calling thread's, while there are experiments.
#[inline]
pub fn runner() -> Option<&'static Runner> {
    state::probe().filter(|probe| !probe.channel.control.is_stopped())?;
    // SAFETY: `prepare` made the key, and the value is null or lives as long as this thread uses it.
    unsafe { libc::pthread_getspecific(KEY.load(Relaxed)).cast::<Runner>().as_ref() }
}

/// A thread with no heritage owes nothing.
pub fn begin_thread(heritage: Option<Heritage>) {
    let Some(probe) = state::probe().filter(|_| runner().is_none()) else { return };
    let Ok(memory) = sys::map(size_of::<Runner>(), libc::PROT_READ | libc::PROT_WRITE, None) else {
        return;
    };
    let runner = memory.cast::<Runner>();
    // SAFETY: the mapping is new, and large and aligned enough.
    unsafe {
        runner.write(Runner::new(probe, heritage));
        libc::pthread_setspecific(KEY.load(Relaxed), runner.as_ptr().cast());
    }
}

/// Whoever joins this thread goes on from its time, so it pays first.
unsafe extern "C" fn end_thread(runner: *mut c_void) {
    let Some(runner) = NonNull::new(runner.cast::<Runner>()) else { return };
    // SAFETY: libc has cleared the key, so nothing else can reach the runner any more.
    unsafe {
        runner.as_ref().settle_at(ptr::from_ref(&KEY).addr() as u64);
        sys::unmap(runner.as_ptr().cast(), size_of::<Runner>());
    }
}

#[used]
#[unsafe(link_section = ".fini_array")]
static AT_EXIT: extern "C" fn() = end_process;

pub extern "C" fn end_process() {
    if let Some(runner) = runner().filter(|_| state::is_own_process()) {
        runner.settle_at(0);
    }
}
