//! Where the time went, kernel by kernel.

use std::{cmp::Reverse, sync::Arc};

use hashbrown::{HashMap, HashSet};
use serde::Serialize;

use super::{
    Error, Filter,
    dispatches::{Dispatches, FirstSeen, Occurrence, UNTIMED, mix},
    duration::{DURATION, duration},
    records::{Readable, Records},
    sources,
};
use crate::store::{CounterId, Detail, Dispatch, Record, Store};

/// Passes repeat a few counters, such as the clock. Files that share more are runs of their own.
const MAX_SHARED_COUNTERS: usize = 8;
const RESOURCES: [Detail; 5] =
    [Detail::Vgprs, Detail::AccumVgprs, Detail::Sgprs, Detail::LdsSize, Detail::ScratchSize];

/// A store's kernels.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Kernels {
    /// Longest first.
    pub kernels: Vec<KernelTime>,
}

/// One kernel's dispatches. Each counts once, with its time in a trace or else in the first pass
/// that has one.
/// Registers and memory are the most that any of them used.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct KernelTime {
    /// The kernel's whole name.
    pub name: String,
    /// How many there are.
    pub dispatches: u64,
    /// How many of those have timestamps.
    pub timed_dispatches: u64,
    /// The time of those together.
    pub time_ns: Option<u64>,
    /// Their mean time.
    pub mean_ns: Option<f64>,
    /// Their part of the time of all the store's kernels, from 0 to 1.
    pub share: Option<f64>,
    /// Vector registers.
    pub vgprs: Option<u64>,
    /// Accumulation vector registers.
    pub accum_vgprs: Option<u64>,
    /// Scalar registers.
    pub sgprs: Option<u64>,
    /// Bytes of local data share for each workgroup.
    pub lds_bytes: Option<u64>,
    /// Bytes of scratch memory for each work-item.
    pub scratch_bytes: Option<u64>,
}

/// The dispatches and time of the kernels that pass `filter`. Damaged stretches are passed over:
/// [`Store::condition`] lists them.
///
/// # Errors
///
/// [`Error::Store`] if the store cannot be read, and [`Error::Scratch`] if dispatch ids are too
/// scattered for memory and temporary files fail.
pub fn kernels(store: &Store, filter: &Filter) -> Result<Kernels, Error> {
    let (mut records, mut times) = (Records::new(store), Times::new(store));
    while let Some(kernel) = records.next()? {
        times.add(kernel, &records.record)?;
    }
    let mut kernels = times.finish(&records.kernels)?;
    kernels.retain(|kernel| filter.has_kernel(&kernel.name));
    kernels.sort_unstable_by(|a, b| {
        (b.time_ns, b.dispatches, &a.name).cmp(&(a.time_ns, a.dispatches, &b.name))
    });
    Ok(Kernels { kernels })
}

/// The files that share a dispatch offset, and so the ids from there up to the next.
#[derive(Default)]
struct Run {
    offset: u64,
    /// None, if it is a kernel trace.
    counters: HashSet<CounterId>,
    last_counters: Vec<CounterId>,
    /// A hash of those.
    last_set: u64,
    /// Processes with the same counters ran side by side, and each numbers its own dispatches.
    /// One with other counters is another pass. This is each one's rank among its like.
    ranks: HashMap<Option<u64>, u32>,
    processes_by_counters: HashMap<u64, u32>,
    /// Equal for runs that have the same dispatch ids, kernels and grids.
    fingerprint: u64,
    timed: u64,
    /// Apart, because anything may have run between two passes. Sorted by start once all are read.
    executions: Vec<Execution>,
    /// The latest of each process and set of counters.
    latest: HashMap<(Option<u64>, u64), usize>,
}

/// One process in one pass.
struct Execution {
    /// From the earliest start to the latest end.
    span: Span,
    /// That of the first timed record, by which a trace of the same execution is recognized.
    first: Span,
    /// That record's dispatch id, which recurs when the program runs again.
    first_id: u64,
}

