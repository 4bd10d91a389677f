//! The calls by which threads wake each other, wait for each other, or sleep.

use core::ffi::{c_int, c_long};

use super::real::{Real, real, wrap};
use crate::{
    causal::{self, Outcome, Thread},
    next::{self, Word},
};

// A call that only wakes takes long if the woken thread gets this one's core, which is a wait for it.
wrap!(
    wakes -> i32: pthread_mutex_unlock pthread_rwlock_unlock pthread_cond_signal pthread_cond_broadcast sem_post
    mtx_unlock cnd_signal cnd_broadcast
    => |thread, kind, call, _| if thread.delays.may_skip_timing() { call() } else { thread.hand_over(kind, call, |_| Outcome::Woken) }
);
wrap!(
    waits -> i32: pthread_mutex_timedlock pthread_mutex_clocklock pthread_rwlock_timedrdlock pthread_rwlock_timedwrlock
    pthread_rwlock_clockrdlock pthread_rwlock_clockwrlock pthread_cond_wait
    pthread_join pthread_timedjoin_np pthread_clockjoin_np sem_wait sem_timedwait
    sem_clockwait mtx_lock mtx_timedlock cnd_wait thrd_join waitid
    => |thread, kind, call, _| thread.hand_over(kind, call, |result| Outcome::of(*result == 0))
);
wrap!(
    timed_conditions -> i32: pthread_cond_timedwait pthread_cond_clockwait cnd_timedwait
    => |thread, kind, call, [_, mutex, ..]| {
        thread.delays.before_wait(causal::site(kind));
        let result = call();
        // SAFETY: the program's own mutex, which this thread holds again after a time-out.
        unsafe { after_timed_wait(thread, mutex, result) }
    }
);

/// A thread whose wait timed out has to pay. It lets the mutex go meanwhile, or the other waiters would
/// each pay only after it had. To the program, the mutex was just slow to come back.
unsafe fn after_timed_wait(thread: &Thread, mutex: Word, result: c_int) -> c_int {
    const THRD_TIMEDOUT: c_int = 4;
    let calls = pthread_mutex_unlock::real().zip(pthread_mutex_lock::real());
    let has_timed_out = matches!(result, libc::ETIMEDOUT | THRD_TIMEDOUT);
    // SAFETY: the caller's promise. A C11 mutex is a pthread mutex.
    let call = |function: Real<c_int>| unsafe { function(mutex, 0, 0, 0, 0, 0) };
    let released =
        calls.filter(|(unlock, _)| has_timed_out && thread.delays.may_owe() && call(*unlock) == 0);
    thread.delays.after_wait(|| Outcome::of(result == 0));
    match released
        .map(|(_, lock)| thread.hand_over(lock as usize as u64, || call(lock), |_| Outcome::Woken))
    {
        None | Some(0) => result,
        // The owner of a robust mutex has died.
        Some(failure) => failure,
    }
}

wrap!(reaps -> i32: wait waitpid wait3 wait4 => |thread, kind, call, _| thread.hand_over(kind, call, |pid| Outcome::of(*pid > 0)));
wrap!(meets -> i32: pthread_barrier_wait system pclose => |thread, kind, call, _| thread.hand_over(kind, call, |_| Outcome::Woken));
wrap!(sleeps -> i32: nanosleep clock_nanosleep usleep sleep thrd_sleep => |thread, kind, call, _| thread.sleep(kind, call));
wrap!(yields -> i32: sched_yield => |thread, _, call, _| thread.delays.spin(call));

macro_rules! locks {
    ($($name:ident or $try:ident)*) => {
        real!(locks -> i32: $($name $try)*);
        $(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(lock: Word) -> c_int {
            let Some((real, attempt)) = $name::real().zip($try::real()) else { return libc::ENOSYS };
            // SAFETY: the program's own argument.
            let call = |function: Real<c_int>| unsafe { function(lock, 0, 0, 0, 0, 0) };
            let Some(thread) = causal::current() else { return call(real) };
            match thread.delays.may_skip_timing().then(|| call(attempt)) {
                None | Some(libc::EBUSY) => thread.hand_over(real as usize as u64, || call(real), |_| Outcome::Woken),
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
    let groups = [wakes, waits, timed_conditions, reaps, meets, sleeps, yields, locks];
    groups.into_iter().for_each(|look_up| look_up());
}

/// Rust's locks make this call through `syscall`.
pub fn futex(operation: Word, call: impl FnOnce() -> c_long) -> c_long {
    let Some(thread) = causal::current() else { return call() };
    let command = operation as c_int & libc::FUTEX_CMD_MASK;
    thread.hand_over(command as u64, call, |result| Outcome::of(*result >= 0))
}
