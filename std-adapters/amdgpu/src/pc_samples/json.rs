//! The samples of `*_results.json`, which have addresses.

use std::{io::Read, mem};

use hashbrown::HashMap;
use serde::{Deserialize, de::MapAccess};
use serde_json::Value;
use sigring_core::tally::Tally;

use super::{
    kernels::{self, Entry},
    stacks::{Site, Stacks, State},
};
use crate::counters::{
    Error,
    rocprofv3::json::{self, Field, Flag, Handler, Id, KernelSymbol},
};

/// The hot addresses come first and fit. The rest are counted in a map.
const TALLY_SLOTS: usize = 1 << 13;

#[derive(Deserialize)]
struct Sample {
    record: Record,
    /// Into [`Strings`], or -1.
    inst_index: Option<i64>,
}

#[derive(Deserialize)]
struct Record {
    pc: Pc,
    dispatch_id: Option<Id>,
    wave_issued: Option<Flag>,
    snapshot: Option<Snapshot>,
}

#[derive(Deserialize)]
struct Pc {
    code_object_id: Id,
    code_object_offset: u64,
}

#[derive(Deserialize)]
struct Snapshot {
    stall_reason: Option<Value>,
}

#[derive(Deserialize)]
struct Dispatch {
    dispatch_info: DispatchInfo,
}

#[derive(Deserialize)]
struct DispatchInfo {
    dispatch_id: Id,
    kernel_id: Id,
}

#[derive(Deserialize)]
struct CodeObject {
    code_object_id: Id,
    uri: Option<String>,
    load_base: Option<u64>,
    load_size: Option<u64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Strings {
    pc_sample_instructions: Vec<String>,
    pc_sample_comments: Vec<String>,
}

/// What launched a wave.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Launch {
    Unknown,
    Kernel(u64),
    /// The sample came before the list of dispatches.
    Dispatch(u64),
}

/// All of a sample but its offset. The tally's index stands for one.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Context {
    code_object: u64,
    launch: Launch,
    state: State,
}

#[derive(Default)]
struct Process {
    code_objects: Vec<CodeObject>,
    symbols: Vec<KernelSymbol>,
    strings: Strings,
    /// By dispatch, once that list has come.
    kernels: Option<HashMap<u64, u64>>,
    contexts: HashMap<Context, u32>,
    /// Indices into `strings`, by code object and offset.
    instructions: HashMap<(u64, u64), usize>,
    tally: Box<Tally<TALLY_SLOTS>>,
    /// What the tally had no room for, by its keys.
    overflow: HashMap<(u32, u64), u64>,
}

impl Process {
    fn count(&mut self, Sample { record, inst_index }: Sample) -> Result<(), Error> {
        let (code_object, offset) = (record.pc.code_object_id.0, record.pc.code_object_offset);
        let launch = match (record.dispatch_id, &self.kernels) {
            (Some(id), Some(kernels)) => kernels.get(&id.0).copied().map(Launch::Kernel),
            (id, _) => id.map(|id| Launch::Dispatch(id.0)),
        };
        let state = match (record.wave_issued, record.snapshot.and_then(|it| it.stall_reason)) {
            (None, _) => State::Unknown,
            (Some(Flag(true)), _) => State::Issued,
            (_, Some(Value::String(name))) => State::stalled(&name),
            (_, number) => State::stalled(&number.map(|it| it.to_string()).unwrap_or_default()),
        };
        let context = Context { code_object, launch: launch.unwrap_or(Launch::Unknown), state };
        let next = self.contexts.len() as u32;
        let index = *self.contexts.entry(context).or_insert(next);
        if !self.tally.add(index, offset) {
            *self.overflow.entry((index, offset)).or_default() += 1;
        }
        if let Some(instruction) = inst_index.and_then(|index| index.try_into().ok()) {
            self.instructions.entry((code_object, offset)).or_insert(instruction);
        }
        Ok(())
    }

