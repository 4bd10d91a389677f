//! GNU's OpenMP runtime, whose waits spin and then call the kernel inline. All of a thread's time in
//! one of these calls is a wait, but for the regions and tasks that it runs there.

use core::{
    arch::naked_asm,
    ffi::{CStr, c_void},
    mem,
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
};

use crate::{
    causal::{
        self, Outcome,
        openmp_runtime::{self as runtime, MAX_FUNCTIONS, Runtime},
    },
    next::Word,
};

type Body = unsafe extern "C" fn(Word);
/// The longest list of arguments. A function ignores those that it does not take.
type Starter =
    unsafe extern "C" fn(Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word) -> Word;

macro_rules! wrappers {
    (waits: $($wait:ident)*; wakes: $($wake:ident)*; regions: $($region:ident)*; tasks: $($task:ident)*;) => {
        wrappers!(@names $($wait)* $($wake)* $($region)* $($task)*);
        $(wrappers!(@with_return_address $wait);)*
        $(wrappers!(@with_return_address $wake);)*
        $(wrappers!(@starter $region, in_region);)*
        $(wrappers!(@starter $task, in_task_creation);)*
        const WAITS: usize = [$(Function::$wait),*].len();
    };
    (@names $($name:ident)*) => {
        #[allow(non_camel_case_types)]
        enum Function { $($name),* }
        const NAMES: &[&CStr] = &[$(match CStr::from_bytes_with_nul(concat!(stringify!($name), "\0").as_bytes()) {
            Ok(name) => name,
            Err(_) => unreachable!(),
        }),*];
    };
    (@with_return_address $name:ident) => {
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name() {
            #[cfg(target_arch = "x86_64")]
            naked_asm!(
                ".cfi_startproc", "endbr64", "mov rsi, [rsp]", "mov edx, {index}", "jmp {next}", ".cfi_endproc",
                index = const Function::$name as usize, next = sym synchronize,
            );
            #[cfg(target_arch = "aarch64")]
            naked_asm!(
                ".cfi_startproc", "mov x1, x30", "mov x2, {index}", "b {next}", ".cfi_endproc",
                index = const Function::$name as usize, next = sym synchronize,
            );
        }
    };
    (@starter $name:ident, $around:ident) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(
            body: Word, data: Word, c: Word, d: Word, e: Word, f: Word, g: Word, h: Word, i: Word, j: Word, k: Word,
        ) -> Word {
            let runtime = runtime::of_caller(body, NAMES);
            // SAFETY: the program's own arguments, or a body that calls its own.
            unsafe {
                let real = mem::transmute::<*mut c_void, Starter>(runtime.function(Function::$name as usize));
                $around(Function::$name, runtime, body, data, |body, data| real(body, data, c, d, e, f, g, h, i, j, k))
            }
        }
    };
}

wrappers! {
    waits: GOMP_barrier GOMP_barrier_cancel GOMP_loop_end GOMP_loop_end_cancel GOMP_sections_end
        GOMP_sections_end_cancel GOMP_single_copy_start GOMP_single_copy_end GOMP_taskwait GOMP_taskgroup_end
        GOMP_ordered_start GOMP_critical_start GOMP_critical_name_start omp_set_lock omp_set_nest_lock;
    wakes: GOMP_ordered_end GOMP_critical_end GOMP_critical_name_end omp_unset_lock omp_unset_nest_lock;
    regions: GOMP_parallel GOMP_parallel_sections GOMP_parallel_reductions GOMP_parallel_loop_static
        GOMP_parallel_loop_dynamic GOMP_parallel_loop_guided GOMP_parallel_loop_runtime
        GOMP_parallel_loop_nonmonotonic_dynamic GOMP_parallel_loop_nonmonotonic_guided
        GOMP_parallel_loop_nonmonotonic_runtime GOMP_parallel_loop_maybe_nonmonotonic_runtime;
    tasks: GOMP_task GOMP_taskloop GOMP_taskloop_ull;
}
const _: () = assert!(NAMES.len() <= MAX_FUNCTIONS);

pub fn prepare() {
    runtime::prepare(NAMES);
}

/// `call` waits, spinning or not, until other threads have got somewhere.
#[inline]
fn waiting<T>(kind: usize, call: impl FnOnce() -> T) -> T {
    causal::current().inspect(|thread| thread.delays.begin_marked_wait(causal::site(kind as u64)));
    let result = call();
    causal::current().map(|thread| thread.delays.end_marked_wait(Outcome::Woken));
    result
}

