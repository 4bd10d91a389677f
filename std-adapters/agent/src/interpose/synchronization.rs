//! The calls by which threads wake each other, wait for each other, or sleep.

use core::{
    arch::naked_asm,
    ffi::{c_int, c_long, c_void},
    mem, ptr,
    sync::atomic::{AtomicPtr, Ordering::Relaxed},
};

use sigring_probe::sys;

use crate::{
    causal::{self, thread::Outcome},
    errno, next,
};

/// Any pointer or integer argument. All of these calls take theirs in registers.
type Word = usize;
type Real = unsafe extern "C" fn(Word, Word, Word, Word, Word) -> c_int;

/// Defines `$name::real`, which gives the definition that ours hides.
macro_rules! real {
    ($name:ident) => {
        mod $name {
            use super::*;

            #[inline]
            pub fn real() -> Option<Real> {
                static CACHE: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());
                let function = next::resolve(&CACHE, concat!(stringify!($name), "\0"));
                // SAFETY: a function ignores the registers of arguments that it does not take.
                unsafe { mem::transmute::<*mut c_void, Option<Real>>(function) }
            }
        }
    };
}

type LookUps = &'static [fn() -> Option<Real>];
const LOOK_UPS: [LookUps; 6] = [WAKES, WAITS, REAPS, MEETS, SLEEPS, LOCKS];

macro_rules! wrap {
    ($group:ident: $($name:ident)* => |$thread:ident, $kind:ident, $call:ident| $body:expr) => {
        const $group: LookUps = &[$($name::real),*];
        $(
        real!($name);

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(a: Word, b: Word, c: Word, d: Word, e: Word) -> c_int {
            // An older libc lacks it, and only a program that probes for it gets here.
            let Some(real) = $name::real() else { return libc::ENOSYS };
            // SAFETY: the program's own arguments.
            let $call = || unsafe { real(a, b, c, d, e) };
            let Some($thread) = causal::current() else { return $call() };
            let $kind = real as usize as u64;
            $body
        }
    )*};
}

fn judged(result: c_int, is_woken: impl Fn(c_int) -> bool) -> (c_int, Outcome) {
    (result, Outcome::of(is_woken(result)))
}

wrap!(
    WAKES: pthread_mutex_unlock pthread_rwlock_unlock pthread_cond_signal pthread_cond_broadcast sem_post
    mtx_unlock cnd_signal cnd_broadcast
    => |thread, kind, call| if thread.may_hurry() { call() } else { thread.hand_over(kind, || (call(), Outcome::Unaided)) }
);
wrap!(
    WAITS: pthread_mutex_timedlock pthread_mutex_clocklock pthread_rwlock_timedrdlock pthread_rwlock_timedwrlock
    pthread_rwlock_clockrdlock pthread_rwlock_clockwrlock pthread_cond_wait pthread_cond_timedwait
    pthread_cond_clockwait pthread_join pthread_timedjoin_np pthread_clockjoin_np sem_wait sem_timedwait
    sem_clockwait mtx_lock mtx_timedlock cnd_wait cnd_timedwait thrd_join waitid
    => |thread, kind, call| thread.hand_over(kind, || judged(call(), |result| result == 0))
);
wrap!(REAPS: wait waitpid wait3 wait4 => |thread, kind, call| thread.hand_over(kind, || judged(call(), |pid| pid > 0)));
// A shell waits for its children in `sigsuspend`.
wrap!(MEETS: pthread_barrier_wait system pclose sigsuspend => |thread, kind, call| thread.hand_over(kind, || (call(), Outcome::Woken)));
wrap!(SLEEPS: nanosleep clock_nanosleep usleep sleep thrd_sleep => |thread, kind, call| thread.sleep(kind, call));

