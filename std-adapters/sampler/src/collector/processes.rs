//! The processes that have joined and not yet ended.

use std::{
    mem,
    time::{Duration, SystemTime},
};

use hashbrown::{HashMap, HashSet};
use sigring_probe::{
    perf_map::InheritedMap,
    shm::record::{Header, kind, pid_of},
    sys,
};

use super::event::{Event, Process, Sink};

pub struct TrackedProcess {
    pub process: Process,
    /// The program now running, and when it started.
    image: (u32, u64),
    /// Those that have said so, by their ids in the process's own namespace.
    pub threads: HashSet<u32>,
    /// The CPU time that its samples stand for.
    pub sampled: u64,
    /// The time of its last record.
    last_seen: u64,
}

#[derive(Default)]
pub struct Processes {
    pub members: HashMap<u32, TrackedProcess>,
    /// Images that an exec has ended since this was last taken.
    pub replaced: Vec<u32>,
    pub has_joined: bool,
}

impl Processes {
    /// The writer of a record. Its own first record may be lost, or still on its way.
    pub fn writer_of(&mut self, header: &Header, sink: &mut dyn Sink) -> &mut TrackedProcess {
        let pid = pid_of(header.image);
        self.has_joined = true;
        let member = self.members.entry(pid).or_insert_with(|| {
            let age = Duration::from_nanos(sys::now().saturating_sub(header.time));
            let started = SystemTime::now().checked_sub(age).unwrap_or(SystemTime::UNIX_EPOCH);
            let process =
                Process { pid, local_pid: pid, name: header.name, started, inherited_map: None };
            sink.take(Event::ProcessStarted { process: &process, time: header.time });
            let image = (header.image, 0);
            TrackedProcess { process, image, threads: HashSet::new(), sampled: 0, last_seen: 0 }
        });
        member.last_seen = member.last_seen.max(header.time);
        member
    }

    /// Says whether the record made sense.
    pub fn take_notice(&mut self, header: &Header, sink: &mut dyn Sink) -> bool {
        let Header { tid, time, .. } = *header;
        if ![kind::PROCESS_START, kind::THREAD_START, kind::THREAD_END].contains(&header.kind) {
            return false;
        }
        let TrackedProcess { process, image, threads, .. } = self.writer_of(header, sink);
        let mut replaced = None;
        match header.kind {
            kind::PROCESS_START if time < image.1 => replaced = Some(header.image),
            kind::PROCESS_START => {
                (process.local_pid, process.name) = (header.detail, header.name);
                process.inherited_map = InheritedMap::from_word(header.nanos);
                let (before, _) = mem::replace(image, (header.image, time));
                if before != header.image {
                    replaced = Some(before);
                    // An exec ends every thread but the first.
                    for tid in threads.extract_if(|tid| *tid != header.tid) {
                        sink.take(Event::ThreadEnded { process, tid, time });
                    }
                }
            }
            kind::THREAD_START if threads.insert(tid) => {
                sink.take(Event::ThreadStarted { process, tid, time });
            }
            kind::THREAD_END if threads.remove(&tid) => {
                sink.take(Event::ThreadEnded { process, tid, time });
            }
            _ => {}
        }
        self.replaced.extend(replaced);
        true
    }

    /// `alive_at` is the last time at which the process was seen to be there.
    pub fn end(&mut self, pid: u32, alive_at: u64, sink: &mut dyn Sink) {
        if let Some(member) = self.members.remove(&pid) {
            sink.take(Event::ProcessEnded { pid, time: member.last_seen.max(alive_at) });
        }
    }
}