unsafe extern "C" fn synchronize(argument: Word, caller: usize, index: usize) -> Word {
    type Real = unsafe extern "C" fn(Word) -> Word;
    let function = runtime::of_caller(caller, NAMES).function(index);
    // SAFETY: the program's own argument, if there is one.
    let call = || unsafe { mem::transmute::<*mut c_void, Real>(function)(argument) };
    match causal::current() {
        Some(_) if index < WAITS && !HAS_UNWRAPPED_TASKS.load(Relaxed) => waiting(caller, call),
        Some(thread) if !thread.delays.may_skip_timing() => {
            thread.delays.settle_at(causal::site(caller as u64));
            call()
        }
        _ => call(),
    }
}

#[repr(C)]
struct Region {
    /// With task reductions, the runtime reads the first word of the data.
    first_word: Word,
    runtime: &'static Runtime,
    body: Body,
    data: Word,
}

unsafe fn in_region(
    function: Function,
    runtime: &'static Runtime,
    body: Word,
    data: Word,
    start: impl FnOnce(Word, Word) -> Word,
) -> Word {
    let has_reductions = matches!(function, Function::GOMP_parallel_reductions);
    // SAFETY: the compiler passes a function, and with reductions data that starts with a pointer.
    let region = unsafe {
        let first_word = if has_reductions { (data as *const Word).read() } else { 0 };
        Region { first_word, runtime, body: mem::transmute::<Word, Body>(body), data }
    };
    let outer = runtime::set_region(Some(runtime));
    let result = waiting(body, || start(run_region as Body as Word, &raw const region as Word));
    runtime::set_region(outer);
    result
}

unsafe extern "C" fn run_region(region: Word) {
    // SAFETY: `in_region` passed it, and waits until every thread has returned from here.
    let Region { runtime, body, data, .. } = unsafe { &*(region as *const Region) };
    runtime::set_region(Some(runtime));
    // A new thread is in no wait, but its stretch ends here too.
    if let Some(thread) = causal::current() {
        thread.delays.begin_marked_wait(0);
        thread.delays.end_marked_wait(Outcome::Woken);
    }
    // SAFETY: the program gave us this pair to call.
    unsafe { body(*data) };
    // A worker stays in this wait until its next region, and runs the remaining tasks in it.
    if let Some(thread) = causal::current().filter(|_| !HAS_UNWRAPPED_TASKS.load(Relaxed)) {
        thread.delays.begin_marked_wait(causal::site(*body as usize as u64));
    }
}

const TASK_BODIES: usize = 256;
/// The runtime copies a task's data, so each body gets a trampoline of its own.
static BODIES: [AtomicUsize; TASK_BODIES] = [const { AtomicUsize::new(0) }; TASK_BODIES];
/// With more bodies than that, a barrier may hide work, and so is left to count as a hidden wait.
static HAS_UNWRAPPED_TASKS: AtomicBool = AtomicBool::new(false);

unsafe extern "C" fn trampoline<const ROW: usize, const COLUMN: usize>(data: Word) {
    // SAFETY: the runtime passes the data for that body.
    unsafe { run_task(data, 16 * ROW + COLUMN) }
}

macro_rules! trampolines {
    ($($row:literal)*) => { [$(trampolines!(@row $row: 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15)),*] };
    (@row $row:literal: $($column:literal)*) => { [$(trampoline::<$row, $column>),*] };
}

static TRAMPOLINES: [[Body; 16]; 16] = trampolines!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);

#[inline(never)]
unsafe fn run_task(data: Word, index: usize) {
    // The runtime's queue orders this after the store in `in_task_creation`.
    let body = BODIES[index % TASK_BODIES].load(Relaxed);
    let was_waiting = causal::current().is_some_and(|it| it.delays.end_marked_wait(Outcome::Woken));
    // SAFETY: the program gave us this function to call.
    unsafe { mem::transmute::<Word, Body>(body)(data) };
    if let Some(thread) = causal::current().filter(|_| was_waiting) {
        thread.delays.begin_marked_wait(causal::site(body as u64));
    }
}

unsafe fn in_task_creation(
    function: Function,
    _: &'static Runtime,
    body: Word,
    data: Word,
    create: impl FnOnce(Word, Word) -> Word,
) -> Word {
    let Some(thread) = causal::current() else { return create(body, data) };
    let has_body = |slot: &AtomicUsize| match slot.load(Relaxed) {
        0 => slot.compare_exchange(0, body, Relaxed, Relaxed).err().is_none_or(|held| held == body),
        held => held == body,
    };
    let Some(index) = BODIES.iter().position(has_body) else {
        HAS_UNWRAPPED_TASKS.store(true, Relaxed);
        return create(body, data);
    };
    let create = || create(TRAMPOLINES.as_flattened()[index] as Word, data);
    // A loop of tasks also waits for them.
    if !matches!(function, Function::GOMP_task) {
        return waiting(body, create);
    }
    if !thread.delays.may_skip_timing() {
        thread.delays.settle_at(causal::site(body as u64));
    }
    create()
}
