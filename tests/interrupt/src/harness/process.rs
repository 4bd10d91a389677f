//! Each trial is a forked process, so it can hang, crash or never resume without harm.

use std::{io, panic, ptr, sync::atomic::AtomicU32};

/// How a trial ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Passed,
    Hang,
    SystemCall,
    Allocation,
    /// A check failed, or the process crashed.
    Wrong,
}

pub const VERDICTS: [Verdict; 5] =
    [Verdict::Passed, Verdict::Hang, Verdict::SystemCall, Verdict::Allocation, Verdict::Wrong];

pub fn exit(verdict: Verdict) -> ! {
    // SAFETY: it has no precondition.
    unsafe { libc::_exit(verdict as i32) }
}

/// Makes a panic end its process there and then, since it may be inside a signal handler.
pub fn exit_on_panic() {
    panic::set_hook(Box::new(|panic| {
        eprintln!("{panic}");
        exit(Verdict::Wrong);
    }));
}

/// Returns `true` in the child.
pub fn fork() -> bool {
    // SAFETY: this program has one thread.
    let child = unsafe { libc::fork() };
    assert!(child >= 0, "fork: {}", io::Error::last_os_error());
    child == 0
}

/// Counts a spin as a hang where nothing is stepped. A busy machine does not advance this clock.
pub fn limit_cpu_time(microseconds: i64) {
    let time = |us| libc::timeval { tv_sec: us / 1_000_000, tv_usec: us % 1_000_000 };
    let timer = libc::itimerval { it_interval: time(0), it_value: time(microseconds) };
    // SAFETY: the timer is valid, and the old one is not asked for.
    assert_eq!(unsafe { libc::setitimer(libc::ITIMER_PROF, &timer, ptr::null_mut()) }, 0);
}

/// The verdict of the next child to end, or `None` if there is no child.
pub fn wait() -> Option<Verdict> {
    let mut status = 0;
    // SAFETY: `status` is writable.
    (unsafe { libc::wait(&mut status) } > 0).then(|| {
        if libc::WIFEXITED(status) {
            VERDICTS.get(libc::WEXITSTATUS(status) as usize).copied().unwrap_or(Verdict::Wrong)
        } else if libc::WTERMSIG(status) == libc::SIGPROF {
            Verdict::Hang
        } else {
            Verdict::Wrong
        }
    })
}

/// Counters that start at zero and that children share.
pub fn shared_counters(len: usize) -> &'static [AtomicU32] {
    let (access, kind) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED | libc::MAP_ANON);
    // SAFETY: a new mapping of that size, all zero and never unmapped.
    unsafe {
        let memory = libc::mmap(ptr::null_mut(), len * size_of::<AtomicU32>(), access, kind, -1, 0);
        assert_ne!(memory, libc::MAP_FAILED);
        std::slice::from_raw_parts(memory.cast(), len)
    }
}
