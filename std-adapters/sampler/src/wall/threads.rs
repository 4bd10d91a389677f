//! The threads that are watched, by process.

use std::{fs, os::unix::fs::MetadataExt, sync::Arc};

use hashbrown::HashMap;
use sigring_probe::{
    schedstat::SchedStat,
    shm::{
        Channel,
        record::{Header, kind},
    },
    sys,
};

use super::{
    Span,
    ledger::{Reading, Switches},
    observer::{Observation, Observer},
    schedule::{Schedule, WaitStats},
    task::Task,
    thread::Thread,
    walker::{AddressSpace, Walker},
};
use crate::{
    collector::{
        event::{Process, Sample},
        max_held_files,
    },
    procfs::{self, Status},
};

/// A process, a thread's id in its own namespace, and a number that tells threads of one id apart.
type Key = (u32, u32, u64);

#[derive(Default)]
struct Watched {
    space: Arc<AddressSpace>,
    /// By their ids in its own namespace, each with the last part of its key.
    threads: HashMap<u32, (u64, Thread)>,
    /// Whether its ids differ from ours.
    has_namespace: bool,
    /// When those began that have told their own ids, but were not yet found under ours.
    unlisted: HashMap<u32, u64>,
    /// The last time at which a thread of it was there.
    alive_at: u64,
    /// When an exec ended all its threads but one, whose account may then have become another's.
    restarted_at: u64,
    /// Whether it has had others than its main thread since then.
    has_had_threads: bool,
}

/// A look that has begun. It borrows nothing, so that the threads need not stay locked while it runs.
pub struct Look {
    key: Key,
    observer: Observer,
    in_wait: Option<Reading>,
    space: Arc<AddressSpace>,
}

impl Look {
    pub fn run(&mut self, walker: &mut Walker, channel: &Channel<'_>) -> Observation {
        self.observer.look(self.in_wait, (walker, channel, &self.space))
    }
}

pub struct Threads {
    processes: HashMap<u32, Watched>,
    pub schedule: Schedule<Key>,
    /// The sampler's own threads.
    pub exempt: Vec<u32>,
    began: u64,
    added: u64,
    open_files: usize,
    max_open_files: usize,
    /// Those that were found gone, and when.
    gone: Vec<(Key, u64)>,
    /// Those that have said that they end, since the last drain.
    ending: Vec<Key>,
    /// See [`Thread::flush`].
    excess: u64,
    spans: Vec<Span>,
}

impl Threads {
    pub fn new(period: u64) -> Self {
        Self {
            processes: HashMap::new(),
            schedule: Schedule::new(period, fastrand::Rng::new()),
            exempt: Vec::new(),
            began: sys::now(),
            added: 0,
            open_files: 0,
            max_open_files: max_held_files(),
            gone: Vec::new(),
            ending: Vec::new(),
            excess: 0,
            spans: Vec::new(),
        }
    }

    pub fn take_notice(&mut self, process: &Process, header: &Header, words: &[u64]) {
        let (pid, tid) = (process.pid, header.tid);
        let time = header.time.clamp(self.began, sys::now());
        let watched = self.processes.entry(pid).or_default();
        watched.has_namespace = pid != process.local_pid;
        watched.alive_at = watched.alive_at.max(time);
        let known = watched
            .threads
            .get(&tid)
            .map(|(serial, it)| ((pid, tid, *serial), it.exit.has_ended()));
        let has_namespace = watched.has_namespace;
        match header.kind {
            kind::PROCESS_START => {
                self.start_program(pid, time, header.name, words.first().copied().unwrap_or(0))
            }
            kind::THREAD_START if known.is_none_or(|(_, has_ended)| has_ended) => {
                if has_namespace {
                    watched.unlisted.insert(tid, time);
                }
                known.into_iter().for_each(|(key, _)| self.finish_thread(key, None));
                if !has_namespace {
                    self.add(Task::new(pid, tid), tid, Some((time, process.name)));
                }
            }
            kind::THREAD_END => {
                // It has ended before its id in our namespace was found.
                if let Some(start) = watched.unlisted.remove(&tid) {
                    self.add(Task::new(pid, u32::MAX), tid, Some((start, process.name)));
                }
                let thread = self.processes.get_mut(&pid).and_then(|it| it.threads.get_mut(&tid));
                let Some((serial, thread)) = thread else { return };
                let last = words.try_into().ok().map(|it| (header.name, SchedStat::from_words(it)));
                thread.note_end(time, last);
                self.ending.push((pid, tid, *serial));
            }
            _ => {}
        }
    }