/// A start and an end.
type Span = (u64, u64);

fn span(dispatch: &Dispatch) -> Option<Span> {
    duration(dispatch).and(dispatch.get(Detail::Start).zip(dispatch.get(Detail::End)))
}

impl Run {
    fn note_span(&mut self, dispatch: &Dispatch) {
        let Some((start, end)) = span(dispatch) else { return };
        let key = (dispatch.get(Detail::Process), self.last_set);
        match self.latest.get(&key).map(|&index| &mut self.executions[index]) {
            Some(Execution { span, first_id, .. }) if *first_id != dispatch.id => {
                *span = (span.0.min(start), span.1.max(end));
            }
            _ => {
                self.latest.insert(key, self.executions.len());
                let span = (start, end);
                self.executions.push(Execution { span, first: span, first_id: dispatch.id });
            }
        }
    }

    fn firsts(&self) -> impl Iterator<Item = Span> {
        self.executions.iter().map(|it| it.first)
    }

    fn overlaps(&self, other: &Self) -> bool {
        let (mut ours, mut theirs) = (&self.executions[..], &other.executions[..]);
        while let ([a, after_a @ ..], [b, after_b @ ..]) = (ours, theirs) {
            if a.span.1 <= b.span.0 {
                ours = after_a;
            } else if b.span.1 <= a.span.0 {
                theirs = after_b;
            } else {
                return true;
            }
        }
        false
    }
}

fn set_hash(counters: impl Iterator<Item = CounterId>) -> u64 {
    counters.fold(0, |sum, counter| sum.wrapping_add(mix(counter.0.into())))
}

fn run_of(runs: &[Run], dispatch: &Dispatch) -> usize {
    runs.partition_point(|run| run.offset <= dispatch.id) - 1
}

/// One kernel in one run.
#[derive(Default)]
struct Tally {
    run: usize,
    kernel: usize,
    dispatches: u64,
    timed: u64,
    time: u64,
    resources: [Option<u64>; RESOURCES.len()],
}

pub(super) struct Times<'a> {
    store: &'a Store,
    runs: Vec<Run>,
    tallies: Vec<Tally>,
    tally_indices: HashMap<(usize, usize), usize>,
    dispatches: Dispatches,
    duration: Option<CounterId>,
}

impl<'a> Times<'a> {
    pub fn new(store: &'a Store) -> Self {
        let mut offsets: Vec<_> = sources(store).iter().map(|it| it.dispatch_offset).collect();
        offsets.push(0);
        offsets.sort_unstable();
        offsets.dedup();
        let runs = offsets.into_iter().map(|offset| Run { offset, ..Run::default() }).collect();
        Self {
            store,
            runs,
            tallies: Vec::new(),
            tally_indices: HashMap::new(),
            dispatches: Dispatches::default(),
            duration: store.counter_ids().into_iter().find(|it| *it.0 == *DURATION).map(|it| it.1),
        }
    }

    pub fn add(
        &mut self,
        kernel: usize,
        Record { dispatch, values, .. }: &Record,
    ) -> Result<(), Error> {
        let number = run_of(&self.runs, dispatch);
        let is_alone = self.runs.len() == 1;
        let run = &mut self.runs[number];
        let counters = || values.iter().map(|value| value.0);
        if !is_alone && !counters().eq(run.last_counters.iter().copied()) {
            run.last_counters.clear();
            run.last_counters.extend(counters());
            run.last_set = set_hash(counters());
            run.counters.extend(counters().filter(|&id| Some(id) != self.duration));
        }
        if !is_alone {
            run.note_span(dispatch);
        }
        let rank = *run.ranks.entry(dispatch.get(Detail::Process)).or_insert_with(|| {
            let set = set_hash(counters());
            *run.processes_by_counters.entry(set).and_modify(|rank| *rank += 1).or_default()
        });
        let index = *self.tally_indices.entry((number, kernel)).or_insert_with(|| {
            self.tallies.push(Tally { run: number, kernel, ..Tally::default() });
            self.tallies.len() - 1
        });
        for (most, detail) in self.tallies[index].resources.iter_mut().zip(RESOURCES) {
            *most = dispatch.get(detail).max(*most);
        }
        let occurrence = Occurrence {
            series: (number as u64) << 32 | u64::from(rank),
            id: dispatch.id - run.offset,
            tally: index as u64,
            grid: dispatch.get(Detail::GridSize).unwrap_or(0),
            duration: duration(dispatch).unwrap_or(UNTIMED),
        };
        let mut count = counting(&mut self.runs, &mut self.tallies);
        self.dispatches.add(occurrence, &mut count).map_err(Error::Scratch)
    }

