//! Keeping track of the program's processes through `/proc`: which have ended, how much CPU time they
//! have used, and which run without a clock.

use std::time::{Duration, Instant};

use hashbrown::{HashMap, HashSet};
use sigring_probe::{clock::kernel, shm::Control, sys};
use sigring_profile::Unsampled;
use sigring_sampler::{
    collector::TrackedProcess,
    procfs::{self, Stat},
    usage::CpuTime,
};

use super::{
    diagnosis::{self, Diagnosis},
    untracked_threads::UntrackedThreads,
};

/// Rounds come this often while processes are busy, and come, go or lack samples.
const SHORTEST_PAUSE: Duration = Duration::from_millis(30);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);
/// A pause is one part in this many of the time since such news.
const BACKOFF: u32 = 10;
/// The CPU time in a round that makes it a busy one.
const LEAST_WORK: u64 = 500_000;
/// A process's threads are listed again once it has used this much CPU time for each.
const WORK_PER_LISTED_THREAD: u64 = 10_000;
/// Less time than this goes missing in any process, as it starts and ends.
const WORTH_NAMING: u64 = 40_000_000;
/// To lack samples for one part in this many of its time is news.
const NOTABLE_LOSS: u64 = 20;
const MAX_NAMES: usize = 256;
/// Children that have no clock are looked for only under so many threads of a process.
const MAX_PARENT_THREADS: usize = 16;

type Members = HashMap<u32, TrackedProcess>;

#[derive(Default)]
struct Entry {
    stat: Option<Stat>,
    /// Its exact CPU time at the last round, and whether that had grown.
    cpu: (u64, bool),
    /// Its CPU time when its threads were last listed, and how many there were.
    listed: (u64, u64),
    alive_at: u64,
    /// Its CPU time when the window opened.
    cpu_before: u64,
    /// The time that its samples stand for.
    sampled: u64,
    untracked: UntrackedThreads,
    diagnosis: Diagnosis,
}

impl Entry {
    fn used(&self) -> CpuTime {
        self.stat.as_ref().map_or(CpuTime::default(), |stat| stat.own_time + stat.childrens_time)
    }
}

pub struct ProcessTracker {
    /// The program, until it is waited for.
    program: Option<u32>,
    /// The program, until the round after it was waited for. Children that it had waited for in turn
    /// are found gone only then.
    reaped: Option<u32>,
    /// The inode of the shared memory.
    memory: u64,
    period: u64,
    entries: HashMap<u32, Entry>,
    /// Those that were found gone, and when they were last there. Their last samples may be unread.
    ended: Vec<(u32, Entry)>,
    /// The time of the processes that have ended, and that no living one has waited for.
    ended_time: CpuTime,
    /// CPU time that has no samples. Each name and cause comes once.
    unsampled: Vec<Unsampled>,
    last_news: Instant,
}

impl ProcessTracker {
    pub fn new(program: u32, memory: u64, period: u64) -> Self {
        let (ended, ended_time, unsampled) = Default::default();
        let entries = [(program, Entry::default())].into();
        Self {
            program: Some(program),
            reaped: None,
            memory,
            period,
            entries,
            ended,
            ended_time,
            unsampled,
            last_news: Instant::now(),
        }
    }

    /// Looks at every process, and returns the pause until it should again.
    pub fn take(&mut self, members: &Members, control: &Control) -> Duration {
        let known = self.entries.len();
        members.keys().for_each(|pid| _ = self.entries.entry(*pid).or_default());
        let (mut children, mut gone) = (Vec::new(), HashSet::new());
        let (mut has_worked, mut has_news) = (false, self.entries.len() != known);
        for (&pid, entry) in &mut self.entries {
            let member = members.get(&pid);
            entry.sampled = member.map_or(entry.sampled, |member| member.sampled);
            let Some(cpu) = kernel::process_cpu_time(pid).filter(|_| pid != 0) else {
                gone.insert(pid);
                continue;
            };
            let (is_busy, was_busy) = (cpu != entry.cpu.0, entry.cpu.1);
            has_worked |= cpu.saturating_sub(entry.cpu.0) >= LEAST_WORK;
            // The ring has been read up to the last round.
            let settled = if entry.sampled == 0 { cpu } else { entry.cpu.0 };
            entry.cpu = (cpu, is_busy);
            // A process uses its last CPU time a moment before it shows as a zombie.
            if is_busy || was_busy {
                entry.stat = Stat::read(&format!("/proc/{pid}")).or(entry.stat.take());
            }
            if entry.stat.as_ref().is_some_and(|stat| stat.is_zombie) {
                gone.extend(Some(pid).filter(|pid| Some(*pid) != self.program));
                continue;
            }
            entry.alive_at = sys::now();
            if is_busy && cpu >= entry.listed.0 + entry.listed.1 * WORK_PER_LISTED_THREAD {
                let threads = procfs::threads(&format!("/proc/{pid}")).unwrap_or_default();
                has_news |= threads.len() as u64 != entry.listed.1;
                entry.listed = (cpu, threads.len() as u64);
                children.extend(
                    threads.iter().take(MAX_PARENT_THREADS).flat_map(|tid| children_of(pid, *tid)),
                );
                entry.untracked.look(pid, &threads, member, self.memory);
                let missing = settled.saturating_sub(entry.cpu_before + entry.sampled);
                if missing >= 2 * self.period && !control.is_waiting() {
                    has_news |= missing > settled / NOTABLE_LOSS;
                    entry.diagnosis.update((pid, &threads), missing, self.memory);
                }
            }
        }
        let has_new_children = children.iter().any(|pid| !self.entries.contains_key(pid));
        let reaped = self.reaped.take();
        let is_counting =
            |parent: &Entry| parent.stat.as_ref().is_none_or(|it| !it.ignores_children);
        let has_waited =
            |pid| self.entries.get(&pid).is_some_and(is_counting) || Some(pid) == reaped;
        for pid in &gone {
            let entry = &self.entries[pid];
            let is_orphan = entry.stat.as_ref().is_some_and(|it| !has_waited(it.parent));
            if is_orphan && Some(*pid) != self.program {
                self.ended_time = self.ended_time + entry.used();
            }
        }
        self.ended.extend(self.entries.extract_if(|pid, _| gone.contains(pid)));
        for pid in children {
            if !self.entries.contains_key(&pid) && !procfs::is_gone(pid) {
                let entry = self.entries.entry(pid).or_default();
                // It has not joined, and may be gone by the next round.
                entry.cpu.0 = kernel::process_cpu_time(pid).unwrap_or(0);
                entry.stat = Stat::read(&format!("/proc/{pid}"));
                if !control.is_waiting() {
                    entry.diagnosis.update((pid, &[]), entry.cpu.0, self.memory);
                }
            }
        }
        if has_news || has_new_children || !gone.is_empty() {
            self.last_news = Instant::now();
        }
        match has_new_children || has_worked {
            true => (self.last_news.elapsed() / BACKOFF).clamp(SHORTEST_PAUSE, LONGEST_PAUSE),
            false => LONGEST_PAUSE,
        }
    }