    /// After a fork or an exec. `labels` is the address of its table of labels.
    fn start_program(&mut self, pid: u32, time: u64, name: [u8; 16], labels: u64) {
        let watched = self.processes.entry(pid).or_default();
        watched.space = Arc::new(AddressSpace::new(labels));
        watched.threads.values_mut().for_each(|(_, it)| it.note_exec(name, time));
        if std::mem::take(&mut watched.has_had_threads) {
            watched.restarted_at = time;
            self.keys_of(pid).into_iter().for_each(|key| self.finish_thread(key, Some(time)));
        }
    }

    fn keys_of(&self, pid: u32) -> Vec<Key> {
        let threads = self.processes.get(&pid).into_iter().flat_map(|it| &it.threads);
        threads.map(|(tid, (serial, _))| (pid, *tid, *serial)).collect()
    }

    /// `notice` is the time at which the thread has told of itself, and a name to start with.
    fn add(&mut self, mut task: Task, local_tid: u32, notice: Option<(u64, [u8; 16])>) {
        let (stat, now) = (task.stat(), task.reading());
        task.close_files();
        if notice.is_none() && stat.as_ref().is_none_or(|it| it.state == 'Z') {
            return;
        }
        // Each of these is a time at which it was there.
        let by_account = now.map(|it| it.time.saturating_sub(it.stat.run + it.stat.delay));
        let times = [notice.map(|(time, _)| time), by_account, stat.map(|it| it.started_by())];
        let born = times.into_iter().flatten().min().unwrap_or(self.began);
        let began = self.processes.get(&task.pid).map_or(0, |it| it.restarted_at).max(self.began);
        let (first, switches) = match now {
            Some(now) if born < began => {
                (Reading { time: began, ..now }, task.switches().unwrap_or_default())
            }
            _ => (Reading { time: born, ..Reading::default() }, Switches::default()),
        };
        let name = task.name().or(notice.map(|(_, name)| name)).unwrap_or_default();
        self.added += 1;
        self.schedule.add((task.pid, local_tid, self.added), None, sys::now());
        let Watched { threads, has_had_threads, .. } = self.processes.entry(task.pid).or_default();
        *has_had_threads |= task.tid != task.pid;
        threads
            .insert(local_tid, (self.added, Thread::new(task, local_tid, name, first, switches)));
    }

    /// Finds the threads that have not told of themselves, or only under ids of their own. Without
    /// `everywhere`, only the latter. Says whether it found any.
    pub fn list(&mut self, everywhere: bool) -> bool {
        let mut found = Vec::new();
        for (&pid, watched) in &mut self.processes {
            let is_stale = || {
                // The folder has two links, and one for each thread.
                let links = fs::metadata(format!("/proc/{pid}/task")).map_or(0, |it| it.nlink());
                links as usize != 2 + watched.threads.len() + self.exempt.len()
            };
            if watched.unlisted.is_empty() && !(everywhere && is_stale()) {
                continue;
            }
            let known: hashbrown::HashSet<_> = watched
                .threads
                .values()
                .map(|(_, it)| it.task.tid)
                .chain(self.exempt.clone())
                .collect();
            for tid in procfs::threads(&format!("/proc/{pid}")).unwrap_or_default() {
                let own_id = || Status::read(pid, tid)?.local_id();
                let local_tid = match watched.has_namespace {
                    _ if known.contains(&tid) => continue,
                    true => own_id(),
                    false => Some(tid),
                };
                let Some(local_tid) = local_tid.filter(|it| !watched.threads.contains_key(it))
                else {
                    continue;
                };
                let notice = watched.unlisted.get(&local_tid).map(|time| (*time, [0; 16]));
                found.push((Task::new(pid, tid), local_tid, notice));
            }
            watched.unlisted.clear();
        }
        let has_found = !found.is_empty();
        found.into_iter().for_each(|(task, local_tid, notice)| self.add(task, local_tid, notice));
        has_found
    }

    fn begin_look(&mut self, key @ (pid, tid, serial): Key) -> Option<Look> {
        let Watched { space, threads, .. } = self.processes.get_mut(&pid)?;
        let (_, thread) =
            threads.get_mut(&tid).filter(|it| it.0 == serial && it.1.exit.gone_at.is_none())?;
        let (observer, in_wait) = thread.begin_look()?;
        self.open_files -= observer.task.open_files();
        Some(Look { key, observer, in_wait, space: Arc::clone(space) })
    }

    /// Returns the thread's statistics, unless it has gone. A drain may have found that during the look.
    fn end_look(&mut self, look: Look, observation: Observation) -> Option<WaitStats> {
        let Look { key: key @ (pid, tid, serial), mut observer, .. } = look;
        let Watched { threads, alive_at, .. } = self.processes.get_mut(&pid)?;
        let (_, thread) =
            threads.get_mut(&tid).filter(|it| it.0 == serial && it.1.exit.gone_at.is_none())?;
        thread.record(observation, &mut self.spans);
        if let Some(at) = thread.exit.gone_at {
            self.gone.push((key, at));
            return None;
        }
        let wait_stats = thread.wait_stats();
        // The last eighth of the descriptors are kept for threads that run.
        let reserve = if wait_stats.present_wait.0 > 0 { self.max_open_files / 8 } else { 0 };
        if self.open_files + reserve + 2 > self.max_open_files {
            observer.task.close_files();
        }
        self.open_files += observer.task.open_files();
        (thread.observer, *alive_at) = (Some(observer), sys::now());
        Some(wait_stats)
    }

