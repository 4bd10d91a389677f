//! Blocked time that has no stack, and why.

use std::{collections::BTreeMap, io};

/// The share of the blocked time that needs no warning.
const TOLERANCE: f64 = 0.03;
const MAX_NAMES: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    /// The thread's `syscall` file failed with this error.
    Hidden(i32),
    /// Its memory did.
    Unreadable(i32),
    /// No look found the thread blocked.
    Unseen,
}

#[derive(Default)]
pub struct Shortfall {
    blocked: u64,
    /// With the names of the processes.
    by_cause: BTreeMap<Cause, (u64, Vec<String>)>,
}

impl Shortfall {
    pub fn add(&mut self, nanos: u64, cause: Option<Cause>, process: &str) {
        self.blocked += nanos;
        let Some(cause) = cause else { return };
        let (total, names) = self.by_cause.entry(cause).or_default();
        *total += nanos;
        if names.len() < MAX_NAMES && !names.iter().any(|it| it == process) {
            names.push(process.into());
        }
    }

    pub fn remarks(&self) -> impl Iterator<Item = String> {
        let least = (TOLERANCE * self.blocked as f64).max(1e7);
        let causes = self.by_cause.iter().filter(move |(_, (nanos, _))| *nanos as f64 > least);
        causes.map(|(cause, (nanos, names))| {
            let error = |number: &i32| io::Error::from_raw_os_error(*number);
            let why = match cause {
                Cause::Hidden(libc::EACCES | libc::EPERM) => {
                    "the kernel shows where a thread waits only to a process that may debug it. That \
                     rules out one that has changed its user or made itself undumpable, and under \
                     kernel.yama.ptrace_scope a daemon that has left its parent. Record as root, or \
                     keep it in the foreground under one user".into()
                }
                Cause::Hidden(libc::ENOENT | libc::ENOSYS) => {
                    "this kernel or sandbox has no /proc/PID/syscall or /proc/PID/schedstat".into()
                }
                Cause::Hidden(number) => format!("/proc/PID/syscall could not be read: {}", error(number)),
                Cause::Unreadable(number) => format!(
                    "process_vm_readv failed: {}. Allow that call in the sandbox",
                    error(number)
                ),
                Cause::Unseen => "those waits, or their threads, ended before they could be seen".into(),
            };
            let (seconds, names) = (*nanos as f64 / 1e9, names.join(", "));
            format!("{seconds:.3} s of blocked time in {names} has no stack, because {why}")
        })
    }
}