    /// In the order of `names`.
    pub fn finish(mut self, names: &[Arc<str>]) -> Result<Vec<KernelTime>, Error> {
        let mut count = counting(&mut self.runs, &mut self.tallies);
        self.dispatches.finish(&mut count).map_err(Error::Scratch)?;
        drop(count);
        self.runs.iter_mut().for_each(|run| run.executions.sort_unstable_by_key(|it| it.span));
        let counted = without_replays(self.store, &self.runs, &mut self.tallies)?;

        let mut totals: Vec<_> = names.iter().map(|_| Tally::default()).collect();
        for tally in &self.tallies {
            let total = &mut totals[tally.kernel];
            for (most, used) in total.resources.iter_mut().zip(tally.resources) {
                *most = used.max(*most);
            }
            if counted.contains(&tally.run) {
                total.dispatches += tally.dispatches;
                total.timed += tally.timed;
                total.time = total.time.saturating_add(tally.time);
            }
        }
        let whole: f64 = totals.iter().map(|total| total.time as f64).sum();
        let kernels = names.iter().zip(totals).map(|(name, total)| {
            let time_ns = (total.timed > 0).then_some(total.time);
            let [vgprs, accum_vgprs, sgprs, lds_bytes, scratch_bytes] = total.resources;
            KernelTime {
                name: name.to_string(),
                dispatches: total.dispatches,
                timed_dispatches: total.timed,
                time_ns,
                mean_ns: time_ns.map(|time| time as f64 / total.timed as f64),
                share: time_ns.filter(|_| whole > 0.0).map(|time| time as f64 / whole),
                vgprs,
                accum_vgprs,
                sgprs,
                lds_bytes,
                scratch_bytes,
            }
        });
        Ok(kernels.collect())
    }
}

fn counting(runs: &mut [Run], tallies: &mut [Tally]) -> impl FnMut(Occurrence, FirstSeen) {
    |occurrence, first| {
        let tally = &mut tallies[occurrence.tally as usize];
        let run = &mut runs[tally.run];
        if first.dispatch {
            tally.dispatches += 1;
            // Summed apart, since streams may take their ids in another order each time.
            let launch = mix(mix(tally.kernel as u64) ^ occurrence.grid);
            run.fingerprint = run.fingerprint.wrapping_add(launch).wrapping_add(mix(occurrence.id));
        }
        if first.duration {
            tally.timed += 1;
            tally.time = tally.time.saturating_add(occurrence.duration);
            run.timed += 1;
        }
    }
}

/// The runs that count. Files that were imported one by one have ids of their own, but are passes
/// all the same if they have the same dispatches and other counters.
fn without_replays(
    store: &Store,
    runs: &[Run],
    tallies: &mut [Tally],
) -> Result<HashSet<usize>, Error> {
    let (traces, mut untraced): (Vec<_>, Vec<_>) =
        (0..runs.len()).partition(|&number| runs[number].counters.is_empty());
    let traced = traced(store, runs, tallies, &traces, &untraced)?;
    untraced.retain(|run| !traced.contains(run));

    // For each fingerprint: the run that stands for a set of passes, and the counters of them all.
    let mut sets: HashMap<u64, Vec<(usize, HashSet<CounterId>)>> = HashMap::new();
    for (number, run) in untraced.into_iter().map(|number| (number, &runs[number])) {
        let alike = sets.entry(run.fingerprint).or_default();
        let replayed = alike.iter_mut().find(|(_, counters)| {
            let shared = run.counters.intersection(counters).take(MAX_SHARED_COUNTERS + 1).count();
            shared <= MAX_SHARED_COUNTERS && shared < counters.len().min(run.counters.len())
        });
        match replayed {
            Some((first, counters)) => {
                counters.extend(&run.counters);
                *first = if run.timed > runs[*first].timed { number } else { *first };
            }
            None => alike.push((number, run.counters.clone())),
        }
    }
    Ok(sets.into_values().flatten().map(|(first, _)| first).chain(traces).collect())
}