    /// The program has been waited for, and `used` is the kernel's account of it.
    pub fn program_ended(&mut self, used: CpuTime) {
        self.ended_time = self.ended_time + used;
        self.reaped = self.program.take();
        let ended = self.reaped.and_then(|pid| self.entries.remove_entry(&pid));
        self.ended.extend(ended.map(|(pid, entry)| (pid, Entry { alive_at: sys::now(), ..entry })));
    }

    /// The processes that have ended since the last call, and when each was last there.
    pub fn take_ended(&mut self) -> Vec<(u32, u64)> {
        let ended = std::mem::take(&mut self.ended);
        ended.iter().for_each(|(_, entry)| note_unsampled(entry, self.period, &mut self.unsampled));
        ended.into_iter().map(|(pid, entry)| (pid, entry.alive_at)).collect()
    }

    /// The CPU time of all the processes, up to the last round.
    pub fn used(&self) -> CpuTime {
        self.ended_time + self.entries.values().map(Entry::used).sum()
    }

    /// Time before now is not expected to have samples.
    pub fn open_window(&mut self) {
        self.unsampled.clear();
        self.entries.values_mut().for_each(|entry| entry.cpu_before = entry.cpu.0);
    }

    /// What had few or no samples.
    pub fn take_unsampled(&mut self) -> Vec<Unsampled> {
        self.entries
            .values()
            .for_each(|entry| note_unsampled(entry, self.period, &mut self.unsampled));
        std::mem::take(&mut self.unsampled)
    }
}

fn note_unsampled(entry: &Entry, period: u64, unsampled: &mut Vec<Unsampled>) {
    let used = entry.cpu.0.saturating_sub(entry.cpu_before);
    let missing = used.saturating_sub(entry.sampled);
    let is_diagnosed =
        entry.diagnosis.lacks_sampler && entry.diagnosis.cause.is_some() && missing > 0;
    let is_worth_naming = is_diagnosed || missing >= WORTH_NAMING.max(4 * period);
    let Some(stat) = entry.stat.as_ref().filter(|_| is_worth_naming) else { return };
    let thread = |(name, nanos): (&str, u64)| Unsampled {
        name: format!("thread {name} of {}", stat.name),
        time: Duration::from_nanos(nanos.min(missing)),
        is_mostly_sampled: false,
        cause: Some(diagnosis::UNTRACKED_THREAD.into()),
    };
    let mut found: Vec<_> = entry.untracked.unsampled().map(thread).collect();
    let cause = entry.diagnosis.cause.clone();
    if entry.sampled == 0 || found.is_empty() || entry.diagnosis.lacks_sampler {
        let (name, time) = (stat.name.clone(), Duration::from_nanos(missing));
        found = vec![Unsampled { name, time, is_mostly_sampled: missing <= used / 2, cause }];
    }
    for new in found {
        let known =
            unsampled.iter_mut().find(|it| (&it.name, &it.cause) == (&new.name, &new.cause));
        if let Some(known) = known {
            known.time += new.time;
            known.is_mostly_sampled &= new.is_mostly_sampled;
        } else if unsampled.len() < MAX_NAMES {
            unsampled.push(new);
        }
    }
}

fn children_of(pid: u32, tid: u32) -> Vec<u32> {
    let text = procfs::read(&format!("/proc/{pid}/task/{tid}/children")).unwrap_or_default();
    text.split_ascii_whitespace().filter_map(|child| child.parse().ok()).collect()
}
