//! Derived metrics for each kernel of a store.

use std::collections::BTreeSet;

use hashbrown::{HashMap, HashSet};
use serde::{Serialize, Serializer, ser::SerializeMap};

use super::{
    Definitions,
    evaluate::{self, Columns, Evaluation},
    expression::Reduction,
    graph::{Graph, Node},
};
use crate::{
    counters::{
        Device, Error, Filter, KernelTime,
        duration::{DURATION, duration},
        kernels::Times,
        means::{Means, keep_finite},
        names,
        records::Records,
    },
    store::{CounterId, Record, Store},
};

/// The values of some metrics.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Metrics {
    /// Sorted by name.
    pub kernels: Vec<KernelMetrics>,
    /// What had to be assumed.
    pub notes: Vec<String>,
}

/// One kernel's metrics. It serializes with a map of `metrics`, and one of what is `missing`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct KernelMetrics {
    /// The kernel's whole name.
    pub name: String,
    /// In the order in which they were asked for.
    pub metrics: Vec<MetricValue>,
}

/// One metric in one kernel.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct MetricValue {
    /// The metric's name.
    pub name: String,
    /// `None` if something is missing, or after a division by zero.
    pub value: Option<f64>,
    /// The counters and constants that it lacks.
    pub missing: Vec<String>,
}

impl Serialize for KernelMetrics {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        struct Map<I>(I);
        impl<K: Serialize, V: Serialize, I: Iterator<Item = (K, V)> + Clone> Serialize for Map<I> {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_map(self.0.clone())
            }
        }
        let lacking = self.metrics.iter().filter(|metric| !metric.missing.is_empty());
        let mut map = serializer.serialize_map(Some(3))?;
        map.serialize_entry("name", &self.name)?;
        map.serialize_entry("metrics", &Map(self.metrics.iter().map(|it| (&it.name, it.value))))?;
        map.serialize_entry("missing", &Map(lacking.map(|it| (&it.name, &it.missing))))?;
        map.end()
    }
}

/// Works out each of `requests`, a `NAME` or `NAME=EXPRESSION`, for the kernels that pass `filter`.
///
/// Each counter is averaged over a kernel's dispatches, and the expression is applied to those
/// means. So a rate is weighted by the work, and an amount is that of one dispatch. Where one pass
/// has all of a metric's counters, their values in other passes are not used. Beside counters,
/// `duration_ns` is the time in their passes. Alone, or if those have no times, it is the mean that
/// [`kernels`](crate::counters::kernels) gives.
///
/// ```
/// use sigring_amdgpu::counters::{self, Definitions, Device, Filter};
/// use sigring_store::Store;
///
/// let store = Store::temporary()?;
/// counters::read_csv(&store, &b"Index,KernelName,HITS,MISSES\n0,k,1,3\n1,k,11,1\n"[..], 0)?;
/// let (definitions, device) = (Definitions::default(), Device::of(&store));
/// let rate = ["rate=100*HITS/(HITS+MISSES)"];
/// let found = counters::metrics(&store, &rate, &definitions, &device, &Filter::default())?;
/// assert_eq!(found.kernels[0].metrics[0].value, Some(75.0));
/// # Ok::<(), counters::Error>(())
/// ```
///
/// # Errors
///
/// [`Error::UnknownName`] or [`Error::Metric`] for a request that is unknown or malformed, and
/// otherwise as for [`kernels`](crate::counters::kernels). A metric that lacks a counter is no error.
pub fn metrics(
    store: &Store,
    requests: &[impl AsRef<str>],
    definitions: &Definitions,
    device: &Device,
    filter: &Filter,
) -> Result<Metrics, Error> {
    let mut records = Records::new(store);
    let requests: Vec<_> = requests.iter().map(AsRef::as_ref).collect();
    let stored = records.counters.by_name.keys().flat_map(|name| {
        let counter = names::instance(name).map(|it| it.0).or(name.strip_suffix("_sum"));
        [&**name].into_iter().chain(counter)
    });
    let graph = Graph::new(&requests, definitions, device, &stored.collect())?;
    let columns = evaluate::columns(&graph, &mut records.counters);
    let mut picker = Picker::new(&graph, &columns, records.counters.id(DURATION));

    let (mut means, mut times) = (Vec::new(), picker.duration.map(|_| Times::new(store)));
    while let Some(kernel) = records.next()? {
        if let Some(times) = &mut times {
            times.add(kernel, &records.record)?;
        }
        means.resize_with(records.kernels.len(), Means::default);
        means[kernel].add(picker.pick(&records.record));
    }
    let times = times.map_or(Ok(Vec::new()), |times| times.finish(&records.kernels))?;

    let target = device.target.as_ref().unwrap_or(&definitions.target);
    let is_one_die =
        !target.is_empty() && !["gfx94", "gfx95", "gfx125"].iter().any(|it| target.starts_with(it));
    let dies = device.constants.get("num_xcc").copied().filter(|&dies| dies >= 1.0);
    let dies = dies.or(is_one_die.then_some(1.0));
    let (mut kernels, mut notes) = (Vec::new(), BTreeSet::new());
    for (kernel, name) in records.kernels.iter().enumerate().filter(|it| filter.has_kernel(it.1)) {
        let time = picker.duration.zip(times.get(kernel));
        let metrics = of_kernel(&graph, &columns, dies, &means[kernel], time, &mut notes);
        kernels.push(KernelMetrics { name: name.to_string(), metrics });
    }
    kernels.sort_unstable_by(|a, b| a.name.cmp(&b.name));
    Ok(Metrics { kernels, notes: notes.into_iter().collect() })
}