    /// Begins a look at the next thread that was due at `round`, if there is one.
    pub fn begin_due_look(&mut self, round: u64) -> Option<Look> {
        loop {
            let key = self.schedule.take_due(round)?;
            if let Some(look) = self.begin_look(key) {
                return Some(look);
            }
        }
    }

    /// Ends such a look, and schedules the thread's next.
    pub fn end_due_look(&mut self, round: u64, look: Look, observation: Observation) {
        let key = look.key;
        if let Some(wait_stats) = self.end_look(look, observation) {
            self.schedule.add(key, Some(&wait_stats), sys::now().max(round + 1));
        }
    }

    pub fn see_sample(&mut self, sample: &Sample<'_>) {
        let watched = self.processes.get_mut(&sample.process.pid);
        if let Some((_, thread)) = watched.and_then(|it| it.threads.get_mut(&sample.tid)) {
            thread.see_sample(sample, &mut self.spans);
        }
    }

    /// Closes the accounts of the threads that were found gone before `read_at`, when the reading of the
    /// rings began.
    pub fn finish_threads(&mut self, read_at: u64) {
        let mut keys =
            Vec::from_iter(self.gone.extract_if(.., |(_, at)| *at < read_at).map(|it| it.0));
        // No look is needed for these. One that is slow to go would be listed again, so it waits for one.
        keys.extend(self.ending.drain(..).filter(|(pid, tid, _)| {
            let thread = self.processes.get(pid).and_then(|it| it.threads.get(tid));
            thread.is_some_and(|(_, it)| it.task.is_gone())
        }));
        for key @ (pid, ..) in keys {
            let alive_at = self.processes.get(&pid).map(|it| it.alive_at);
            self.finish_thread(key, alive_at.filter(|_| procfs::is_gone(pid)));
        }
    }

    fn finish_thread(&mut self, key @ (pid, tid, serial): Key, process_end: Option<u64>) {
        let Some(Watched { threads, .. }) = self.processes.get_mut(&pid) else { return };
        if threads.get(&tid).is_some_and(|it| it.0 == serial)
            && let Some((_, thread)) = threads.remove(&tid)
        {
            self.schedule.remove(key);
            self.open_files -= thread.observer.as_ref().map_or(0, |it| it.task.open_files());
            thread.finish(process_end, &mut self.excess, &mut self.spans);
        }
    }

    /// `alive_at` is the last time at which the process was seen to be there.
    pub fn finish_process(&mut self, pid: u32, alive_at: u64) {
        let end = self.processes.get(&pid).map(|it| it.alive_at.max(alive_at.min(sys::now())));
        self.keys_of(pid).into_iter().for_each(|key| self.finish_thread(key, end));
        self.processes.remove(&pid);
    }

    pub fn take_spans(&mut self) -> Vec<Span> {
        self.spans.drain(..).filter(|span| span.nanos > 0 || span.waits > 0).collect()
    }

    /// Charges every thread's time up to now.
    pub fn flush(&mut self, walker: &mut Walker, channel: &Channel<'_>) {
        let keys = Vec::from_iter(self.processes.keys().flat_map(|pid| self.keys_of(*pid)));
        for key in keys {
            let Some(mut look) = self.begin_look(key) else { continue };
            let observation = look.run(walker, channel);
            self.end_look(look, observation);
        }
        self.finish_threads(u64::MAX);
        for (_, thread) in self.processes.values_mut().flat_map(|it| it.threads.values_mut()) {
            thread.flush(&mut self.excess, &mut self.spans);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    use super::{super::look_at_next, *};

    #[test]
    fn a_drain_goes_on_during_a_look() {
        let (pid, tid, round) = (std::process::id(), sys::thread_id(), u64::MAX / 2);
        for ends_meanwhile in [false, true] {
            let mut threads = Threads::new(0);
            threads.add(Task::new(pid, tid), tid, None);
            let threads = Mutex::new(threads);
            assert!(look_at_next(&threads, round, |look| {
                let mut threads = threads.try_lock().expect("a look holds no lock of a drain's");
                if ends_meanwhile {
                    threads.finish_process(pid, 0);
                }
                Observation::Running(look.observer.task.reading().unwrap())
            }));

            let mut threads = threads.into_inner().unwrap();
            assert_eq!(threads.begin_due_look(u64::MAX).is_none(), ends_meanwhile);
            assert_eq!(threads.open_files, 0);
        }
    }
}
