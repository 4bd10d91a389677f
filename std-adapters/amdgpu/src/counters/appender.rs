//! What every reader does with a dispatch on its way into a store.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
};

use hashbrown::{HashMap, HashSet};

use super::{
    Error,
    accumulators::Renamer,
    dispatches::mix,
    duration::{DURATION, duration},
    fingerprint::Fingerprint,
    format::Format,
};
use crate::store::{self, CounterId, Detail, Dispatch, Store};

/// What one file held.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counts {
    /// Records appended: one for each dispatch in each pass.
    pub records: u64,
    /// Values in those.
    pub values: u64,
    /// Records of dispatches that have no counters. The one value of each is `duration_ns`.
    pub traced: u64,
    /// Cells with no value, which are left out.
    pub blank: u64,
    /// Whole numbers above 2^53 that became the nearest `f64`.
    pub rounded: u64,
    /// Timestamps such as `8.1097E+14`, which are left out because they have lost their last digits.
    pub rounded_timestamps: u64,
    /// Columns of a wide file that have words and no numbers, and so are not counters.
    pub text_columns: Vec<String>,
    /// The highest dispatch id, with the offset added.
    pub highest_dispatch_id: Option<u64>,
    /// Values that were left out, because another file of the same run has them.
    pub copies: u64,
    /// A database's values that were left out, because they were streamed or are of no dispatch.
    pub without_dispatch: u64,
    /// Whether an `SQ_ACCUM_PREV_HIRES` kept that name, for want of a sign of what it accumulates.
    pub unnamed_accumulator: bool,
}

/// A dispatch's [`Detail::Process`].
pub(super) type Process = Option<u64>;

/// The processes of one run. Containers give them equal pids, so a later one with another GUID
/// gets 2^32 added to its pid.
#[derive(Debug, Default)]
pub(super) struct Processes {
    /// For each GUID: the first pid that came with it, and how many processes had that before.
    by_guid: HashMap<String, (Option<u64>, u64)>,
    counts_by_pid: HashMap<Option<u64>, u64>,
    guids: HashMap<Process, String>,
}

impl Processes {
    /// Without a `pid`, as in a kernel trace, it is the process that had this GUID before.
    pub fn id(&mut self, guid: &str, pid: Option<u64>) -> Process {
        let &mut (first_pid, earlier) = self.by_guid.entry_ref(guid).or_insert_with(|| {
            let earlier = *self.counts_by_pid.entry(pid).and_modify(|it| *it += 1).or_default();
            self.guids.insert(numbered(pid, earlier), guid.into());
            (pid, earlier)
        });
        numbered(pid.or(first_pid), earlier)
    }
}

/// The id of a process that comes after `earlier` others with its pid.
pub(super) fn numbered(pid: Option<u64>, earlier: u64) -> Process {
    if earlier == 0 { pid } else { Some(pid.unwrap_or(0).wrapping_add(earlier << 32)) }
}

/// The processes of a kernel trace that has no GUIDs. A trace has no replays, so a dispatch id that
/// recurs is another process's, unless the row is a copy.
#[derive(Default)]
pub(super) struct TraceProcesses {
    /// A hash of each timed row.
    rows: HashSet<u64>,
    /// A bit for each dispatch of each process, 64 ids to an entry.
    seen: HashMap<(Process, u64), u64>,
    /// For a pid and an id that has recurred: no process before this one lacks it.
    first_free: HashMap<(Option<u64>, u64), u64>,
    pids: HashMap<Option<u64>, Namesakes>,
    headers: u64,
}

/// The processes that have one pid.
#[derive(Default)]
struct Namesakes {
    count: u64,
    /// How many repeated headers are above their last row, and how many of them ended above those.
    headers: u64,
    ended: u64,
}

impl TraceProcesses {
    /// At a repeated header, where `cat` has joined two files.
    pub fn start_another(&mut self) {
        self.headers += 1;
    }

    /// Whether this row came before. Without times, that of another process may look the same.
    pub fn is_copy(&mut self, dispatch: &Dispatch) -> bool {
        let details = [Detail::Process, Detail::Agent, Detail::Thread, Detail::Start, Detail::End];
        let parts = details.map(|detail| dispatch.get(detail).unwrap_or(0));
        let parts = parts.into_iter().chain([dispatch.id, dispatch.kernel.0.into()]);
        duration(dispatch).is_some() && !self.rows.insert(parts.fold(0, |hash, it| mix(hash ^ it)))
    }

    /// The first process that lacks the id, so that one stray row moves no other.
    pub fn id(&mut self, pid: Option<u64>, dispatch: u64) -> Process {
        let namesakes = self.pids.entry(pid).or_default();
        if mem::replace(&mut namesakes.headers, self.headers) != self.headers {
            namesakes.ended = namesakes.count;
        }
        let mut claim = |earlier| {
            let bits = self.seen.entry((numbered(pid, earlier), dispatch / 64)).or_default();
            mem::replace(bits, *bits | 1 << (dispatch % 64)) != *bits
        };
        let mut earlier = namesakes.ended;
        if !claim(earlier) {
            let free = self.first_free.entry((pid, dispatch)).or_default();
            *free = earlier.max(*free);
            while !claim(*free) {
                *free += 1;
            }
            earlier = *free;
        }
        namesakes.count = namesakes.count.max(earlier + 1);
        numbered(pid, earlier)
    }
}