fn of_kernel(
    graph: &Graph<'_>,
    columns: &[Option<Columns>],
    dies: Option<f64>,
    means: &Means,
    time: Option<(CounterId, &KernelTime)>,
    notes: &mut BTreeSet<String>,
) -> Vec<MetricValue> {
    let sums = means.of_all();
    let evaluate = |passes: Option<&Vec<usize>>, mean_ns: Option<f64>| {
        let mut sums = passes.map_or_else(|| means.of_all(), |it| means.of_passes(it.clone()));
        time.inspect(|&(duration, _)| sums.set(duration, mean_ns));
        Evaluation::new(graph, columns, dies, &sums)
    };
    let mean_ns = time.and_then(|(_, time)| time.mean_ns);
    let overall = evaluate(None, mean_ns);
    let passes: Vec<HashSet<_>> = means.passes.iter().map(|it| it.counters().collect()).collect();
    let mut others = HashMap::new();
    let metrics = graph.roots.iter().map(|&(name, root)| {
        let mut basis = overall.basis(root, notes);
        let time = time.filter(|(duration, _)| basis.columns.contains(duration));
        basis.columns.retain(|&id| time.is_none_or(|(duration, _)| id != duration));
        let is_whole = |&pass: &usize| basis.columns.iter().all(|id| passes[pass].contains(id));
        let whole: Vec<_> = (0..passes.len()).filter(is_whole).collect();
        let records: u64 = whole.iter().map(|&pass| means.passes[pass].records).sum();
        let counts = basis.columns.iter().map(|&id| sums.count(id));
        let (rarest, commonest) = (counts.clone().min(), counts.max());
        // Those passes must leave out no record of the rarest counter, or dispatches would be lost.
        let whole = Some(whole).filter(|_| rarest == Some(records) && commonest > rarest);

        // A count of cycles, say, goes only with the time of the execution that counted it.
        let own_ns = time.filter(|_| rarest.is_some()).and_then(|(duration, _)| {
            let is_used = |&pass: &usize| basis.columns.iter().any(|id| passes[pass].contains(id));
            let used = whole.clone().unwrap_or_else(|| (0..passes.len()).filter(is_used).collect());
            Some(means.of_passes(used).means(duration)?[0])
        });
        let mut value = overall.value(root);
        if basis.missing.is_empty() && (whole.is_some() || own_ns.is_some()) {
            let evaluation = (others.entry((whole, own_ns.map(f64::to_bits))))
                .or_insert_with_key(|(whole, _)| evaluate(whole.as_ref(), own_ns.or(mean_ns)));
            value = evaluation.value(root);
        }
        MetricValue { name: name.into(), value, missing: basis.missing }
    });
    metrics.collect()
}

/// Takes from a record the values that the metrics use, and adds those that are made up.
struct Picker {
    /// With the index in `extremes` of a counter whose least or greatest instance is asked for.
    wanted: HashMap<CounterId, Option<usize>>,
    extremes: Vec<[CounterId; 2]>,
    duration: Option<CounterId>,
    /// The counters of the last record, and the indices of those that are wanted.
    last: Vec<CounterId>,
    indices: Vec<(usize, Option<usize>)>,
    ranges: Vec<Option<(f64, f64)>>,
    picked: Vec<(CounterId, f64)>,
}

impl Picker {
    fn new(graph: &Graph<'_>, columns: &[Option<Columns>], duration: CounterId) -> Self {
        let all = columns.iter().flatten();
        let ids = all.flat_map(|it| {
            let own = [it.plain, it.sum].into_iter().chain(it.place.map(|(counter, _)| counter));
            own.chain(it.instances.clone())
        });
        let mut wanted: HashMap<_, _> = ids.map(|id| (id, None)).collect();
        let mut extremes = Vec::new();
        for node in &graph.nodes {
            if let Node::Reduce(Reduction::Min | Reduction::Max, operand) = *node
                && let Some(columns) = &columns[operand]
                && !extremes.contains(&columns.extremes)
            {
                let plain = columns.instances.is_empty().then_some(&columns.plain);
                let instances = columns.instances.iter().chain(plain);
                wanted.extend(instances.map(|&id| (id, Some(extremes.len()))));
                extremes.push(columns.extremes);
            }
        }
        // It comes from the timestamps, also where a traced dispatch has it as its value.
        let duration = wanted.remove(&duration).map(|_| duration);
        let (ranges, last, indices) = (vec![None; extremes.len()], Vec::new(), Vec::new());
        Self { wanted, extremes, duration, last, indices, ranges, picked: Vec::new() }
    }

    fn pick(&mut self, Record { dispatch, values, .. }: &Record) -> &[(CounterId, f64)] {
        let counters = || values.iter().map(|value| value.0);
        if !counters().eq(self.last.iter().copied()) {
            self.last.clear();
            self.last.extend(counters());
            self.indices.clear();
            let indices = counters().enumerate();
            self.indices
                .extend(indices.filter_map(|(index, id)| Some((index, *self.wanted.get(&id)?))));
        }
        self.picked.clear();
        self.picked.extend(self.indices.iter().map(|&(index, _)| values[index]));
        keep_finite(&mut self.picked);
        for &(index, extreme) in &self.indices {
            let value = values[index].1;
            if let Some(range) = extreme.map(|extreme| &mut self.ranges[extreme])
                && value.is_finite()
            {
                let (least, greatest) = range.unwrap_or((value, value));
                *range = Some((least.min(value), greatest.max(value)));
            }
        }
        for (&[least, greatest], range) in self.extremes.iter().zip(&mut self.ranges) {
            if let Some(range) = range.take() {
                self.picked.extend([(least, range.0), (greatest, range.1)]);
            }
        }
        self.picked.extend(self.duration.and_then(|id| Some((id, duration(dispatch)? as f64))));
        &self.picked
    }
}
