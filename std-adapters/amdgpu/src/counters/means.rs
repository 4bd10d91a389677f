//! One kernel's counters, each averaged over the records that have it.

use hashbrown::HashMap;

use crate::store::CounterId;

/// Several times the passes of a full profile. Blank cells can make any number of lists.
const MAX_PASSES: usize = 128;

/// One counter, added up over some records. One that a record has several times in a row has that
/// many instances.
struct Sum {
    /// One for each instance, or only their total once two records disagree on how many there are.
    instances: Vec<f64>,
    records: u64,
}

#[derive(Default)]
pub(super) struct Sums(HashMap<CounterId, Sum>);

impl Sums {
    fn add(&mut self, values: &[(CounterId, f64)], records: u64) {
        for run in values.chunk_by(|a, b| a.0 == b.0) {
            self.add_instances(run[0].0, run.iter().map(|value| value.1), records);
        }
    }

    fn add_instances(
        &mut self,
        counter: CounterId,
        more: impl ExactSizeIterator<Item = f64>,
        records: u64,
    ) {
        let fresh = || Sum { instances: vec![0.0; more.len()], records: 0 };
        let sum = self.0.entry(counter).or_insert_with(fresh);
        sum.records += records;
        if sum.instances.len() == more.len() {
            sum.instances.iter_mut().zip(more).for_each(|(sum, more)| *sum += more);
        } else {
            sum.instances = vec![sum.instances.iter().copied().chain(more).sum()];
        }
    }

    /// The mean of each instance.
    pub fn means(&self, counter: CounterId) -> Option<Vec<f64>> {
        let Sum { instances, records } = self.0.get(&counter)?;
        Some(instances.iter().map(|sum| sum / *records as f64).collect())
    }

    /// Replaces a counter's mean.
    pub fn set(&mut self, counter: CounterId, mean: Option<f64>) {
        self.0.remove(&counter);
        self.0.extend(mean.map(|mean| (counter, Sum { instances: vec![mean], records: 1 })));
    }

    pub fn count(&self, counter: CounterId) -> u64 {
        self.0.get(&counter).map_or(0, |sum| sum.records)
    }

    /// Each counter's mean, with its instances added up.
    pub fn totals(&self) -> impl Iterator<Item = (CounterId, f64)> {
        self.0.keys().filter_map(|&counter| Some((counter, self.means(counter)?.iter().sum())))
    }
}

/// Takes out NaN and infinite values, and with each the other instances of its counter, which would
/// give too small a sum and move up a place.
pub(super) fn keep_finite(values: &mut Vec<(CounterId, f64)>) {
    if values.iter().any(|value| !value.1.is_finite()) {
        let counters = values.chunk_by(|a, b| a.0 == b.0);
        let finite = counters.filter(|instances| instances.iter().all(|it| it.1.is_finite()));
        *values = finite.flatten().copied().collect();
    }
}

/// The records that have one list of counters.
pub(super) struct Pass {
    /// Each value is the sum over them.
    sums: Vec<(CounterId, f64)>,
    pub records: u64,
}

impl Pass {
    pub fn counters(&self) -> impl Iterator<Item = CounterId> {
        self.sums.iter().map(|sum| sum.0)
    }

    fn takes(&self, values: &[(CounterId, f64)]) -> bool {
        self.sums.len() == values.len() && self.sums.iter().zip(values).all(|(a, b)| a.0 == b.0)
    }
}

#[derive(Default)]
pub(super) struct Means {
    pub passes: Vec<Pass>,
    /// By a hash of their lists.
    by_key: HashMap<u64, usize>,
    /// The pass to try first.
    last: usize,
    /// The records that found no room among the passes.
    rest: Sums,
}

impl Means {
    pub fn add(&mut self, values: &[(CounterId, f64)]) {
        if !self.passes.get(self.last).is_some_and(|pass| pass.takes(values)) {
            let key = values.iter().fold(0u64, |key, value| {
                (key.rotate_left(5) ^ u64::from(value.0.0))
                    .wrapping_add(1)
                    .wrapping_mul(0x9e37_79b9)
            });
            match self.by_key.get(&key) {
                Some(&pass) if self.passes[pass].takes(values) => self.last = pass,
                None if self.passes.len() < MAX_PASSES => {
                    self.by_key.insert(key, self.passes.len());
                    return self.passes.push(Pass { sums: values.to_vec(), records: 1 });
                }
                _ => return self.rest.add(values, 1),
            }
        }
        let pass = &mut self.passes[self.last];
        pass.sums.iter_mut().zip(values).for_each(|(sum, value)| sum.1 += value.1);
        pass.records += 1;
    }

    pub fn of_passes(&self, passes: impl IntoIterator<Item = usize>) -> Sums {
        let mut sums = Sums::default();
        for pass in passes {
            sums.add(&self.passes[pass].sums, self.passes[pass].records);
        }
        sums
    }

    pub fn of_all(&self) -> Sums {
        let mut sums = self.of_passes(0..self.passes.len());
        for (&counter, more) in &self.rest.0 {
            sums.add_instances(counter, more.instances.iter().copied(), more.records);
        }
        sums
    }
}
