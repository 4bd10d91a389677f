//! LLVM's OpenMP runtime, and Intel's, report their waits to a tool through OpenMP's own interface, OMPT.

use core::{
    ffi::{CStr, c_char, c_int, c_uint, c_void},
    mem, ptr,
};

use crate::{
    causal::{self, Outcome},
    next::Word,
};

// From the standard's `omp-tools.h`.
const PARALLEL_BEGIN: c_int = 3;
const PARALLEL_END: c_int = 4;
const TASK_CREATE: c_int = 5;
const TASK_SCHEDULE: c_int = 6;
const IMPLICIT_TASK: c_int = 7;
const SYNC_REGION_WAIT: c_int = 16;
const MUTEX_RELEASED: c_int = 17;
const MUTEX_ACQUIRE: c_int = 26;
const MUTEX_ACQUIRED: c_int = 27;
const SCOPE_BEGIN: c_int = 1;
const TASK_INITIAL: c_int = 1;
/// The kinds before this one are locks.
const MUTEX_CRITICAL: c_int = 5;

/// A task's word for the tool. Ours says whether the task is in a wait, in which its thread may run others.
type Task = *mut u64;
type LookUp = unsafe extern "C" fn(*const c_char) -> *mut c_void;

#[repr(C)]
struct Tool {
    initialize: unsafe extern "C" fn(LookUp, c_int, Word) -> c_int,
    finalize: extern "C" fn(Word),
    data: u64,
}

/// The runtime may write to `data`.
static mut TOOL: Tool = Tool { initialize, finalize, data: 0 };

/// A runtime takes one tool, and the program's own comes first.
#[unsafe(no_mangle)]
unsafe extern "C" fn ompt_start_tool(version: c_uint, runtime: *const c_char) -> *mut Tool {
    type Start = unsafe extern "C" fn(c_uint, *const c_char) -> *mut Tool;
    // SAFETY: the standard defines the function so, and the names end in a zero byte.
    unsafe {
        let next = libc::dlsym(libc::RTLD_NEXT, c"ompt_start_tool".as_ptr());
        let theirs = mem::transmute::<*mut c_void, Option<Start>>(next);
        let theirs = theirs.map_or(ptr::null_mut(), |start| start(version, runtime));
        let is_wanted = theirs.is_null() && libc::getenv(c"OMP_TOOL_LIBRARIES".as_ptr()).is_null();
        if is_wanted && causal::current().is_some() { &raw mut TOOL } else { theirs }
    }
}

unsafe extern "C" fn initialize(look_up: LookUp, _: c_int, _: Word) -> c_int {
    type Set = unsafe extern "C" fn(c_int, *const ()) -> c_int;
    const SET: &CStr = c"ompt_set_callback";
    // SAFETY: the standard defines it so. Each callback takes the first of its event's arguments.
    unsafe {
        let Some(set) = mem::transmute::<*mut c_void, Option<Set>>(look_up(SET.as_ptr())) else {
            return 0;
        };
        set(PARALLEL_BEGIN, wake as _);
        set(TASK_CREATE, wake as _);
        set(MUTEX_RELEASED, wake as _);
        set(PARALLEL_END, end_wait as _);
        set(MUTEX_ACQUIRED, on_acquired as _);
        set(MUTEX_ACQUIRE, on_acquire as _);
        set(SYNC_REGION_WAIT, on_wait as _);
        set(IMPLICIT_TASK, on_implicit_task as _);
        set(TASK_SCHEDULE, on_schedule as _);
    }
    1
}

extern "C" fn finalize(_: Word) {}

fn begin_wait(kind: u64) {
    causal::current().inspect(|thread| thread.delays.begin_marked_wait(causal::site(kind)));
}

extern "C" fn end_wait() {
    causal::current().map(|thread| thread.delays.end_marked_wait(Outcome::Woken));
}

extern "C" fn wake() {
    if let Some(thread) = causal::current().filter(|thread| !thread.delays.may_skip_timing()) {
        thread.delays.settle_at(causal::site(0));
    }
}

/// Older runtimes report an attempt on a lock like a wait for it, and say nothing if that fails. So a
/// lock's wait is not marked, but recognised when it ends.
extern "C" fn on_acquire(kind: c_int, _: c_uint, _: c_uint, _: u64, caller: u64) {
    if kind >= MUTEX_CRITICAL {
        begin_wait(caller);
    } else if let Some(thread) = causal::current() {
        thread.delays.settle_at(causal::site(caller));
    }
}

extern "C" fn on_acquired() {
    if let Some(thread) = causal::current()
        && !thread.delays.end_marked_wait(Outcome::Woken)
    {
        thread.delays.after_wait(|| Outcome::Woken);
    }
}

/// A worker's wait at the end of a region lasts until its next region.
unsafe extern "C" fn on_wait(_: c_int, scope: c_int, _: Word, task: Task, caller: u64) {
    // SAFETY: the runtime passes the task's word, or null.
    if let Some(is_waiting) = unsafe { task.as_mut() } {
        *is_waiting = (scope == SCOPE_BEGIN).into();
    }
    if scope == SCOPE_BEGIN { begin_wait(caller) } else { end_wait() }
}

unsafe extern "C" fn on_implicit_task(
    scope: c_int,
    _: Word,
    task: Task,
    _: c_uint,
    _: c_uint,
    flags: c_int,
) {
    if scope == SCOPE_BEGIN && flags & TASK_INITIAL == 0 {
        // SAFETY: the runtime passes the task's word, or null.
        unsafe { task.as_mut() }.into_iter().for_each(|is_waiting| *is_waiting = 0);
        end_wait();
    }
}

unsafe extern "C" fn on_schedule(_: Task, _: c_int, next: Task) {
    // SAFETY: the runtime passes the task's word, or null.
    match unsafe { next.as_ref() } {
        Some(0) => end_wait(),
        Some(_) => begin_wait(1),
        None => {}
    }
}