/// What becomes of a record.
pub(super) enum Verdict {
    /// It is appended with the values that are left, unless none is.
    Keep,
    /// Only the dispatch is appended.
    DropCounters,
}

/// Sees each record before it is appended, and takes out the values that are not to be.
pub(super) type OnRecord<'a> = &'a mut dyn FnMut(&Dispatch, &mut Vec<(CounterId, f64)>) -> Verdict;

/// What a reader has found, besides the records.
pub(super) struct Contents {
    pub format: Format,
    pub counts: Counts,
    pub fingerprints: BTreeMap<Process, Fingerprint>,
    /// The GPUs and the definitions, as a store's notes.
    pub notes: BTreeSet<String>,
}

pub(super) struct Appender<'a> {
    pub store: &'a Store,
    pub file_name: &'a str,
    pub processes: &'a mut Processes,
    pub contents: Contents,
    pub accumulators: Renamer<'a>,
    dispatch_offset: u64,
    on_record: OnRecord<'a>,
    duration: Option<CounterId>,
}

impl<'a> Appender<'a> {
    pub fn new(
        store: &'a Store,
        file_name: &'a str,
        dispatch_offset: u64,
        processes: &'a mut Processes,
        on_record: OnRecord<'a>,
    ) -> Self {
        let (counts, fingerprints, notes) = Default::default();
        Self {
            store,
            file_name,
            processes,
            contents: Contents { format: Format::CounterCsv, counts, fingerprints, notes },
            accumulators: Renamer::new(file_name),
            dispatch_offset,
            on_record,
            duration: None,
        }
    }

    /// The store's id for one of the file's, unless that is too large.
    pub fn dispatch_id(&self, id: u64) -> Option<u64> {
        id.checked_add(self.dispatch_offset)
    }

    pub fn counter(&mut self, name: &str) -> Result<CounterId, store::Error> {
        let id = self.store.counter(name)?;
        self.accumulators.note(name, id);
        if name == DURATION {
            self.duration = Some(id);
        }
        Ok(id)
    }

    /// Names the accumulators among one dispatch's `values`.
    pub fn name_accumulators(&mut self, values: &mut [(CounterId, f64)]) -> Result<(), Error> {
        let store = self.store;
        self.contents.counts.unnamed_accumulator |=
            self.accumulators.rename(store, values, |name| store.counter(name))?;
        Ok(())
    }

    /// Takes `values`. Without any, the dispatch is kept with its duration, as a record needs a value.
    pub fn append(
        &mut self,
        dispatch: &Dispatch,
        values: &mut Vec<(CounterId, f64)>,
    ) -> Result<(), Error> {
        if values.is_empty() {
            self.set_to_duration(dispatch, values)?;
        }
        let fingerprint = self.contents.fingerprints.entry(dispatch.get(Detail::Process));
        let counters = if is_traced(values, self.duration) { &[][..] } else { &values[..] };
        fingerprint.or_default().add(dispatch.id - self.dispatch_offset, dispatch, counters);

        let (found, had_counters) = (values.len(), !counters.is_empty());
        match (self.on_record)(dispatch, values) {
            Verdict::DropCounters if had_counters => {
                self.contents.counts.copies += found as u64;
                self.set_to_duration(dispatch, values)?;
            }
            _ => self.contents.counts.copies += (found - values.len()) as u64,
        }
        if !values.is_empty() {
            self.store.append(dispatch, values)?;
            let counts = &mut self.contents.counts;
            counts.records += 1;
            counts.values += values.len() as u64;
            counts.traced += u64::from(is_traced(values, self.duration));
            counts.highest_dispatch_id = counts.highest_dispatch_id.max(Some(dispatch.id));
            values.clear();
        }
        Ok(())
    }

    pub fn finish(mut self) -> Contents {
        self.contents.fingerprints.retain(|process, fingerprint| {
            fingerprint.guid = self.processes.guids.get(process).cloned();
            fingerprint.is_distinctive()
        });
        self.contents
    }

    fn set_to_duration(
        &mut self,
        dispatch: &Dispatch,
        values: &mut Vec<(CounterId, f64)>,
    ) -> Result<(), Error> {
        let id = self.duration.map_or_else(|| self.counter(DURATION), Ok)?;
        values.clear();
        values.push((id, duration(dispatch).map_or(f64::NAN, |time| time as f64)));
        Ok(())
    }
}

fn is_traced(values: &[(CounterId, f64)], duration: Option<CounterId>) -> bool {
    matches!(values, [(only, _)] if Some(*only) == duration)
}
