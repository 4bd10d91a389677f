//! The calls by which threads wake each other, wait for each other, or sleep.

use core::{
    ffi::{c_int, c_long, c_void},
    mem, ptr,
    sync::atomic::AtomicPtr,
};

use crate::{
    causal::{
        self,
        thread::{DelayedThread, Outcome},
    },
    next::{self, Word},
};

/// All of these calls take their arguments in registers.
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
const LOOK_UPS: [LookUps; 7] = [WAKES, WAITS, TIMED_CONDITIONS, REAPS, MEETS, SLEEPS, LOCKS];

macro_rules! wrap {
    ($group:ident: $($name:ident)* => |$thread:ident, $kind:ident, $call:ident| $body:expr) => {
        wrap!($group: $($name)* => |$thread, $kind, $call, _second| $body);
    };
    ($group:ident: $($name:ident)* => |$thread:ident, $kind:ident, $call:ident, $second:ident| $body:expr) => {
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
            let ($kind, $second) = (real as usize as u64, b);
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
    pthread_rwlock_clockrdlock pthread_rwlock_clockwrlock pthread_cond_wait
    pthread_join pthread_timedjoin_np pthread_clockjoin_np sem_wait sem_timedwait
    sem_clockwait mtx_lock mtx_timedlock cnd_wait thrd_join waitid
    => |thread, kind, call| thread.hand_over(kind, || judged(call(), |result| result == 0))
);
wrap!(
    TIMED_CONDITIONS: pthread_cond_timedwait pthread_cond_clockwait cnd_timedwait
    => |thread, kind, call, mutex| {
        thread.before_wait(kind);
        let result = call();
        // SAFETY: the program's own mutex, which this thread holds again after a time-out.
        unsafe { after_timed_wait(thread, mutex, result) }
    }
);

/// A thread whose wait timed out has to pay. It lets the mutex go meanwhile, or the other waiters would
/// each pay only after it had. To the program, the mutex was just slow to come back.
unsafe fn after_timed_wait(thread: &DelayedThread, mutex: Word, result: c_int) -> c_int {
    const THRD_TIMEDOUT: c_int = 4;
    let calls = pthread_mutex_unlock::real().zip(pthread_mutex_lock::real());
    let has_timed_out = matches!(result, libc::ETIMEDOUT | THRD_TIMEDOUT);
    // SAFETY: the caller's promise. A C11 mutex is a pthread mutex.
    let call = |function: Real| unsafe { function(mutex, 0, 0, 0, 0) };
    let released =
        calls.filter(|(unlock, _)| has_timed_out && thread.may_owe() && call(*unlock) == 0);
    thread.after_wait(Outcome::of(result == 0), 0);
    match released
        .map(|(_, lock)| thread.hand_over(lock as usize as u64, || (call(lock), Outcome::Woken)))
    {
        None | Some(0) => result,
        // The owner of a robust mutex has died.
        Some(failure) => failure,
    }
}

wrap!(REAPS: wait waitpid wait3 wait4 => |thread, kind, call| thread.hand_over(kind, || judged(call(), |pid| pid > 0)));
wrap!(MEETS: pthread_barrier_wait system pclose => |thread, kind, call| thread.hand_over(kind, || (call(), Outcome::Woken)));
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

/// Looks up what a signal handler or an allocator may call, where `dlsym` is not safe.
pub fn prepare() {
    LOOK_UPS.iter().flat_map(|group| group.iter()).for_each(|look_up| _ = look_up());
}

/// Rust's locks make this call through `syscall`.
pub fn futex(operation: Word, call: impl FnOnce() -> c_long) -> c_long {
    const BLOCKING: [c_int; 4] = [
        libc::FUTEX_WAIT,
        libc::FUTEX_WAIT_BITSET,
        libc::FUTEX_LOCK_PI,
        libc::FUTEX_WAIT_REQUEUE_PI,
    ];
    let Some(thread) = causal::current() else { return call() };
    let command = operation as c_int & libc::FUTEX_CMD_MASK;
    thread.hand_over(command as u64, || {
        let result = call();
        (result, Outcome::of(result == 0 && BLOCKING.contains(&command)))
    })
}
