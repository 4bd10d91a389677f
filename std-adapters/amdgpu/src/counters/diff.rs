//! Two stores side by side.

use std::{collections::BTreeMap, panic, sync::Arc, thread};

use serde::Serialize;

use super::{
    Error, Filter, KernelTime,
    duration::DURATION,
    kernels::Times,
    means::{Means, keep_finite},
    names::channel_order,
    records::Records,
};
use crate::store::Store;

/// What changed between two stores.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Diff {
    /// By [`KernelChange::change_ns`], largest first. A kernel that only one store has is placed by
    /// its mean time there. Ties go by the largest change in a counter.
    pub kernels: Vec<KernelChange>,
}

/// One kernel in both stores.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct KernelChange {
    /// The kernel's whole name. If it was renamed, the new one.
    pub name: String,
    /// Its dispatches in the old store, if that has it.
    pub old: Option<KernelTime>,
    /// The same in the new store.
    pub new: Option<KernelTime>,
    /// How much longer a dispatch takes.
    pub change_ns: Option<f64>,
    /// Largest relative change first, and then those that only one store has.
    pub counters: Vec<CounterChange>,
}

/// One counter's mean for a dispatch, over its finite values.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct CounterChange {
    /// The counter's name.
    pub name: String,
    /// In the old store.
    pub old: Option<f64>,
    /// In the new store.
    pub new: Option<f64>,
}

impl CounterChange {
    /// From 0 to 2, and the same for a halving as for a doubling. It is -1 without both values.
    fn size(&self) -> f64 {
        match self.old.zip(self.new) {
            Some((old, new)) if old == new => 0.0,
            Some((old, new)) => (new - old).abs() / old.abs().max(new.abs()),
            None => -1.0,
        }
    }
}

impl KernelChange {
    fn size(&self) -> (f64, f64) {
        let time = match (&self.old, &self.new) {
            (Some(only), None) | (None, Some(only)) => only.mean_ns,
            _ => self.change_ns,
        };
        (time.map_or(0.0, f64::abs), self.counters.first().map_or(-1.0, CounterChange::size))
    }
}

type Side = (KernelTime, Vec<(Arc<str>, f64)>);

/// Compares the kernels and counters that pass `filter`, per dispatch. It reads the stores at the
/// same time. Damaged stretches are passed over: [`Store::condition`] lists them.
///
/// Kernels are matched by name. Tuning a template renames a kernel, so if `filter` picks one kernel
/// in each store, those two are compared whatever their names.
///
/// # Errors
///
/// As for [`kernels`](super::kernels).
pub fn diff(old: &Store, new: &Store, filter: &Filter) -> Result<Diff, Error> {
    let (old, new) = thread::scope(|scope| {
        let old = scope.spawn(|| side(old, filter));
        let new = side(new, filter);
        (old.join().unwrap_or_else(|cause| panic::resume_unwind(cause)), new)
    });
    let by_name = |sides: Vec<Side>| sides.into_iter().map(|side| (side.0.name.clone(), side));
    let (mut old, mut new) = (old?, new?);
    let mut kernels: Vec<_> = if filter.picks_kernels() && old.len() == 1 && new.len() == 1 {
        vec![change((new[0].0.name.clone(), [old.pop(), new.pop()]))]
    } else {
        paired(by_name(old), by_name(new)).map(change).collect()
    };
    kernels.sort_by(|a, b| {
        let (a, b) = (a.size(), b.size());
        b.0.total_cmp(&a.0).then(b.1.total_cmp(&a.1))
    });
    Ok(Diff { kernels })
}

fn side(store: &Store, filter: &Filter) -> Result<Vec<Side>, Error> {
    let (mut records, mut times) = (Records::new(store), Times::new(store));
    let mut means = Vec::new();
    while let Some(kernel) = records.next()? {
        times.add(kernel, &records.record)?;
        means.resize_with(records.kernels.len(), Means::default);
        keep_finite(&mut records.record.values);
        means[kernel].add(&records.record.values);
    }
    let kernels = times.finish(&records.kernels)?.into_iter().zip(means);
    let sides = kernels.filter(|(time, _)| filter.has_kernel(&time.name)).map(|(time, means)| {
        let sums = means.of_all();
        let counters = sums.totals().map(|(id, mean)| (records.counter_name(id), mean));
        let counters = counters.filter(|(name, _)| **name != *DURATION && filter.has_counter(name));
        (time, counters.collect())
    });
    Ok(sides.collect())
}

fn change((name, [old, new]): (String, [Option<Side>; 2])) -> KernelChange {
    let ((old, old_means), (new, new_means)) = (old.unzip(), new.unzip());
    let counters = paired(old_means.unwrap_or_default(), new_means.unwrap_or_default());
    let mut counters: Vec<_> = counters
        .map(|(name, [old, new])| CounterChange { name: name.to_string(), old, new })
        .collect();
    counters.sort_by(|a, b| {
        b.size()
            .total_cmp(&a.size())
            .then_with(|| channel_order(&a.name).cmp(&channel_order(&b.name)))
    });
    let [before, after] = [&old, &new].map(|time| time.as_ref()?.mean_ns);
    let change_ns = before.zip(after).map(|(before, after)| after - before);
    KernelChange { name, old, new, change_ns, counters }
}

fn paired<K: Ord, V, I: IntoIterator<Item = (K, V)>>(
    old: I,
    new: I,
) -> impl Iterator<Item = (K, [Option<V>; 2])> {
    let mut pairs = BTreeMap::new();
    for (side, items) in [old, new].into_iter().enumerate() {
        for (key, value) in items {
            pairs.entry(key).or_insert([None, None])[side] = Some(value);
        }
    }
    pairs.into_iter()
}