/// The runs with counters that a trace counts in place of.
///
/// Counters are collected one kernel at a time, and often for some kernels only. So it is enough that
/// the trace has all the run's kernels, and as often. But processes that ran at the same time are
/// not replays of each other, nor of the same dispatches. A trace that has timed fewer of a kernel's
/// dispatches than its replay takes the replay's times.
fn traced(
    store: &Store,
    runs: &[Run],
    tallies: &mut [Tally],
    traces: &[usize],
    with_counters: &[usize],
) -> Result<HashSet<usize>, Error> {
    let mut kernels: Vec<HashMap<usize, usize>> = vec![HashMap::new(); runs.len()];
    for (index, tally) in tallies.iter().enumerate() {
        kernels[tally.run].insert(tally.kernel, index);
    }
    let is_concurrent = |run: &usize| traces.iter().any(|&it| runs[it].overlaps(&runs[*run]));
    let concurrent = with_counters.iter().copied().filter(is_concurrent);
    let shared = runs_with(store, runs, concurrent.flat_map(|run| runs[run].firsts()).collect())?;

    // The longest run chooses first, and takes the shortest trace that will do.
    let mut with_counters = with_counters.to_vec();
    with_counters.sort_by_key(|&run| Reverse(runs[run].timed));
    let mut replays: Vec<_> = traces.iter().map(|&trace| (trace, Vec::<usize>::new())).collect();
    replays.sort_by_key(|&(trace, _)| (runs[trace].timed == 0, runs[trace].timed));
    for number in with_counters {
        let run = &runs[number];
        for (trace, others) in &mut replays {
            if runs[*trace].overlaps(run) && !run.firsts().any(|it| shared.contains(&(*trace, it)))
            {
                continue;
            }
            let beside = others.iter().filter(|&&other| runs[other].overlaps(run));
            let together: Vec<_> = beside.chain([&number]).map(|&it| &kernels[it]).collect();
            let covered = kernels[number].keys().map(|kernel| {
                let traced = *kernels[*trace].get(kernel)?;
                let sum = |of: fn(&Tally) -> u64| {
                    let each = together.iter().filter_map(|it| it.get(kernel));
                    each.map(|&index| of(&tallies[index])).fold(0, u64::saturating_add)
                };
                (tallies[traced].dispatches >= sum(|it| it.dispatches))
                    .then(|| (traced, sum(|it| it.timed), sum(|it| it.time)))
            });
            let Some(covered) = covered.collect::<Option<Vec<_>>>() else { continue };
            for (traced, timed, time) in covered {
                if timed > tallies[traced].timed {
                    (tallies[traced].timed, tallies[traced].time) = (timed, time);
                }
            }
            others.push(number);
            break;
        }
    }
    Ok(replays.into_iter().flat_map(|(_, runs)| runs).collect())
}

/// Each run that has a dispatch with one of these spans, and that span.
fn runs_with(
    store: &Store,
    runs: &[Run],
    spans: HashSet<Span>,
) -> Result<HashSet<(usize, Span)>, Error> {
    let (mut records, mut record) = (Readable::new(store), Record::default());
    let mut found = HashSet::new();
    while !spans.is_empty() && records.read(&mut record)? {
        let span = span(&record.dispatch).filter(|span| spans.contains(span));
        found.extend(span.map(|span| (run_of(runs, &record.dispatch), span)));
    }
    Ok(found)
}