macro_rules! locks {
    ($($name:ident or $try:ident)*) => {
        const LOCKS: LookUps = &[$($name::real, $try::real),*];
        $(
        real!($name);
        real!($try);

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(lock: Word) -> c_int {
            let Some((real, attempt)) = $name::real().zip($try::real()) else { return libc::ENOSYS };
            // SAFETY: the program's own argument.
            let call = |function: Real| unsafe { function(lock, 0, 0, 0, 0) };
            let Some(thread) = causal::current() else { return call(real) };
            match thread.may_hurry().then(|| call(attempt)) {
                None | Some(libc::EBUSY) => thread.hand_over(real as usize as u64, || (call(real), Outcome::Woken)),
                Some(result) => result,
            }
        }
    )*};
}

locks!(
    pthread_mutex_lock or pthread_mutex_trylock
    pthread_rwlock_rdlock or pthread_rwlock_tryrdlock
    pthread_rwlock_wrlock or pthread_rwlock_trywrlock
);

#[unsafe(no_mangle)]
unsafe extern "C" fn _exit(status: c_int) -> ! {
    causal::end_process();
    // SAFETY: the program's own argument.
    unsafe { next::_exit(status) }
}

type Syscall = unsafe extern "C" fn(c_long, ...) -> c_long;

/// The next `syscall`, once that is known.
static SYSCALL: AtomicPtr<c_void> = AtomicPtr::new(early_syscall as *mut c_void);

/// For the constructors that run before ours.
unsafe extern "C" fn early_syscall(
    number: c_long,
    a: Word,
    b: Word,
    c: Word,
    d: Word,
    e: Word,
    f: Word,
) -> c_long {
    // SAFETY: the program's own arguments.
    unsafe { sys::call(number, [a, b, c, d, e, f]) }.map_or_else(
        |cause| {
            errno::set(cause);
            -1
        },
        |result| result as c_long,
    )
}

/// Looks up what a signal handler or an allocator may call, where `dlsym` is not safe.
pub fn prepare() {
    LOOK_UPS.iter().flat_map(|group| group.iter()).for_each(|look_up| _ = look_up());
    SYSCALL.store(next::resolve(&AtomicPtr::default(), "syscall\0"), Relaxed);
}

/// Rust's locks come through here. Any other call jumps on, since `vfork` and `clone` cannot return
/// through a frame of ours.
#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn syscall() {
    #[cfg(target_arch = "x86_64")]
    naked_asm!(
        ".cfi_startproc", "endbr64", "cmp rdi, {number}", "je {futex}", "jmp qword ptr [rip + {real}]", ".cfi_endproc",
        number = const libc::SYS_futex, futex = sym futex, real = sym SYSCALL,
    );
    #[cfg(target_arch = "aarch64")]
    naked_asm!(
        ".cfi_startproc", "cmp x0, {number}", "b.ne 2f", "b {futex}",
        "2:", "adrp x16, {real}", "ldr x16, [x16, :lo12:{real}]", "br x16", ".cfi_endproc",
        number = const libc::SYS_futex, futex = sym futex, real = sym SYSCALL,
    );
}

unsafe extern "C" fn futex(
    number: c_long,
    a: Word,
    operation: Word,
    c: Word,
    d: Word,
    e: Word,
    f: Word,
) -> c_long {
    const BLOCKING: [c_int; 4] = [
        libc::FUTEX_WAIT,
        libc::FUTEX_WAIT_BITSET,
        libc::FUTEX_LOCK_PI,
        libc::FUTEX_WAIT_REQUEUE_PI,
    ];
    // SAFETY: libc's `syscall`, with the program's own arguments.
    let call = || unsafe {
        mem::transmute::<*mut c_void, Syscall>(SYSCALL.load(Relaxed))(
            number, a, operation, c, d, e, f,
        )
    };
    let Some(thread) = causal::current() else { return call() };
    let command = operation as c_int & libc::FUTEX_CMD_MASK;
    thread.hand_over(command as u64, || {
        let result = call();
        (result, Outcome::of(result == 0 && BLOCKING.contains(&command)))
    })
}
