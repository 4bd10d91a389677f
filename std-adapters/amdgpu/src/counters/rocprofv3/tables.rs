//! One process's kernels, counters and GPUs, which turn its dispatches into records.

use std::collections::{BTreeMap, BTreeSet};

use bytemuck::{Pod, Zeroable};
use hashbrown::{HashMap, HashSet};
use serde_json::{Map, Value};

use crate::{
    counters::{Device, Error, appender::Appender, derived, device},
    store::{self, CounterId, Detail, Dispatch, KernelId},
};

/// In a field of [`RawDispatch`] that the file does not have.
const UNKNOWN: u64 = u64::MAX;

pub(super) fn or_unknown(value: Option<u64>) -> u64 {
    value.unwrap_or(UNKNOWN)
}

/// The work-items in a grid or a workgroup.
pub(super) fn volume([x, y, z]: [Option<u64>; 3]) -> u64 {
    or_unknown(x.and_then(|x| x.checked_mul(y.unwrap_or(1))?.checked_mul(z.unwrap_or(1))))
}

/// A dispatch, with the file's own ids.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct RawDispatch {
    pub id: u64,
    pub kernel: u64,
    pub agent: u64,
    pub queue: u64,
    pub process: u64,
    pub thread: u64,
    pub correlation: u64,
    pub start: u64,
    pub end: u64,
    pub grid: u64,
    pub workgroup: u64,
    pub lds: u64,
    pub scratch: u64,
}

/// One hardware instance of a counter.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct RawValue {
    pub counter: u64,
    pub value: f64,
}

#[derive(Default)]
pub(super) struct Symbol {
    pub name: String,
    pub vgprs: Option<u64>,
    pub accum_vgprs: Option<u64>,
    pub sgprs: Option<u64>,
}

pub(super) struct Counter {
    pub name: String,
    pub agent: Option<u64>,
    /// Empty for a hardware counter.
    pub expression: String,
    pub is_constant: bool,
}

pub(super) struct Agent {
    target: Option<String>,
    numbers: BTreeMap<String, u64>,
}

impl Agent {
    pub fn new(name: Option<&str>, properties: &Map<String, Value>) -> Self {
        let name = name.or_else(|| properties.get("name")?.as_str());
        let numbers = properties.iter().filter_map(|(key, it)| Some((key.clone(), it.as_u64()?)));
        Self {
            target: name.map(str::to_ascii_lowercase).filter(|name| name.starts_with("gfx")),
            numbers: numbers.collect(),
        }
    }
}

#[derive(Default)]
pub(super) struct Tables {
    pub symbols: HashMap<u64, Symbol>,
    pub counters: BTreeMap<u64, Counter>,
    pub agents: HashMap<u64, Agent>,
    /// The store gets only the names that are used: PyTorch loads ten thousand kernels.
    kernel_ids: HashMap<u64, KernelId>,
    counter_ids: HashMap<u64, CounterId>,
    used_agents: BTreeSet<u64>,
    values: Vec<(CounterId, f64)>,
}

impl Tables {
    pub fn append(
        &mut self,
        appender: &mut Appender<'_>,
        raw: &RawDispatch,
        values: &[RawValue],
    ) -> Result<(), Error> {
        let fault = |cause: String| Error::Format(format!("dispatch {}: {cause}", raw.id));
        let name_fault = |error| match error {
            store::Error::NameTooLong | store::Error::TooManyNames => fault(error.to_string()),
            _ => error.into(),
        };
        let id = appender.dispatch_id(raw.id);
        let id = id.ok_or_else(|| fault("its id is too large to follow the store's".into()))?;
        let symbol = self.symbols.get(&raw.kernel);
        let kernel = match (self.kernel_ids.get(&raw.kernel), symbol) {
            (Some(&known), _) => Ok(known),
            (None, Some(symbol)) if !symbol.name.is_empty() => appender.store.kernel(&symbol.name),
            (None, _) => appender.store.kernel(&format!("(kernel {}, no name)", raw.kernel)),
        };
        let kernel = kernel.map_err(name_fault)?;
        self.kernel_ids.insert(raw.kernel, kernel);
        self.used_agents.insert(raw.agent);

        // CSV files number the GPUs in this way.
        let node = self.agents.get(&raw.agent).and_then(|it| it.numbers.get("logical_node_id"));
        let of_symbol = |field: fn(&Symbol) -> Option<u64>| or_unknown(symbol.and_then(field));
        let details = [
            (Detail::Start, raw.start),
            (Detail::End, raw.end),
            (Detail::Agent, *node.unwrap_or(&raw.agent)),
            (Detail::Queue, raw.queue),
            (Detail::Process, raw.process),
            (Detail::Thread, raw.thread),
            (Detail::Correlation, raw.correlation),
            (Detail::GridSize, raw.grid),
            (Detail::WorkgroupSize, raw.workgroup),
            (Detail::LdsSize, raw.lds),
            (Detail::ScratchSize, raw.scratch),
            (Detail::Vgprs, of_symbol(|it| it.vgprs)),
            (Detail::AccumVgprs, of_symbol(|it| it.accum_vgprs)),
            (Detail::Sgprs, of_symbol(|it| it.sgprs)),
        ];
        let known = details.into_iter().filter(|&(_, value)| value != UNKNOWN);
        let dispatch =
            known.fold(Dispatch::new(id, kernel), |it, (key, value)| it.with(key, value));

        for instances in values.chunk_by(|a, b| a.counter == b.counter) {
            let number = instances[0].counter;
            let counter = match (self.counter_ids.get(&number), self.counters.get(&number)) {
                (Some(&known), _) => known,
                (None, Some(counter)) if !counter.name.is_empty() => {
                    appender.counter(&counter.name).map_err(name_fault)?
                }
                (None, _) => return Err(fault(format!("the file does not name counter {number}"))),
            };
            self.counter_ids.insert(number, counter);
            self.values.extend(instances.iter().map(|instance| (counter, instance.value)));
        }
        // A store has a counter's instances side by side.
        self.values.sort_by_key(|value| value.0);
        appender.name_accumulators(&mut self.values)?;
        appender.append(&dispatch, &mut self.values)
    }

    /// Notes the GPUs that ran the dispatches, and the definitions of their counters.
    pub fn describe(&self, appender: &mut Appender<'_>) {
        let is_word = |c: char| c.is_alphanumeric() || c == '_';
        let derived = self.counters.values().filter(|counter| !counter.is_constant);
        let words = derived.clone().flat_map(|it| it.expression.split(|c| !is_word(c)));
        let words: HashSet<_> = words.collect();

        let mut targets = BTreeSet::new();
        for agent in self.used_agents.iter().filter_map(|id| self.agents.get(id)) {
            let constants = (agent.numbers.iter())
                .filter(|(name, _)| device::is_constant(name) || words.contains(name.as_str()))
                .map(|(name, &value)| (name.clone(), value as f64));
            let device = Device { target: agent.target.clone(), constants: constants.collect() };
            appender.contents.notes.insert(device.into_note());
            targets.extend(&agent.target);
        }
        for target in targets {
            let of_target = derived.clone().filter(|counter| {
                let agent = counter.agent.and_then(|id| self.agents.get(&id));
                agent.and_then(|agent| agent.target.as_ref()).is_none_or(|its| its == target)
            });
            let expressions = of_target.map(|it| (it.name.as_str(), it.expression.trim()));
            appender.contents.notes.extend(derived::notes(target, expressions));
        }
    }
}
