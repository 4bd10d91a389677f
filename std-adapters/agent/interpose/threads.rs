//! `pthread_create` and `thrd_create`: each thread starts its own clock, and stops it as it ends.

use core::{
    ffi::{c_int, c_void},
    sync::atomic::{AtomicU32, Ordering::Relaxed},
};

use super::masks;
use crate::{
    attach,
    next::{self, Routine},
    probe::sys,
};

/// Its destructor runs however a thread ends. Its value is one of the two below.
static KEY: AtomicU32 = AtomicU32::new(0);
const SIGNAL_OPEN: usize = 1;
const SIGNAL_BLOCKED: usize = 2;

/// 2^32 over the golden ratio: its multiples spread evenly, however few are taken.
const PHASE_STEP: u32 = 0x9e37_79b9;

pub fn prepare() -> bool {
    // SAFETY: the key is writable, and no other thread reads it before we are attached.
    unsafe { libc::pthread_key_create(KEY.as_ptr(), Some(end)) == 0 }
}

/// Whether the program believes that this thread blocks our signal.
pub fn blocks_signal() -> bool {
    // SAFETY: `prepare` made the key. For one made so early, glibc only reads an array.
    unsafe { libc::pthread_getspecific(KEY.load(Relaxed)) }.addr() == SIGNAL_BLOCKED
}

pub fn set_blocks_signal(blocks: bool) {
    let value = if blocks { SIGNAL_BLOCKED } else { SIGNAL_OPEN };
    // SAFETY: `prepare` made the key. For one made so early, glibc only writes an array.
    unsafe { libc::pthread_setspecific(KEY.load(Relaxed), value as *const c_void) };
}

/// Starts sampling the calling thread.
pub fn begin(creator_blocks_signal: bool) {
    let Some(probe) = attach::probe() else { return };
    masks::with_signal_blocked(|was_blocked| {
        set_blocks_signal(was_blocked || creator_blocks_signal || blocks_signal());
        let control = probe.channel.control;
        if !control.is_stopped() {
            let phase =
                control.threads.fetch_add(1, Relaxed).wrapping_add(1).wrapping_mul(PHASE_STEP);
            probe.count_shortfall(probe.start_thread(sys::thread_id(), Some(phase)));
        }
    });
}

unsafe extern "C" fn end(_: *mut c_void) {
    if let Some(probe) = attach::probe() {
        sys::keeping_errno(|| masks::with_signal_blocked(|_| probe.end_own_thread()));
    }
}

struct Launch<T> {
    routine: Routine<T>,
    argument: *mut c_void,
    blocks_signal: bool,
}

unsafe extern "C" fn launch<T>(launch: *mut c_void) -> T {
    // SAFETY: `create` allocated and filled this for us alone.
    let Launch::<T> { routine, argument, blocks_signal } = unsafe {
        let contents = launch.cast::<Launch<T>>().read();
        libc::free(launch);
        contents
    };
    sys::keeping_errno(|| begin(blocks_signal));
    // SAFETY: the program gave us this pair to call.
    unsafe { routine(argument) }
}

/// Calls `spawn`, which returns zero on success, with a routine that starts the clock first.
fn create<T>(
    routine: Routine<T>,
    argument: *mut c_void,
    spawn: impl FnOnce(Routine<T>, *mut c_void) -> c_int,
) -> c_int {
    let Some(probe) = attach::probe() else { return spawn(routine, argument) };
    // SAFETY: malloc takes any size.
    let memory = unsafe { libc::malloc(size_of::<Launch<T>>()) };
    if memory.is_null() {
        probe.count_shortfall(Err(libc::ENOMEM));
        return spawn(routine, argument);
    }
    // SAFETY: the memory is new, and large and aligned enough.
    unsafe {
        memory.cast::<Launch<T>>().write(Launch {
            routine,
            argument,
            blocks_signal: blocks_signal(),
        })
    };
    let result = spawn(launch::<T>, memory);
    if result != 0 {
        // SAFETY: no thread started, so the memory is still ours.
        unsafe { libc::free(memory) };
    }
    result
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_create(
    thread: *mut libc::pthread_t,
    attributes: *const libc::pthread_attr_t,
    routine: Routine<*mut c_void>,
    argument: *mut c_void,
) -> c_int {
    // SAFETY: the program's own arguments, with a routine that calls its own.
    create(routine, argument, |routine, argument| unsafe {
        next::pthread_create(thread, attributes, routine, argument)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn thrd_create(
    thread: *mut libc::pthread_t,
    routine: Routine<c_int>,
    argument: *mut c_void,
) -> c_int {
    // SAFETY: the program's own arguments, with a routine that calls its own.
    create(routine, argument, |routine, argument| unsafe {
        next::thrd_create(thread, routine, argument)
    })
}
