//! The program's side of causal profiling: the probe's accounting, on this kernel. It is compiled only
//! into the library that `sigring causal` preloads, so `record` pays nothing for it.

pub mod descriptors;
mod host;
pub mod openmp_runtime;
pub mod samples;

use core::{
    ffi::c_void,
    ptr::NonNull,
    sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed},
};

pub use sigring_probe::causal::thread::{InheritedDelay, Outcome};
use sigring_probe::{
    causal::{mix, shares::Shares, thread::DelayedThread},
    handler::Probe,
    sys,
};

use crate::state;
use host::Kernel;

/// Each thread's [`Thread`], in a mapping of its own.
static KEY: AtomicU32 = AtomicU32::new(0);
static SHARES: Shares = Shares::new();
/// How long it took to stop sampling the last thread that ended.
static LAST_STOP: AtomicU64 = AtomicU64::new(0);
/// If it takes longer to start or stop sampling, the thread has been off its core.
const MAX_OVERHEAD: u64 = 300_000;

pub struct Thread {
    pub delays: DelayedThread<'static, Kernel>,
    probe: &'static Probe<'static>,
    spins: samples::SpinDetector,
}

impl Thread {
    /// Makes a call that may wake another thread, or wait for one. `kind` tells calls apart.
    #[inline]
    pub fn hand_over<T>(
        &self,
        kind: u64,
        call: impl FnOnce() -> T,
        outcome: impl FnOnce(&T) -> Outcome,
    ) -> T {
        self.delays.before_wait(site(kind));
        let result = call();
        self.delays.after_wait(|| outcome(&result));
        result
    }

    /// Makes a call that only lets time pass.
    #[inline]
    pub fn sleep<T>(&self, kind: u64, call: impl FnOnce() -> T) -> T {
        self.delays.sleep(site(kind), || samples::walk_own_stack(self.probe), call)
    }
}

/// The depth of the stack tells apart the callers that share a library's function.
#[inline]
pub fn site(kind: u64) -> u64 {
    // SAFETY: the call only reads a register.
    let top = unsafe { libc::pthread_self() };
    mix(kind, top.wrapping_sub((&raw const top).addr() as u64))
}

pub fn prepare() -> bool {
    // SAFETY: the key is writable, and no other thread reads it before we are attached.
    unsafe { libc::pthread_key_create(KEY.as_ptr(), Some(end_thread)) == 0 }
}

/// The calling thread's, while there are experiments.
#[inline]
pub fn current() -> Option<&'static Thread> {
    state::probe().filter(|probe| !probe.channel.control.is_stopped())?;
    // SAFETY: `prepare` made the key, and the value is null or lives as long as this thread uses it.
    unsafe { libc::pthread_getspecific(KEY.load(Relaxed)).cast::<Thread>().as_ref() }
}

/// A thread that inherits no delay owes nothing. `start_sampling` is called first.
pub fn begin_thread(inherited: Option<InheritedDelay>, start_sampling: impl FnOnce()) {
    let began = sys::now();
    start_sampling();
    let Some(entered) = state::enter().filter(|_| current().is_none()) else { return };
    let probe = &entered.0.probe;
    let Ok(memory) = sys::map(size_of::<Thread>(), libc::PROT_READ | libc::PROT_WRITE, None) else {
        return;
    };
    let overhead = sys::now().saturating_sub(began).min(MAX_OVERHEAD);
    let delays = DelayedThread::new(
        probe.channel.causal,
        &SHARES,
        Kernel(&probe.channel),
        inherited,
        overhead,
    );
    let thread = memory.cast::<Thread>();
    // SAFETY: the mapping is new, and large and aligned enough.
    unsafe {
        thread.write(Thread { delays, probe, spins: Default::default() });
        libc::pthread_setspecific(KEY.load(Relaxed), thread.as_ptr().cast());
    }
}

unsafe extern "C" fn end_thread(thread: *mut c_void) {
    let Some(thread) = NonNull::new(thread.cast::<Thread>()) else { return };
    // SAFETY: libc has cleared the key, so nothing else can reach the value any more.
    unsafe {
        let Some(_entered) = state::enter() else { return };
        thread.as_ref().delays.end(LAST_STOP.load(Relaxed));
        sys::unmap(thread.as_ptr().cast(), size_of::<Thread>());
    }
}

/// Runs `stop_sampling`, which comes after the thread's last payment. So the next thread makes up for it.
pub fn time_stop(stop_sampling: impl FnOnce()) {
    let began = sys::now();
    stop_sampling();
    LAST_STOP.store(sys::now().saturating_sub(began).min(MAX_OVERHEAD), Relaxed);
}

pub fn before_fork() {
    current().inspect(|thread| thread.delays.settle_at(site(0)));
}

pub fn after_fork() {
    current().inspect(|thread| thread.delays.after_fork());
}

#[used]
#[unsafe(link_section = ".fini_array")]
static AT_EXIT: extern "C" fn() = end_process;

pub extern "C" fn end_process() {
    if let Some(thread) = current().filter(|_| state::is_own_process()) {
        thread.delays.end(0);
    }
}
