//! The names of one process's generated code. An address may be used again for other code, and a
//! map's lines have no times, so the map is read as it grows, in step with the samples.

use std::{
    collections::BTreeMap,
    io,
    sync::Arc,
    time::{Duration, SystemTime},
};

use hashbrown::HashMap;
use sigring_probe::{perf_map::InheritedMap, sys};
use sigring_symbols::PerfMap;

use super::{
    map_file::{self, MapFolder},
    symbolizer::{Job, Part},
};
use crate::collector::event::Process;

/// How often a map is looked at while its code is sampled.
pub const BETWEEN_LOOKS: Duration = Duration::from_millis(10);

/// Code that was sampled within this many nanoseconds is taken to be still in use.
const IN_USE: u64 = 100_000_000;

/// A sampled address, until other code takes its place.
pub struct Site {
    /// Its line may come late, or never.
    name: Option<Arc<str>>,
    /// The time of its last sample.
    pub sampled_at: u64,
    /// By [`Part`]: its location, while that has no name.
    locations: [Option<u32>; 2],
}

impl Site {
    /// Names its location in one profile, for good.
    pub fn settle(&mut self, part: Part) -> Option<Job> {
        let location = self.locations[part as usize].take()?;
        Some(Job::NameGenerated { part, location, name: self.name.clone() })
    }
}

/// The maps that forked children have inherited. Workers of one parent share one.
pub struct InheritedMaps {
    /// No process of the recording is older.
    since: SystemTime,
    maps: HashMap<InheritedMap, Arc<PerfMap>>,
}

impl InheritedMaps {
    pub fn new() -> Self {
        Self { since: SystemTime::now(), maps: HashMap::new() }
    }

    fn read(&mut self, key: InheritedMap, folder: &MapFolder) -> io::Result<Arc<PerfMap>> {
        if let Some(map) = self.maps.get(&key) {
            return Ok(Arc::clone(map));
        }
        self.maps.retain(|_, map| Arc::strong_count(map) > 1);
        let map = Arc::new(PerfMap::read(folder.open(key.pid, self.since)?, key.len.into())?);
        self.maps.insert(key, Arc::clone(&map));
        Ok(map)
    }
}

pub struct JitNames {
    folder: MapFolder,
    local_pid: u32,
    started: SystemTime,
    own: Option<PerfMap>,
    inherited: Option<Arc<PerfMap>>,
    inherited_key: Option<InheritedMap>,
    sites: BTreeMap<u64, Site>,
    /// Times of samples' clock: when the map was last looked at, and when its unread lines were written.
    looked_at: u64,
    written_at: Option<u64>,
    /// What the report should say.
    pub trouble: Option<String>,
}

impl JitNames {
    pub fn new(process: &Process) -> Self {
        Self {
            folder: MapFolder::of(process.pid),
            local_pid: process.local_pid,
            started: process.started,
            own: None,
            inherited: None,
            inherited_key: None,
            sites: BTreeMap::new(),
            looked_at: 0,
            written_at: None,
            trouble: None,
        }
    }

    /// Follows what the process has inherited, which an exec ends.
    pub fn inherit(&mut self, key: Option<InheritedMap>, maps: &mut InheritedMaps) {
        if self.inherited_key != key {
            self.inherited_key = key;
            self.inherited = key.and_then(|key| {
                let map = maps.read(key, &self.folder);
                map.inspect_err(|cause| self.note(key.pid, cause)).ok()
            });
        }
    }

    fn note(&mut self, local_pid: u32, cause: &io::Error) {
        self.trouble = map_file::trouble(local_pid, cause).or(self.trouble.take());
    }

    /// Whether to [`read`](Self::read) before a sample of this time is counted, whose innermost
    /// generated address is `address`.
    ///
    /// Only the last of the new lines has a known time. Code that is in use keeps its name up to that.
    /// Any other has probably been freed, so a sample there is of what the new lines describe.
    pub fn is_behind(&mut self, time: u64, address: u64) -> bool {
        if self.written_at.is_none() && time > self.looked_at {
            self.looked_at = sys::now();
            self.written_at = match &self.own {
                None => Some(0),
                Some(map) => map.changed_at().map(|at| {
                    let age = at.elapsed().unwrap_or_default();
                    self.looked_at.saturating_sub(age.as_nanos().try_into().unwrap_or(u64::MAX))
                }),
            };
        }
        let is_in_use =
            || self.sites.get(&address).is_some_and(|it| time.abs_diff(it.sampled_at) < IN_USE);
        self.written_at.is_some_and(|at| at <= time || !is_in_use())
    }

    /// Whether there are lines that are later than all samples so far.
    pub fn has_unread_lines(&self) -> bool {
        self.written_at.is_some()
    }

    pub fn has_own_map(&self) -> bool {
        self.own.is_some()
    }

    /// Reads the new lines, and returns the sampled addresses that they give another name. Those keep
    /// the old one until [`replace`](Self::replace).
    pub fn read(&mut self, has_ended: bool) -> Vec<u64> {
        self.written_at = None;
        let mut touched = Vec::new();
        let opened = self
            .own
            .take()
            .map_or_else(|| PerfMap::read(self.folder.open(self.local_pid, self.started)?, 0), Ok);
        let read = opened.and_then(|map| {
            self.own.insert(map).read_changes(has_ended, |addresses| {
                touched.extend(self.sites.range(addresses).map(|(address, _)| *address));
            })
        });
        if let Err(cause) = read {
            self.note(self.local_pid, &cause);
        }
        touched.sort_unstable();
        touched.dedup();
        touched.retain(|address| {
            let name = self.own.as_ref().and_then(|map| map.find(*address));
            let site = self.sites.get_mut(address).expect("it was just found");
            name.is_some_and(|name| **site.name.get_or_insert_with(|| name.into()) != *name)
        });
        touched
    }

    /// The code that was at `address`. Its next sample is of other code.
    pub fn replace(&mut self, address: u64) -> Option<Site> {
        self.sites.remove(&address)
    }

    /// Notes that `address` was sampled, with the name that it has now.
    pub fn see(&mut self, address: u64) -> &mut Site {
        self.sites.entry(address).or_insert_with(|| {
            let mut maps = self.own.iter().chain(self.inherited.as_deref());
            Site {
                name: maps.find_map(|map| map.find(address)).map(Arc::from),
                sampled_at: 0,
                locations: [None; 2],
            }
        })
    }

    pub fn add_location(&mut self, address: u64, part: Part, location: u32) {
        self.see(address).locations[part as usize] = Some(location);
    }

    /// Names the locations of one profile.
    pub fn settle(&mut self, part: Part) -> impl Iterator<Item = Job> {
        self.sites.values_mut().filter_map(move |site| site.settle(part))
    }
}
