//! Why a process has few or no samples, found out while it still runs.

use std::{fs, mem};

use sigring_probe::{
    config::VARIABLE,
    signal::{SIGNAL, SPARE_SIGNAL},
};
use sigring_sampler::{
    procfs::{self, Status},
    remedy,
};

use crate::launch::program::Program;

/// A process is examined when it lacks samples for so many nanoseconds, and again each time that doubles.
const FIRST_EXAMINATION: u64 = 10_000_000;
/// Going to sleep and waking take no more CPU time than this.
const MAX_NANOS_PER_SLEEP: u64 = 100_000;
const MAX_THREADS: usize = 256;

pub const UNTRACKED_THREAD: &str = "it was not started by libc's pthread_create. Such a thread is sampled \
    only if it has libc's thread data, and perf events are allowed";

const SLEEPS: &str = "its threads sleep very often, and no clock sees the kernel put one to sleep or wake it. \
    `record --wall` charges that time to the calls that wait";

#[derive(Default)]
pub struct Diagnosis {
    examined_at: u64,
    /// The threads that held a signal of ours back at the last examination.
    suspects: Vec<u32>,
    /// Whether it runs a program that has not loaded the sampler.
    pub lacks_sampler: bool,
    /// With what to do about it.
    pub cause: Option<String>,
}

impl Diagnosis {
    /// `missing` is the CPU time that has no samples, and `memory` the inode of the shared memory.
    pub fn update(&mut self, (pid, threads): (u32, &[u32]), missing: u64, memory: u64) {
        let is_unconfirmed =
            !self.suspects.is_empty() && self.cause.as_ref().is_none_or(|it| it == SLEEPS);
        if missing < FIRST_EXAMINATION.max(2 * self.examined_at) && !is_unconfirmed {
            return;
        }
        self.examined_at = missing;
        let has_sampler = procfs::has_mapped(pid, memory);
        self.lacks_sampler |= has_sampler == Some(false);
        let cause = match has_sampler {
            Some(true) => in_threads(pid, threads, missing, &mut self.suspects),
            Some(false) => without_sampler(pid),
            None => hidden(pid),
        };
        // Sleeps have to account for all of the time so far. The other causes may have passed.
        self.cause = cause.or(self.cause.take().filter(|it| it != SLEEPS));
    }
}

fn without_sampler(pid: u32) -> Option<String> {
    if let Some(reason) = Program::of_process(pid).obstacle() {
        return Some(format!(
            "{reason}, so the sampler cannot be preloaded into it. {}",
            remedy(reason)
        ));
    }
    let environment = fs::read(format!("/proc/{pid}/environ")).ok()?;
    let has = |name: &str| {
        environment
            .split(|byte| *byte == 0)
            .any(|it| it.strip_prefix(name.as_bytes()).is_some_and(|it| it.starts_with(b"=")))
    };
    (!has("LD_PRELOAD") || !has(VARIABLE)).then(|| {
        format!("it was started without LD_PRELOAD or {VARIABLE}. Have its parent pass both on, or record it by itself")
    })
}

/// The kernel hides the mappings of a process that has other rights than ours.
fn hidden(pid: u32) -> Option<String> {
    let status = Status::read(pid, pid).filter(|it| it.field("VmSize:").is_some())?;
    // SAFETY: the call takes no arguments.
    let is_ours = status.field("Uid:")?.parse() == Ok(unsafe { libc::geteuid() });
    (!is_ours && !status.has_signal("SigCgt:", SIGNAL)).then(|| {
        "it runs as another user, as a setuid program does, and has not loaded the sampler. Record it as that user".into()
    })
}

fn in_threads(pid: u32, threads: &[u32], missing: u64, suspects: &mut Vec<u32>) -> Option<String> {
    let (mut sleeps, earlier) = (0, mem::take(suspects));
    for tid in threads.iter().take(MAX_THREADS) {
        let Some(status) = Status::read(pid, *tid) else { continue };
        for (signal, name) in [(SIGNAL, "SIGURG"), (SPARE_SIGNAL, "SIGWINCH")] {
            if !status.has_signal("SigBlk:", signal) || !status.has_signal("SigPnd:", signal) {
                continue;
            }
            // libc and our own handler block it too, for a moment in which the thread may be preempted.
            suspects.push(*tid);
            if earlier.contains(tid) {
                return Some(format!(
                    "a thread keeps {name} blocked by a raw system call, and the sampler needs that signal. \
                     Block signals with pthread_sigmask, or use `perf record`"
                ));
            }
        }
        sleeps +=
            status.field("voluntary_ctxt_switches:").and_then(|it| it.parse().ok()).unwrap_or(0u64);
    }
    (missing <= sleeps.saturating_mul(MAX_NANOS_PER_SLEEP)).then(|| SLEEPS.into())
}

#[cfg(test)]
mod tests {
    use std::{process, ptr, thread};

    use sigring_probe::sys;

    use super::*;

    /// Blocks the signal and raises it, or unblocks it, upon which it is ignored.
    fn hold_back(holds: bool) {
        // SAFETY: the set is plain data, and the calls change only this thread's signals.
        unsafe {
            let mut set = mem::zeroed();
            libc::sigaddset(&raw mut set, SIGNAL);
            let how = if holds { libc::SIG_BLOCK } else { libc::SIG_UNBLOCK };
            libc::pthread_sigmask(how, &raw const set, ptr::null_mut());
            libc::raise(SIGNAL);
        }
    }

    #[test]
    fn a_blocked_signal_is_blamed_only_in_two_rounds_in_a_row() {
        let rounds = thread::spawn(|| {
            let mut suspects = Vec::new();
            [true, false, true, true].map(|holds| {
                hold_back(holds);
                in_threads(process::id(), &[sys::thread_id()], u64::MAX, &mut suspects)
            })
        });
        let [None, None, None, Some(cause)] = rounds.join().unwrap() else {
            panic!("in another round")
        };
        assert!(cause.contains("keeps SIGURG blocked"), "{cause}");
    }
}
