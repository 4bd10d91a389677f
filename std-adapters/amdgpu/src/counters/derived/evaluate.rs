//! The values of a graph's nodes for one kernel.

use std::collections::{BTreeMap, BTreeSet};

use hashbrown::HashMap;

use super::{
    expression::{Operator, Reduction},
    graph::{Graph, Node},
};
use crate::{
    counters::{means::Sums, names, records::CounterIds},
    store::CounterId,
};

/// The names under which a store may have a counter, or a metric that the profiler worked out.
pub(super) struct Columns {
    pub plain: CounterId,
    pub sum: CounterId,
    pub instances: Vec<CounterId>,
    /// For `NAME[n]`: `NAME` and n, for a store that has the instances side by side under that name.
    pub place: Option<(CounterId, usize)>,
    /// Made up, for each record's least and greatest instance.
    pub extremes: [CounterId; 2],
}

/// The columns of each node that has some. A counter's name may be saved as `Tcc Hit` too; a
/// metric's may not, since `LDSBankConflict` and `LdsBankConflict` differ.
pub(super) fn columns(graph: &Graph<'_>, ids: &mut CounterIds) -> Vec<Option<Columns>> {
    let folded = |name: &str| name.to_ascii_uppercase().replace(' ', "_");
    let mut stored: Vec<_> = ids.by_name.iter().map(|(name, &id)| (id, name.clone())).collect();
    stored.sort_unstable();
    let (mut alike, mut instances) = (HashMap::new(), HashMap::<_, BTreeMap<_, _>>::new());
    for (id, name) in stored {
        match names::instance(&name) {
            Some((counter, number)) => {
                instances.entry(folded(counter)).or_default().entry(number).or_insert(id)
            }
            None => alike.entry(folded(&name)).or_insert(id),
        };
    }
    let columns = graph.nodes.iter().map(|node| {
        let name = name_of(node)?;
        let mut id = |name: &str| {
            let is_exact = ids.by_name.contains_key(name) || matches!(node, Node::Defined(..));
            alike.get(&folded(name)).filter(|_| !is_exact).copied().unwrap_or_else(|| ids.id(name))
        };
        Some(Columns {
            plain: id(&name),
            sum: id(&format!("{name}_sum")),
            instances: instances
                .get(&folded(&name))
                .into_iter()
                .flatten()
                .map(|it| *it.1)
                .collect(),
            place: names::instance(&name).map(|(counter, number)| (id(counter), number as usize)),
            extremes: ["min", "max"].map(|which| id(&format!("reduce({name},{which})"))),
        })
    });
    columns.collect()
}

fn name_of(node: &Node<'_>) -> Option<String> {
    match *node {
        Node::Counter(name) | Node::Defined(name, _) => Some(name.into()),
        Node::Accumulate(counter, resolution) => Some(resolution.name_for(counter)),
        _ => None,
    }
}

#[derive(Clone)]
enum Instances {
    /// A constant, or the result of a reduction.
    One,
    Each(Vec<f64>),
    /// Only their sum is known, as in a CSV file of rocprofv3.
    Summed,
    /// Not even their sum is known: that of a product is not the product of the sums.
    Unknown,
}

#[derive(Clone)]
struct Value {
    /// With each counter's instances added up. NaN after a division by zero.
    total: f64,
    instances: Instances,
    /// It took a sum over the XCDs to be spread evenly.
    is_estimate: bool,
}

/// What a metric's value rests on.
#[derive(Default)]
pub(super) struct Basis {
    pub columns: Vec<CounterId>,
    pub missing: Vec<String>,
}

pub(super) struct Evaluation<'a> {
    graph: &'a Graph<'a>,
    columns: &'a [Option<Columns>],
    /// How many XCDs the GPU has, if that is known.
    dies: Option<f64>,
    values: Vec<Option<Value>>,
    /// The columns that each node was read from. A node that has some did not use its operands.
    read: Vec<Vec<CounterId>>,
}

impl<'a> Evaluation<'a> {
    pub fn new(
        graph: &'a Graph<'a>,
        columns: &'a [Option<Columns>],
        dies: Option<f64>,
        sums: &Sums,
    ) -> Self {
        let mut this = Self { graph, columns, dies, values: Vec::new(), read: Vec::new() };
        for (node, columns) in graph.nodes.iter().zip(columns) {
            let worked_out = this.work_out(node, sums);
            let is_exact = worked_out.as_ref().is_some_and(|value| !value.is_estimate);
            let stored = columns.as_ref().filter(|_| !is_exact).and_then(|it| read(it, sums));
            let (value, read) =
                stored.map_or((worked_out, Vec::new()), |(value, read)| (Some(value), read));
            this.values.push(value);
            this.read.push(read);
        }
        this
    }

