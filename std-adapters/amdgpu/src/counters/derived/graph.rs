//! The metrics that were asked for, with each name resolved once.

use hashbrown::{HashMap, HashSet};

use super::{
    Definitions,
    definitions::{Definition, listed},
    expression::{self, Operator, Reduction, Step},
};
use crate::counters::{Device, Error, accumulators::Resolution, device, duration::DURATION, names};

/// How many definitions may lie between a metric and a counter.
const MAX_DEPTH: usize = 100;
/// ROCm defines this metric for some targets only, though all have the counters of one of its forms.
const L2_CACHE_HIT: &str = "L2CacheHit";
const L2_CACHE_HIT_FORMS: [Form; 2] = [
    Form { counter: "TCC_HIT", expression: "100*TCC_HIT/(TCC_HIT+TCC_MISS)" },
    Form { counter: "GL2C_HIT", expression: "100*GL2C_HIT/(GL2C_HIT+GL2C_MISS)" },
];

struct Form {
    counter: &'static str,
    expression: &'static str,
}

/// Numbers are indices into [`Graph::nodes`], before the node's own.
pub(super) enum Node<'a> {
    Number(f64),
    /// A device constant whose value is not known.
    Constant(&'a str),
    Counter(&'a str),
    Accumulate(&'a str, Resolution),
    Apply(Operator, usize, usize),
    Reduce(Reduction, usize),
    ByDimension(usize),
    /// A metric of the definitions, which a profiler can work out too.
    Defined(&'a str, usize),
}

impl Node<'_> {
    pub fn operands(&self) -> impl DoubleEndedIterator<Item = usize> + use<> {
        let operands = match *self {
            Self::Apply(_, left, right) => [Some(left), Some(right)],
            Self::Reduce(_, only) | Self::ByDimension(only) | Self::Defined(_, only) => {
                [Some(only), None]
            }
            _ => [None, None],
        };
        operands.into_iter().flatten()
    }
}

pub(super) struct Graph<'a> {
    pub nodes: Vec<Node<'a>>,
    /// The name and node of each request, without repeats.
    pub roots: Vec<(&'a str, usize)>,
}

impl<'a> Graph<'a> {
    /// Each request is `NAME` or `NAME=EXPRESSION`. `stored` has the names of further counters.
    pub fn new(
        requests: &[&'a str],
        definitions: &'a Definitions,
        device: &Device,
        stored: &HashSet<&str>,
    ) -> Result<Self, Error> {
        let (mut names, mut own) = (Vec::new(), HashMap::new());
        for request in requests {
            let (name, text) =
                request.split_once('=').map_or((*request, None), |(a, b)| (a, Some(b)));
            let name = name.trim();
            if name.is_empty() {
                return Err(fault(request, "it has no name".into()));
            }
            if text.is_some_and(|text| *own.entry(name).or_insert(text) != text) {
                return Err(fault(name, "it is given two expressions".into()));
            }
            names.push(name);
        }
        let (nodes, resolved, path) = (Vec::new(), HashMap::new(), Vec::new());
        let mut builder = Builder { definitions, device, stored, own, nodes, resolved, path };
        let mut seen = HashSet::new();
        let roots = names.into_iter().filter(|&name| seen.insert(name));
        let roots = roots.map(|name| Ok((name, builder.resolve(name, true)?)));
        Ok(Self { roots: roots.collect::<Result<_, Error>>()?, nodes: builder.nodes })
    }

    /// Visits each node from `root` down once, left to right, and its operands if `visit` says so.
    pub fn walk(&self, root: usize, mut visit: impl FnMut(usize) -> bool) {
        let (mut stack, mut seen) = (vec![root], HashSet::new());
        while let Some(node) = stack.pop() {
            if seen.insert(node) && visit(node) {
                stack.extend(self.nodes[node].operands().rev());
            }
        }
    }
}

pub(super) fn fault(name: &str, cause: String) -> Error {
    Error::Metric { name: name.into(), cause }
}

struct Builder<'a, 'b> {
    definitions: &'a Definitions,
    device: &'b Device,
    stored: &'b HashSet<&'b str>,
    /// The user's expressions. Definitions do not see them.
    own: HashMap<&'a str, &'a str>,
    nodes: Vec<Node<'a>>,
    /// By name, and whether that is one of the user's.
    resolved: HashMap<(&'a str, bool), usize>,
    /// The names that are being resolved, outermost first.
    path: Vec<(&'a str, bool)>,
}

impl<'a> Builder<'a, '_> {
    fn resolve(&mut self, name: &'a str, by_user: bool) -> Result<usize, Error> {
        let own = self.own.get(name).copied().filter(|_| by_user);
        let key = (name, own.is_some());
        if let Some(&node) = self.resolved.get(&key) {
            return Ok(node);
        }
        let constant = self.device.constants.get(name);
        let node = match (own, constant, self.definitions.by_name.get(name)) {
            (Some(text), ..) => self.expand(key, text)?,
            (_, Some(&value), _) => self.push(Node::Number(value)),
            (.., Some(Definition::Derived(text))) => {
                let body = self.expand(key, text)?;
                self.push(Node::Defined(name, body))
            }
            _ if self.is_counter(name) => self.push(Node::Counter(name)),
            _ if device::is_constant(name) => self.push(Node::Constant(name)),
            _ if by_user => {
                let mut forms = L2_CACHE_HIT_FORMS.iter().filter(|_| name == L2_CACHE_HIT);
                let form = forms.find(|form| self.is_counter(form.counter));
                self.expand(key, form.ok_or_else(|| self.unknown(name))?.expression)?
            }
            // The profiler's constants are the only names in lower case.
            _ if name == name.to_lowercase() => self.push(Node::Constant(name)),
            _ => self.push(Node::Counter(name)),
        };
        self.resolved.insert(key, node);
        Ok(node)
    }

    fn expand(
        &mut self,
        key @ (name, by_user): (&'a str, bool),
        text: &'a str,
    ) -> Result<usize, Error> {
        if let Some(start) = self.path.iter().position(|&outer| outer == key) {
            let cycle: Vec<_> = self.path[start..].iter().map(|key| key.0).chain([name]).collect();
            return Err(fault(name, format!("it is defined in a cycle: {}", cycle.join(" uses "))));
        }
        if self.path.len() > MAX_DEPTH {
            return Err(fault(
                self.path[0].0,
                format!("its definitions are nested over {MAX_DEPTH} deep"),
            ));
        }
        self.path.push(key);
        let mut results = Vec::new();
        for step in expression::parse(text).map_err(|cause| fault(name, cause))? {
            let mut operand = || results.pop().expect("the parser puts operands first");
            let node = match step {
                Step::Name(name) => {
                    results.push(self.resolve(name, by_user)?);
                    continue;
                }
                Step::Number(value) => Node::Number(value),
                Step::Accumulate(counter, resolution) => {
                    let is_known =
                        self.is_counter(counter) || self.is_counter(&resolution.name_for(counter));
                    if by_user && !is_known {
                        return Err(self.unknown(counter));
                    }
                    Node::Accumulate(counter, resolution)
                }
                Step::Apply(operator) => {
                    let right = operand();
                    Node::Apply(operator, operand(), right)
                }
                Step::Reduce(reduction) => Node::Reduce(reduction, operand()),
                Step::ByDimension => Node::ByDimension(operand()),
            };
            results.push(self.push(node));
        }
        self.path.pop();
        Ok(results[0])
    }

    fn push(&mut self, node: Node<'a>) -> usize {
        self.nodes.push(node);
        self.nodes.len() - 1
    }

    fn is_counter(&self, name: &str) -> bool {
        let counter = names::instance(name).map_or(name, |(counter, _)| counter);
        let is_hardware =
            |name| matches!(self.definitions.by_name.get(name), Some(Definition::Hardware(_)));
        let accumulated = Resolution::in_name(name)
            .is_some_and(|(counter, _)| is_hardware(counter) || self.stored.contains(counter));
        name == DURATION
            || [name, counter].iter().any(|it| self.stored.contains(it))
            || is_hardware(counter)
            || accumulated
    }

    fn unknown(&self, name: &str) -> Error {
        const SHOWN: usize = 4;
        if let Some(others) = self.definitions.elsewhere.get(name) {
            let (target, others) = (&self.definitions.target, listed(others));
            let cause = format!("it is not defined for {target}, only for {others}");
            return fault(name, cause + "; you can give your own, as NAME=EXPRESSION");
        }
        let known = (self.definitions.by_name.keys().chain(self.device.constants.keys()))
            .map(String::as_str)
            .chain(self.stored.iter().copied().filter(|name| names::instance(name).is_none()))
            .chain(self.own.keys().copied());
        let folded = |name: &str| name.chars().take(100).collect::<String>().to_ascii_lowercase();
        let wanted = folded(name);
        let mut ranked: Vec<_> = known
            .map(|known| {
                let folded = folded(known);
                let likeness = strsim::normalized_damerau_levenshtein(&wanted, &folded);
                (if folded.contains(&wanted) { likeness.max(0.5) } else { likeness }, known)
            })
            .collect();
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(b.1)));
        ranked.dedup();
        let floor = ranked.first().map_or(0.0, |best| 0.7 * best.0);
        let nearest = ranked.iter().take(SHOWN).filter(|it| it.0 >= floor).map(|it| it.1.into());
        Error::UnknownName { name: name.into(), nearest: nearest.collect() }
    }
}
