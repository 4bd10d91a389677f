//! One process's threads that started behind the preload library's back: through another copy of
//! libc, inside libc, or by a raw `fork`. Each is sent one signal, on which it starts its own clock.
//!
//! That signal's frame lies on the stack in use, so a thread that no libc made, whose stack may be tiny,
//! gets none.

use hashbrown::{HashMap, HashSet};
use sigring_probe::{perf::Alarm, seccomp, signal::SIGNAL};
use sigring_sampler::{
    collector::TrackedProcess,
    procfs::{self, Stat, Status},
};

/// The alarm counts the thread's own user time, so it interrupts no sleep.
const ALARM_NANOS: u64 = 100_000;

struct UntrackedThread {
    /// Its id in its own namespace, under which it will report.
    local_tid: u32,
    alarm: Option<Alarm>,
    /// Its name and CPU time, while it has no clock.
    unsampled: Option<(String, u64)>,
}

#[derive(Default)]
pub struct UntrackedThreads {
    living: HashMap<u32, UntrackedThread>,
    /// The CPU time of those that ended without a clock, by name.
    missed: HashMap<String, u64>,
}

impl UntrackedThreads {
    /// `threads` are all that the process has, and `memory` is the inode of the shared memory.
    pub fn look(
        &mut self,
        pid: u32,
        threads: &[u32],
        member: Option<&TrackedProcess>,
        memory: u64,
    ) {
        let has_clock = |tid: &u32| member.is_some_and(|member| member.threads.contains(tid));
        let shares_ids = member.is_none_or(|member| member.process.local_pid == pid);
        let unknown: HashSet<u32> =
            threads.iter().copied().filter(|tid| !shares_ids || !has_clock(tid)).collect();
        for (tid, thread) in self.living.extract_if(|tid, _| !unknown.contains(tid)) {
            if let Some((name, nanos)) = thread.unsampled.filter(|_| !threads.contains(&tid)) {
                let name = if self.missed.len() < 16 { name } else { "with another name".into() };
                *self.missed.entry(name).or_default() += nanos;
            }
        }
        // Ours are harmless, and so are those of a main thread that is being sampled.
        let harmless_filters = || {
            let is_sampled = member.is_some_and(|it| has_clock(&it.process.local_pid));
            let main = Status::read(pid, pid).filter(|_| is_sampled);
            main.map_or_else(seccomp::filter_count, |it| seccomp_filters(&it))
        };
        let mut is_attached = None;
        for tid in unknown {
            if let Some(thread) = self.living.get_mut(&tid).filter(|it| has_clock(&it.local_tid)) {
                (thread.alarm, thread.unsampled) = (None, None);
                continue;
            }
            // One that has hardly run may be about to start its clock.
            let stat = Stat::read(&format!("/proc/{pid}/task/{tid}"));
            let Some(stat) = stat.filter(|it| !it.own_time.total().is_zero()) else { continue };
            let thread = self.living.entry(tid).or_insert_with(|| {
                let status = Status::read(pid, tid);
                let local_tid = status.as_ref().and_then(Status::local_id).unwrap_or(tid);
                // Any other program would get a signal that it does not expect.
                let expects_signal = !has_clock(&local_tid)
                    && status.is_some_and(|it| {
                        it.has_signal("SigCgt:", SIGNAL)
                            && !it.has_signal("SigBlk:", SIGNAL)
                            && seccomp_filters(&it) <= harmless_filters()
                    })
                    && (tid == pid || is_libcs(tid))
                    && *is_attached
                        .get_or_insert_with(|| procfs::has_mapped(pid, memory) == Some(true));
                let alarm =
                    expects_signal.then(|| Alarm::set(tid, SIGNAL, ALARM_NANOS).ok()).flatten();
                UntrackedThread { local_tid, alarm, unsampled: None }
            });
            let nanos = stat.own_time.total().as_nanos() as u64;
            thread.unsampled = Some((stat.name, nanos))
                .filter(|_| thread.alarm.is_none() && !has_clock(&thread.local_tid));
        }
    }

    /// The names and CPU times of those that could get no clock.
    pub fn unsampled(&self) -> impl Iterator<Item = (&str, u64)> {
        let living = self.living.values().filter_map(|thread| thread.unsampled.as_ref());
        let living = living.map(|(name, nanos)| (name, nanos));
        living.chain(&self.missed).map(|(name, nanos)| (name.as_str(), *nanos))
    }
}

fn seccomp_filters(status: &Status) -> u32 {
    let number = |name| status.field(name)?.parse::<u32>().ok();
    number("Seccomp_filters:").or_else(|| Some(number("Seccomp:")?.min(1))).unwrap_or(0)
}

/// glibc gives each of its threads a list of robust futexes.
fn is_libcs(tid: u32) -> bool {
    let (mut list, mut len) = (0usize, 0usize);
    // SAFETY: the call only fills the two.
    unsafe { libc::syscall(libc::SYS_get_robust_list, tid, &raw mut list, &raw mut len) };
    list != 0
}