    pub fn value(&self, node: usize) -> Option<f64> {
        // Adding zero turns -0 into 0.
        self.values[node].as_ref().map(|value| value.total + 0.0).filter(|total| total.is_finite())
    }

    pub fn basis(&self, root: usize, notes: &mut BTreeSet<String>) -> Basis {
        let mut basis = Basis::default();
        self.graph.walk(root, |node| {
            basis.columns.extend(&self.read[node]);
            if self.values[node].is_none() {
                let missing = self.lacks(node);
                let goes_on = missing.is_none();
                basis.missing.extend(missing.filter(|name| !basis.missing.contains(name)));
                return goes_on;
            }
            if let Node::Reduce(reduction, operand) = self.graph.nodes[node]
                && self.values[root].is_some()
            {
                notes.extend(self.caveat(reduction, operand));
            }
            self.read[node].is_empty()
        });
        basis
    }

    fn work_out(&self, node: &Node<'_>, sums: &Sums) -> Option<Value> {
        match *node {
            Node::Number(total) => {
                Some(Value { total, instances: Instances::One, is_estimate: false })
            }
            Node::Apply(operator, left, right) => {
                Some(apply(operator, self.values[left].as_ref()?, self.values[right].as_ref()?))
            }
            Node::Reduce(reduction, operand) => self.reduce(reduction, operand, sums),
            Node::Defined(_, body) => self.values[body].clone(),
            Node::Constant(_) | Node::Counter(_) | Node::Accumulate(..) | Node::ByDimension(_) => {
                None
            }
        }
    }

    fn reduce(&self, reduction: Reduction, operand: usize, sums: &Sums) -> Option<Value> {
        let value = self.values[operand].as_ref()?;
        let columns = self.columns[operand].as_ref().filter(|_| !self.read[operand].is_empty());
        let by_record = |which: usize| Some(sums.means(columns?.extremes[which])?[0]);
        let total = match (&value.instances, reduction) {
            (Instances::Each(each), Reduction::Sum) if columns.is_none() => each.iter().sum(),
            (Instances::Unknown, _) => return None,
            (Instances::One, _) | (_, Reduction::Sum) => value.total,
            (Instances::Each(each), Reduction::Mean) => {
                each.iter().sum::<f64>() / each.len() as f64
            }
            (Instances::Each(each), Reduction::Min) => {
                by_record(0).or(fold(Operator::Min, each))?
            }
            (Instances::Each(each), Reduction::Max) => {
                by_record(1).or(fold(Operator::Max, each))?
            }
            (Instances::Summed, _) if self.is_per_die(operand) => value.total / self.dies?,
            (Instances::Summed, _) => return None,
        };
        let is_estimate = value.is_estimate || self.caveat(reduction, operand).is_some();
        Some(Value { total, instances: Instances::One, is_estimate })
    }

    /// Each XCD has one GRBM. They all see the same dispatch, so they count nearly alike.
    fn is_per_die(&self, node: usize) -> bool {
        matches!(self.graph.nodes[node], Node::Counter(name) if name.starts_with("GRBM_"))
    }

    fn caveat(&self, reduction: Reduction, operand: usize) -> Option<String> {
        let is_summed = matches!(self.values[operand].as_ref()?.instances, Instances::Summed);
        let is_divided = reduction != Reduction::Sum && is_summed && self.is_per_die(operand);
        let dies = self.dies.filter(|&dies| is_divided && dies != 1.0)?;
        let name = name_of(&self.graph.nodes[operand])?;
        Some(format!("{name} is a sum over {dies} XCDs, so one is taken to have 1/{dies} of it"))
    }

    /// The counters below `node` whose instances are not known.
    fn summed_counters(&self, node: usize) -> String {
        let mut names = Vec::new();
        self.graph.walk(node, |node| {
            let instances = self.values[node].as_ref().map(|value| &value.instances);
            let is_unknown = matches!(instances, Some(Instances::Summed | Instances::Unknown));
            let is_read = !self.read[node].is_empty();
            names.extend(name_of(&self.graph.nodes[node]).filter(|_| is_unknown && is_read));
            is_unknown && !is_read
        });
        if names.is_empty() { "counters of one block".into() } else { names.join(" and ") }
    }

