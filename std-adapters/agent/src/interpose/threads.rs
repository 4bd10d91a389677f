//! Starting and naming threads. Each thread starts its own clock.

use core::{
    ffi::{c_char, c_int, c_void},
    ptr,
};

use sigring_probe::{signal::stacks::SignalStack, thread_name::RENAMES};

use crate::{
    errno, lifecycle,
    next::{self, Routine},
    signals::thread_state::ThreadSignalState,
    state,
};

struct Launch<T> {
    routine: Routine<T>,
    argument: *mut c_void,
    signals: ThreadSignalState,
    stack: &'static SignalStack,
    #[cfg(feature = "causal")]
    inherited: Option<crate::causal::InheritedDelay>,
}

unsafe extern "C" fn launch<T>(launch: *mut c_void) -> T {
    // SAFETY: `create` filled this for us alone.
    let launch = unsafe { launch.cast::<Launch<T>>().read() };
    let start_sampling =
        || errno::keeping(|| lifecycle::begin_thread(launch.signals, Some(launch.stack)));
    #[cfg(feature = "causal")]
    crate::causal::begin_thread(launch.inherited, start_sampling);
    #[cfg(not(feature = "causal"))]
    start_sampling();
    // SAFETY: the program gave us this pair to call.
    unsafe { (launch.routine)(launch.argument) }
}

/// Calls `spawn` with a routine that starts the clock first.
fn create<T>(
    routine: Routine<T>,
    argument: *mut c_void,
    has_failed: fn(c_int) -> bool,
    spawn: impl FnOnce(Routine<T>, *mut c_void) -> c_int,
) -> c_int {
    let claimed = state::enter().and_then(|entered| {
        SignalStack::claim().inspect_err(|cause| entered.0.probe.count_shortfall(Err(*cause))).ok()
    });
    let Some(stack) = claimed else { return spawn(routine, argument) };
    // Not from `malloc`, whose `free` would give the new thread an arena of 64 MB.
    let memory =
        ptr::with_exposed_provenance_mut::<c_void>(stack.bounds().top() - size_of::<Launch<T>>());
    // SAFETY: nothing is on that stack until the new thread has read this.
    unsafe {
        memory.cast::<Launch<T>>().write(Launch {
            routine,
            argument,
            signals: ThreadSignalState::get(),
            stack,
            #[cfg(feature = "causal")]
            inherited: crate::causal::current()
                .and_then(|thread| thread.delays.delay_for_child(routine as usize as u64)),
        })
    };
    let result = spawn(launch::<T>, memory);
    if has_failed(result) {
        stack.give_back();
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
        create(
            routine,
            argument,
            |result| result != 0,
            |routine, argument| next::pthread_create(thread, attributes, routine, argument),
        )
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn thrd_create(
    thread: *mut libc::pthread_t,
    routine: Routine<c_int>,
    argument: *mut c_void,
) -> c_int {
    // Libraries that bring their own `thrd_create` give 0 or 1 for success.
    create(
        routine,
        argument,
        |result| result > 1,
        |routine, argument| {
            // SAFETY: the program's own arguments, with a routine that calls its own.
            unsafe { next::thrd_create(thread, routine, argument) }
        },
    )
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_setname_np(thread: libc::pthread_t, name: *const c_char) -> c_int {
    // SAFETY: the program's own arguments.
    RENAMES.during(|| unsafe { next::pthread_setname_np(thread, name) })
}
