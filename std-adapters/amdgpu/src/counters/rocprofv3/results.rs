//! The dispatches and counter values of `*_results.json`.

use std::{io::Read, mem};

use hashbrown::HashMap;
use serde::{Deserialize, de::MapAccess};

use super::{
    json::{self, Field, Flag, Float, Handler, Id, KernelSymbol, Properties},
    spool::Spool,
    tables::{Agent, Counter, RawDispatch, RawValue, Symbol, Tables, or_unknown, volume},
};
use crate::counters::{
    Error,
    appender::{Appender, numbered},
};

#[derive(Default, Deserialize)]
struct Metadata {
    pid: Option<u64>,
}

#[derive(Deserialize)]
struct CounterInfo {
    id: Id,
    agent_id: Option<Id>,
    name: String,
    expression: Option<String>,
    #[serde(default)]
    is_constant: Flag,
}

#[derive(Default, Deserialize)]
struct Size {
    x: Option<u64>,
    y: Option<u64>,
    z: Option<u64>,
}

#[derive(Deserialize)]
struct DispatchInfo {
    dispatch_id: Id,
    kernel_id: Id,
    agent_id: Option<Id>,
    queue_id: Option<Id>,
    private_segment_size: Option<u64>,
    group_segment_size: Option<u64>,
    #[serde(default)]
    grid_size: Size,
    #[serde(default)]
    workgroup_size: Size,
}

#[derive(Deserialize)]
struct DispatchRecord {
    dispatch_info: DispatchInfo,
    thread_id: Option<u64>,
    correlation_id: Option<Id>,
    start_timestamp: Option<u64>,
    end_timestamp: Option<u64>,
}

#[derive(Deserialize)]
struct CounterRecord {
    thread_id: Option<u64>,
    dispatch_data: DispatchRecord,
    records: Vec<Instance>,
}

#[derive(Deserialize)]
struct Instance {
    counter_id: Id,
    #[serde(default)]
    value: Float,
}

impl DispatchRecord {
    fn raw(&self) -> RawDispatch {
        let (info, id) = (&self.dispatch_info, |id: Option<Id>| or_unknown(id.map(|id| id.0)));
        let size = |size: &Size| volume([size.x, size.y, size.z]);
        RawDispatch {
            id: info.dispatch_id.0,
            kernel: info.kernel_id.0,
            agent: id(info.agent_id),
            queue: id(info.queue_id),
            process: or_unknown(None),
            thread: or_unknown(self.thread_id),
            correlation: id(self.correlation_id),
            start: or_unknown(self.start_timestamp),
            end: or_unknown(self.end_timestamp),
            grid: size(&info.grid_size),
            workgroup: size(&info.workgroup_size),
            lds: or_unknown(info.group_segment_size),
            scratch: or_unknown(info.private_segment_size),
        }
    }
}

/// Records wait for the end of their process, since its tables may follow them.
#[derive(Default)]
struct Process {
    metadata: Metadata,
    tables: Tables,
    with_counters: Spool,
    traced: Spool,
    /// A bit for each dispatch whose counter record has its times, 64 ids to an entry.
    timed: HashMap<u64, u64>,
}

struct Reader<'a, 'b> {
    appender: &'a mut Appender<'b>,
    process: Process,
    counts_by_pid: HashMap<Option<u64>, u64>,
}

pub(in crate::counters) fn read(json: impl Read, appender: &mut Appender<'_>) -> Result<(), Error> {
    let (process, counts_by_pid) = Default::default();
    json::read(json, &mut Reader { appender, process, counts_by_pid })
}

impl Handler for Reader<'_, '_> {
    fn field<'de, A: MapAccess<'de>>(
        &mut self,
        name: &str,
        value: Field<'_, A>,
    ) -> Result<bool, A::Error> {
        let Process { metadata, tables, with_counters, traced, timed } = &mut self.process;
        match name {
            "metadata" => value.read_into(metadata),
            "agents" => value.for_each(|agent: Properties| {
                let id = agent.get("id").and_then(|id| Id::deserialize(id).ok());
                tables.agents.extend(id.map(|id| (id.0, Agent::new(None, &agent))));
                Ok(())
            }),
            "kernel_symbols" => value.for_each(|it: KernelSymbol| {
                let (name, vgprs, sgprs) = (it.name().into(), it.arch_vgpr_count, it.sgpr_count);
                let symbol = Symbol { name, vgprs, accum_vgprs: it.accum_vgpr_count, sgprs };
                tables.symbols.insert(it.kernel_id.0, symbol);
                Ok(())
            }),
            "counters" => value.for_each(|it: CounterInfo| {
                let counter = Counter {
                    name: it.name,
                    agent: it.agent_id.map(|id| id.0),
                    expression: it.expression.unwrap_or_default(),
                    is_constant: it.is_constant.0,
                };
                tables.counters.insert(it.id.0, counter);
                Ok(())
            }),
            "kernel_dispatch" => value.for_each(|it: DispatchRecord| traced.push(&it.raw(), &[])),
            "counter_collection" => value.for_each(|mut it: CounterRecord| {
                let raw = |it: &Instance| RawValue { counter: it.counter_id.0, value: it.value.0 };
                let values: Vec<_> = it.records.iter().map(raw).collect();
                it.dispatch_data.thread_id = it.thread_id;
                let dispatch = it.dispatch_data.raw();
                if it.dispatch_data.end_timestamp.is_some_and(|end| end != 0) {
                    *timed.entry(dispatch.id / 64).or_default() |= 1 << (dispatch.id % 64);
                }
                with_counters.push(&dispatch, &values)
            }),
            _ => Ok(false),
        }
    }

    fn end_process(&mut self) -> Result<(), Error> {
        let Process { metadata, mut tables, mut with_counters, mut traced, timed } =
            mem::take(&mut self.process);
        let earlier = self.counts_by_pid.entry(metadata.pid).and_modify(|it| *it += 1).or_default();
        let process = or_unknown(numbered(metadata.pid, *earlier));
        let mut append = |raw: &RawDispatch, values: &[RawValue]| {
            tables.append(self.appender, &RawDispatch { process, ..*raw }, values)
        };
        with_counters.drain(&mut append)?;
        let is_appended = |id| timed.get(&(id / 64)).is_some_and(|bits| bits >> (id % 64) & 1 != 0);
        traced.drain(|raw, _| if is_appended(raw.id) { Ok(()) } else { append(raw, &[]) })?;
        tables.describe(self.appender);
        Ok(())
    }
}