    /// What to name for a node without a value, unless that is further down.
    fn lacks(&self, node: usize) -> Option<String> {
        let nodes = &self.graph.nodes;
        let is_counter = |node: usize| matches!(nodes[node], Node::Counter(_));
        match nodes[node] {
            Node::Constant(name) => Some(name.into()),
            // Such as `TCC_HIT_sum`, which is what one asks a profiler for.
            Node::Defined(name, body) => match nodes[body] {
                Node::Reduce(_, operand) if is_counter(operand) && name.ends_with("_sum") => {
                    Some(name.into())
                }
                Node::ByDimension(_) => Some(name.into()),
                _ => None,
            },
            Node::Reduce(_, operand) if self.values[operand].is_some() => {
                Some(match self.is_per_die(operand) {
                    true => "num_xcc".into(),
                    false => format!("each instance of {}", self.summed_counters(operand)),
                })
            }
            Node::ByDimension(_) => Some("values by dimension".into()),
            ref other => name_of(other),
        }
    }
}

fn read(columns: &Columns, sums: &Sums) -> Option<(Value, Vec<CounterId>)> {
    if let Some((counter, number)) = columns.place.filter(|_| sums.count(columns.plain) == 0) {
        // A single value is the sum over the instances.
        let total = *sums.means(counter).filter(|each| each.len() > 1)?.get(number)?;
        let value = Value { total, instances: Instances::Summed, is_estimate: false };
        return Some((value, vec![counter]));
    }
    let present = |id| Some((id, sums.means(id)?));
    let numbered: Vec<_> = columns.instances.iter().copied().filter_map(present).collect();
    let each: Vec<f64> = numbered.iter().map(|(_, means)| means.iter().sum()).collect();
    let mut read: Vec<_> = numbered.iter().map(|(id, _)| *id).collect();
    // A file may have only some of the instances, so the profiler's own sum comes first.
    let whole = present(columns.sum).or(present(columns.plain));
    let total = whole.as_ref().map_or(&each, |(_, means)| means).iter().sum();
    read.extend(whole.as_ref().map(|(id, _)| id));
    let instances = match sums.means(columns.plain) {
        _ if !each.is_empty() => Instances::Each(each),
        Some(repeated) if repeated.len() > 1 => Instances::Each(repeated),
        _ => whole.map(|_| Instances::Summed)?,
    };
    Some((Value { total, instances, is_estimate: false }, read))
}

fn apply(operator: Operator, left: &Value, right: &Value) -> Value {
    use Instances::*;
    let of = |a, b| operator.of(a, b);
    let instances = match (&left.instances, &right.instances) {
        (One, One) => One,
        (Each(each), One) => Each(each.iter().map(|&a| of(a, right.total)).collect()),
        (One, Each(each)) => Each(each.iter().map(|&b| of(left.total, b)).collect()),
        (Each(a), Each(b)) if a.len() == b.len() => {
            Each(a.iter().zip(b).map(|(&a, &b)| of(a, b)).collect())
        }
        // Only a linear operation can be applied to the sums in place of the instances.
        (Summed, Summed | Each(_)) | (Each(_), Summed)
            if matches!(operator, Operator::Add | Operator::Subtract | Operator::Mean) =>
        {
            Summed
        }
        (Summed, One) if matches!(operator, Operator::Multiply | Operator::Divide) => Summed,
        (One, Summed) if operator == Operator::Multiply => Summed,
        _ => Unknown,
    };
    let is_estimate = left.is_estimate || right.is_estimate;
    Value { total: of(left.total, right.total), instances, is_estimate }
}

fn fold(operator: Operator, values: &[f64]) -> Option<f64> {
    values.iter().copied().reduce(|a, b| operator.of(a, b))
}

impl Operator {
    fn of(self, a: f64, b: f64) -> f64 {
        match self {
            _ if a.is_nan() || b.is_nan() => f64::NAN,
            Self::Add => a + b,
            Self::Subtract => a - b,
            Self::Multiply => a * b,
            Self::Divide if b == 0.0 => f64::NAN,
            Self::Divide => a / b,
            Self::Max => a.max(b),
            Self::Min => a.min(b),
            Self::Mean => a.midpoint(b),
        }
    }
}
