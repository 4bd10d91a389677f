//! `pthread_create` and `thrd_create`: each thread starts its own clock, and stops it as it ends.

use core::{
    ffi::{c_int, c_void},
    ptr,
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
const ORDINARY: usize = 1;
const SPARES_SIGNAL: usize = 2;

/// 2^32 over the golden ratio: its multiples spread evenly, however few are taken.
const PHASE_STEP: u32 = 0x9e37_79b9;

pub fn prepare() -> bool {
    // SAFETY: the key is writable, and no other thread reads it before we are attached.
    unsafe { libc::pthread_key_create(KEY.as_ptr(), Some(end)) == 0 }
}

/// Whether this thread last blocked the [witness](masks) without our signal.
pub fn spares_signal() -> bool {
    // SAFETY: `prepare` made the key. For one made so early, glibc only reads an array.
    unsafe { libc::pthread_getspecific(KEY.load(Relaxed)) }.addr() == SPARES_SIGNAL
}

pub fn set_spares_signal(spares: bool) {
    let value = if spares { SPARES_SIGNAL } else { ORDINARY };
    // SAFETY: `prepare` made the key. For one made so early, glibc only writes an array.
    unsafe { libc::pthread_setspecific(KEY.load(Relaxed), value as *const c_void) };
}

/// Starts sampling the calling thread.
pub fn begin(spares_signal: bool, has_stack_guard: bool) {
    let Some(probe) = attach::probe() else { return };
    masks::with_signal_blocked(|| {
        set_spares_signal(spares_signal);
        let control = probe.channel.control;
        if !control.is_stopped() {
            let phase =
                control.threads.fetch_add(1, Relaxed).wrapping_add(1).wrapping_mul(PHASE_STEP);
            let started = probe.start_thread(sys::thread_id(), Some(phase), has_stack_guard);
            probe.count_shortfall(started);
        }
    });
}

unsafe extern "C" fn end(_: *mut c_void) {
    if let Some(probe) = attach::probe() {
        sys::keeping_errno(|| masks::with_signal_blocked(|| probe.end_own_thread()));
    }
}

struct Launch<T> {
    routine: Routine<T>,
    argument: *mut c_void,
    spares_signal: bool,
    has_stack_guard: bool,
}

unsafe extern "C" fn launch<T>(launch: *mut c_void) -> T {
    // SAFETY: `create` allocated and filled this for us alone.
    let Launch::<T> { routine, argument, spares_signal, has_stack_guard } = unsafe {
        let contents = launch.cast::<Launch<T>>().read();
        libc::free(launch);
        contents
    };
    sys::keeping_errno(|| begin(spares_signal, has_stack_guard));
    // SAFETY: the program gave us this pair to call.
    unsafe { routine(argument) }
}

/// Whether libc puts an unreadable page below the stack of a thread with these attributes.
fn guards_stack(attributes: Option<&libc::pthread_attr_t>) -> bool {
    let Some(attributes) = attributes else { return true };
    let (mut guard, mut start, mut size) = (0, ptr::null_mut(), 0);
    // SAFETY: the calls only fill these three.
    unsafe {
        libc::pthread_attr_getguardsize(attributes, &raw mut guard);
        libc::pthread_attr_getstack(attributes, &raw mut start, &raw mut size);
    }
    // glibc keeps the stack's end, which is null unless the program supplies the stack.
    guard > 0 && (start.is_null() || start.wrapping_byte_add(size).is_null())
}

/// Calls `spawn`, which returns zero on success, with a routine that starts the clock first.
fn create<T>(
    attributes: Option<&libc::pthread_attr_t>,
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
            spares_signal: spares_signal(),
            has_stack_guard: guards_stack(attributes),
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
    unsafe {
        create(attributes.as_ref(), routine, argument, |routine, argument| {
            next::pthread_create(thread, attributes, routine, argument)
        })
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn thrd_create(
    thread: *mut libc::pthread_t,
    routine: Routine<c_int>,
    argument: *mut c_void,
) -> c_int {
    // SAFETY: the program's own arguments, with a routine that calls its own.
    create(None, routine, argument, |routine, argument| unsafe {
        next::thrd_create(thread, routine, argument)
    })
}