    fn finish(self, stacks: &mut Stacks) -> Result<(), Error> {
        let objects: HashMap<_, _> =
            self.code_objects.iter().map(|it| (it.code_object_id.0, it)).collect();
        let symbols: HashMap<_, _> = self.symbols.iter().map(|it| (it.kernel_id.0, it)).collect();
        let entries = self.symbols.iter().filter_map(|symbol| {
            let object = objects.get(&symbol.code_object_id?.0)?;
            Some(Entry {
                code_object: object.code_object_id.0,
                offset: symbol.kernel_address?.0.checked_sub(object.load_base?)?,
                end: object.load_size.unwrap_or(u64::MAX),
                kernel: symbol.kernel_id.0,
            })
        });
        let contexts: HashMap<_, _> = self.contexts.iter().map(|(it, index)| (index, it)).collect();
        let counts = self.tally.iter().map(|entry| ((entry.index, entry.address), entry.count));
        let mut counts: Vec<_> = counts.chain(self.overflow).collect();
        counts.sort_unstable();
        let addresses = counts.iter().map(|((index, at), _)| (contexts[index].code_object, *at));
        let by_address = kernels::find(entries.collect(), addresses)?;

        for (&((index, offset), count), by_address) in counts.iter().zip(by_address) {
            let Context { code_object, launch, state } = contexts[&index];
            let launched = match launch {
                Launch::Unknown => None,
                Launch::Kernel(id) => Some(id),
                Launch::Dispatch(id) => self.kernels.as_ref().and_then(|it| it.get(id)),
            };
            // A function that kernels call lies between them, so there the dispatch knows better.
            let launched = launched.and_then(|id| symbols.get(id)).filter(|symbol| {
                by_address.is_none() || symbol.code_object_id.is_some_and(|id| id.0 == *code_object)
            });
            let kernel = launched.or_else(|| symbols.get(&by_address?));
            let instruction = self.instructions.get(&(*code_object, offset));
            let [instruction, comment] =
                [&self.strings.pc_sample_instructions, &self.strings.pc_sample_comments]
                    .map(|texts| instruction.and_then(|&it| texts.get(it)).map_or("", |it| it));
            let object =
                name(*code_object, objects.get(code_object).and_then(|it| it.uri.as_deref()));
            let kernel = kernel.map_or("", |symbol| symbol.name());
            let address = Some((object.as_str(), offset));
            stacks.add(Site { kernel, address, instruction, comment }, state, count);
        }
        Ok(())
    }
}

/// A code object's file. The URI of one in memory has a pid and an address, which differ in each run.
fn name(id: u64, uri: Option<&str>) -> String {
    match uri.and_then(|uri| uri.strip_prefix("file://")?.split(['#', '?']).next()) {
        Some(path) => path.into(),
        None if id == 0 => "[no code object]".into(),
        None => format!("[code object {id}]"),
    }
}

struct Reader<'a> {
    process: Process,
    stacks: &'a mut Stacks,
}

pub(super) fn add(input: impl Read, stacks: &mut Stacks) -> Result<(), Error> {
    json::read(input, &mut Reader { process: Process::default(), stacks })
}

impl Handler for Reader<'_> {
    fn field<'de, A: MapAccess<'de>>(
        &mut self,
        name: &str,
        value: Field<'_, A>,
    ) -> Result<bool, A::Error> {
        let process = &mut self.process;
        match name {
            "code_objects" => value.read_into(&mut process.code_objects),
            "kernel_symbols" => value.read_into(&mut process.symbols),
            "strings" => value.read_into(&mut process.strings),
            "kernel_dispatch" => {
                let kernels = process.kernels.get_or_insert_default();
                value.for_each(|Dispatch { dispatch_info: it }| {
                    kernels.insert(it.dispatch_id.0, it.kernel_id.0);
                    Ok(())
                })
            }
            "pc_sample_host_trap" | "pc_sample_stochastic" => {
                value.for_each(|it| process.count(it))
            }
            _ => Ok(false),
        }
    }

    fn end_process(&mut self) -> Result<(), Error> {
        mem::take(&mut self.process).finish(self.stacks)
    }
}
