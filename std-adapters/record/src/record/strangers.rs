//! One process's threads that started behind the preload library's back: through another copy of
//! libc, inside libc, or by a raw `clone`. Each is sent one beat, on which it starts its own clock.

use hashbrown::{HashMap, HashSet};
use sigring_probe::{SIGNAL, perf::Alarm};
use sigring_sampler::{
    collector::Member,
    procfs::{self, Stat, Status},
};

/// The alarm counts the thread's own user time, so it interrupts no sleep.
const ALARM_NANOS: u64 = 100_000;

struct Stranger {
    /// Its id in its own namespace, under which it will report.
    local_tid: u32,
    alarm: Option<Alarm>,
    /// Its name and CPU time, while it has no clock.
    unsampled: Option<(String, u64)>,
}

#[derive(Default)]
pub struct Strangers {
    living: HashMap<u32, Stranger>,
    /// The CPU time of those that ended without a clock, by name.
    missed: HashMap<String, u64>,
}

impl Strangers {
    /// `threads` are all that the process has, and `memory` is the inode of the shared memory.
    pub fn look(&mut self, pid: u32, threads: &[u32], member: Option<&Member>, memory: u64) {
        let has_clock = |tid: &u32| member.is_some_and(|member| member.threads.contains(tid));
        let shares_ids = member.is_none_or(|member| member.process.local_pid == pid);
        let unknown: HashSet<u32> =
            threads.iter().copied().filter(|tid| !shares_ids || !has_clock(tid)).collect();
        for (tid, stranger) in self.living.extract_if(|tid, _| !unknown.contains(tid)) {
            if let Some((name, nanos)) = stranger.unsampled.filter(|_| !threads.contains(&tid)) {
                let name = if self.missed.len() < 16 { name } else { "with another name".into() };
                *self.missed.entry(name).or_default() += nanos;
            }
        }
        let mut is_attached = None;
        for tid in unknown {
            if let Some(stranger) = self.living.get_mut(&tid).filter(|it| has_clock(&it.local_tid))
            {
                (stranger.alarm, stranger.unsampled) = (None, None);
                continue;
            }
            // One that has hardly run may be about to start its clock.
            let stat = Stat::read(&format!("/proc/{pid}/task/{tid}"));
            let Some(stat) = stat.filter(|it| !it.own_time.total().is_zero()) else { continue };
            let stranger = self.living.entry(tid).or_insert_with(|| {
                let status = Status::read(pid, tid);
                let local_tid =
                    status.as_ref().and_then(|it| it.field("NSpid:")?.parse().ok()).unwrap_or(tid);
                // Any other program would get a signal that it does not expect.
                let is_welcome = !has_clock(&local_tid)
                    && status.is_some_and(|it| {
                        it.has_signal("SigCgt:", SIGNAL) && !it.has_signal("SigBlk:", SIGNAL)
                    })
                    && *is_attached
                        .get_or_insert_with(|| procfs::has_mapped(pid, memory) == Some(true));
                let alarm = is_welcome.then(|| Alarm::set(tid, SIGNAL, ALARM_NANOS).ok()).flatten();
                Stranger { local_tid, alarm, unsampled: None }
            });
            let nanos = stat.own_time.total().as_nanos() as u64;
            stranger.unsampled = Some((stat.name, nanos))
                .filter(|_| stranger.alarm.is_none() && !has_clock(&stranger.local_tid));
        }
    }

    /// The names and CPU times of those that could get no clock.
    pub fn unsampled(&self) -> impl Iterator<Item = (&str, u64)> {
        let living = self.living.values().filter_map(|stranger| stranger.unsampled.as_ref());
        let living = living.map(|(name, nanos)| (name, nanos));
        living.chain(&self.missed).map(|(name, nanos)| (name.as_str(), *nanos))
    }
}
