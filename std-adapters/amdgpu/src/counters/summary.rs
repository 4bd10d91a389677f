//! Statistics for each kernel and counter.

use std::{hash::Hash, sync::Arc};

use hashbrown::HashMap;
use serde::Serialize;

use super::{
    Error,
    names::{self, channel_order},
    records::Records,
};
use crate::store::Store;

/// Which kernels and counters to show. A name passes if it contains any of the texts given for
/// its kind, in either letter case, or if none was given.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    kernels: Vec<String>,
    counters: Vec<String>,
}

impl Filter {
    /// Lets through the kernels whose names contain `text`.
    #[must_use]
    pub fn kernel(mut self, text: &str) -> Self {
        self.kernels.push(names::without_descriptor(text).to_lowercase());
        self
    }

    /// Lets through the counters whose names contain `text`.
    #[must_use]
    pub fn counter(mut self, text: &str) -> Self {
        self.counters.push(text.to_lowercase());
        self
    }

    pub(super) fn picks_kernels(&self) -> bool {
        !self.kernels.is_empty()
    }

    pub(super) fn has_kernel(&self, name: &str) -> bool {
        matches_any(&self.kernels, name)
    }

    pub(super) fn has_counter(&self, name: &str) -> bool {
        matches_any(&self.counters, name)
    }
}

/// A store's values, by kernel and counter.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// Sorted by name.
    pub kernels: Vec<KernelSummary>,
}

/// One kernel's values.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct KernelSummary {
    /// The kernel's whole name.
    pub name: String,
    /// Sorted by name, with `X[2]` before `X[10]`.
    pub counters: Vec<CounterSummary>,
}

/// One counter's finite values in one kernel, each summed over the counter's instances. With none,
/// `mean`, `min` and `max` are NaN.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct CounterSummary {
    /// The counter's name.
    pub name: String,
    /// How many there are.
    pub count: u64,
    /// Their sum, with rounding errors compensated.
    pub sum: f64,
    /// Their mean.
    pub mean: f64,
    /// The least.
    pub min: f64,
    /// The greatest.
    pub max: f64,
    /// How many more were NaN or infinite.
    pub non_finite: u64,
}

/// Summarizes the values that pass `filter`. Damaged stretches are passed over:
/// [`Store::condition`] lists them.
///
/// # Errors
///
/// [`Error::Store`] if the store cannot be read.
pub fn summarize(store: &Store, filter: &Filter) -> Result<Summary, Error> {
    let (mut kernels, mut counters) =
        (CachedFilter::new(&filter.kernels), CachedFilter::new(&filter.counters));
    let mut totals: HashMap<_, HashMap<_, Totals>> = HashMap::new();
    let mut records = Records::new(store);
    while let Some(kernel) = records.next()? {
        if kernels.passes(kernel, || records.kernels[kernel].clone()) {
            let totals = totals.entry(kernel).or_default();
            for instances in records.record.values.chunk_by(|a, b| a.0 == b.0) {
                let (counter, value) = (instances[0].0, instances.iter().map(|it| it.1).sum());
                if counters.passes(counter, || records.counter_name(counter)) {
                    totals.entry(counter).or_insert(Totals::EMPTY).add(value);
                }
            }
        }
    }

    let mut kernels = Vec::new();
    for (kernel, totals) in totals.into_iter().filter(|(_, totals)| !totals.is_empty()) {
        let mut counters: Vec<_> =
            totals.iter().map(|(&id, of)| of.finish(&records.counter_name(id))).collect();
        counters.sort_unstable_by(|a, b| channel_order(&a.name).cmp(&channel_order(&b.name)));
        kernels.push(KernelSummary { name: records.kernels[kernel].to_string(), counters });
    }
    kernels.sort_unstable_by(|a, b| a.name.cmp(&b.name));
    Ok(Summary { kernels })
}

/// Tests each name once.
struct CachedFilter<'a, Id> {
    texts: &'a [String],
    verdicts: HashMap<Id, bool>,
}

impl<'a, Id: Hash + Eq> CachedFilter<'a, Id> {
    fn new(texts: &'a [String]) -> Self {
        Self { texts, verdicts: HashMap::new() }
    }

    fn passes(&mut self, id: Id, name: impl FnOnce() -> Arc<str>) -> bool {
        self.texts.is_empty()
            || *self.verdicts.entry(id).or_insert_with(|| matches_any(self.texts, &name()))
    }
}

fn matches_any(texts: &[String], name: &str) -> bool {
    let name = name.to_lowercase();
    texts.is_empty() || texts.iter().any(|text| name.contains(text))
}

struct Totals {
    count: u64,
    non_finite: u64,
    sum: f64,
    /// What rounding has taken from `sum` (Neumaier's summation).
    lost: f64,
    min: f64,
    max: f64,
}

impl Totals {
    const EMPTY: Self =
        Self { count: 0, non_finite: 0, sum: 0.0, lost: 0.0, min: f64::NAN, max: f64::NAN };

    fn add(&mut self, value: f64) {
        if !value.is_finite() {
            self.non_finite += 1;
            return;
        }
        let sum = self.sum + value;
        let (large, small) =
            if self.sum.abs() >= value.abs() { (self.sum, value) } else { (value, self.sum) };
        self.lost += (large - sum) + small;
        self.sum = sum;
        self.count += 1;
        self.min = self.min.min(value);
        self.max = self.max.max(value);
    }

    fn finish(&self, name: &str) -> CounterSummary {
        let Self { count, non_finite, min, max, .. } = *self;
        let sum = if self.sum.is_finite() { self.sum + self.lost } else { self.sum };
        let mean = sum / count as f64;
        CounterSummary { name: name.into(), count, sum, mean, min, max, non_finite }
    }
}
