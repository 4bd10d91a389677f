//! The rocpd database, which rocprofv3 writes by default.
//!
//! A run's tables end in its UUID, and ids are unique only together with the `guid` beside them.
//! `rocpd_info_process` holds the profiled program's environment, secrets included: no query here
//! may name that table.

mod database;

use std::{cmp::Ordering, collections::BTreeMap, path::Path};

use database::{Cells, Database, failed};
use rusqlite::Rows;

use super::{
    json::Properties,
    spool::Spool,
    tables::{Agent, Counter, RawDispatch, RawValue, Symbol, Tables, or_unknown, volume},
};
use crate::{
    counters::{Error, appender::Appender},
    store::MAX_VALUES,
};

const DISPATCHES: &str = "rocpd_kernel_dispatch";

/// Every query starts with these two columns. Dispatches and values have their event next.
const ID: usize = 0;
const GUID: usize = 1;
const EVENT: usize = 2;
const BY_EVENT: [usize; 3] = [EVENT + 1, GUID + 1, ID + 1];

/// The ends of the names of each run's tables.
fn suffixes(database: &Database) -> impl Iterator<Item = &str> {
    let suffixes = database.tables.iter().filter_map(|table| table.strip_prefix(DISPATCHES));
    suffixes.filter(|suffix| database.has_table(&format!("rocpd_info_kernel_symbol{suffix}")))
}

pub fn is_rocpd(path: &Path) -> Result<bool, Error> {
    Ok(suffixes(&Database::open(path)?).next().is_some())
}

/// Those of the processes that loaded kernels.
pub fn guids(path: &Path) -> Result<Vec<String>, Error> {
    let (database, mut guids) = (Database::open(path)?, Vec::new());
    for suffix in suffixes(&database) {
        Run { database: &database, suffix }.scan("info_kernel_symbol", &[], |cells| {
            let guid = cells.text(GUID)?;
            guids.extend(guids.last().is_none_or(|last| *last != guid).then(|| guid.into()));
            Ok(())
        })?;
    }
    Ok(guids)
}

pub(in crate::counters) fn read(path: &Path, appender: &mut Appender<'_>) -> Result<(), Error> {
    let database = Database::open(path)?;
    if suffixes(&database).next().is_none() {
        let cause = format!("not a rocpd database of rocprofv3: it has no table {DISPATCHES}");
        return Err(Error::Format(cause));
    }
    suffixes(&database).try_for_each(|suffix| Run { database: &database, suffix }.read(appender))
}

/// The tables with one suffix.
struct Run<'a> {
    database: &'a Database,
    suffix: &'a str,
}

#[derive(Default)]
struct ByGuid(BTreeMap<String, Tables>);

impl ByGuid {
    fn of(&mut self, cells: &Cells<'_>) -> Result<&mut Tables, Error> {
        Ok(self.0.entry(cells.text(GUID)?.into()).or_default())
    }
}

impl Run<'_> {
    fn table(&self, name: &str) -> String {
        format!("rocpd_{name}{}", self.suffix)
    }

    /// `columns` come after [`ID`] and [`GUID`].
    fn scan(
        &self,
        name: &str,
        columns: &[&str],
        mut take: impl FnMut(Cells<'_>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let (table, columns) = (&self.table(name), [&["id", "guid"], columns].concat());
        let mut query = self.database.select(table, &columns, &[])?;
        let mut rows = query.raw_query();
        while let Some(row) = rows.next().map_err(failed)? {
            take(Cells { table, row })?;
        }
        Ok(())
    }

    fn tables(&self) -> Result<ByGuid, Error> {
        let mut all = ByGuid::default();
        self.scan("info_agent", &["name", "extdata"], |cells| {
            // A metric that lacks a constant asks for it, so a bad description spoils nothing else.
            let properties: Properties =
                serde_json::from_slice(cells.bytes(3)?).unwrap_or_default();
            let agent = Agent::new(Some(&*cells.text(2)?).filter(|it| !it.is_empty()), &properties);
            all.of(&cells)?.agents.insert(cells.required_id(ID)?, agent);
            Ok(())
        })?;
        let columns =
            ["display_name", "kernel_name", "arch_vgpr_count", "accum_vgpr_count", "sgpr_count"];
        self.scan("info_kernel_symbol", &columns, |cells| {
            let symbol = Symbol {
                name: cells.text(if cells.bytes(2)?.is_empty() { 3 } else { 2 })?.into(),
                vgprs: cells.amount(4)?,
                accum_vgprs: cells.amount(5)?,
                sgprs: cells.amount(6)?,
            };
            all.of(&cells)?.symbols.insert(cells.required_id(ID)?, symbol);
            Ok(())
        })?;
        self.scan("info_pmc", &["name", "agent_id", "expression", "is_constant"], |cells| {
            let counter = Counter {
                name: cells.text(2)?.into(),
                agent: cells.id(3)?,
                expression: cells.text(4)?.into(),
                is_constant: cells.id(5)?.is_some_and(|flag| flag != 0),
            };
            all.of(&cells)?.counters.insert(cells.required_id(ID)?, counter);
            Ok(())
        })?;
        Ok(all)
    }

    /// A merge join of dispatches and values, which SQLite sorts in temporary files.
    fn read(&self, appender: &mut Appender<'_>) -> Result<(), Error> {
        let mut all = self.tables()?;
        let (table, value_table) = (&self.table("kernel_dispatch"), &self.table("pmc_event"));
        let mut query = self.database.select(value_table, &VALUE_COLUMNS, &BY_EVENT)?;
        let mut values = Values { table: value_table, rows: query.raw_query(), next: None };
        values.advance()?;
        let has_values = values.next.is_some();
        let order: &[_] = if has_values { &BY_EVENT } else { &[] };
        let mut query = self.database.select(table, &DISPATCH_COLUMNS, order)?;
        let mut rows = query.raw_query();

        // Passes are told from processes by the counters of their first records, so those go first.
        let (mut without_counters, mut guids) = (Spool::default(), BTreeMap::new());
        let mut instances = Vec::new();
        while let Some(row) = rows.next().map_err(failed)? {
            let cells = Cells { table, row };
            let (guid, mut raw) = (cells.text(GUID)?, dispatch(&cells)?);
            raw.process = or_unknown(appender.processes.id(&guid, cells.amount(3)?));
            instances.clear();
            values.take(Some(&event(&cells)?), &mut instances, appender)?;
            if instances.is_empty() && has_values {
                guids.entry(raw.process).or_insert_with(|| guid.into_owned());
                without_counters.push(&raw, &[])?;
            } else {
                all.of(&cells)?.append(appender, &raw, &instances)?;
            }
        }
        values.take(None, &mut instances, appender)?;
        without_counters.drain(|raw, _| {
            all.0.entry(guids[&raw.process].clone()).or_default().append(appender, raw, &[])
        })?;
        all.0.values().for_each(|tables| tables.describe(appender));
        Ok(())
    }
}

#[rustfmt::skip]
const DISPATCH_COLUMNS: [&str; 19] = [
    "id", "guid", "event_id", "pid", "dispatch_id", "kernel_id", "agent_id", "queue_id", "tid",
    "start", "end", "grid_size_x", "grid_size_y", "grid_size_z", "workgroup_size_x",
    "workgroup_size_y", "workgroup_size_z", "group_segment_size", "private_segment_size",
];

fn dispatch(cells: &Cells<'_>) -> Result<RawDispatch, Error> {
    let size = |x| Ok::<_, Error>([cells.amount(x)?, cells.amount(x + 1)?, cells.amount(x + 2)?]);
    Ok(RawDispatch {
        process: or_unknown(None),
        id: cells.required_id(4)?,
        kernel: cells.required_id(5)?,
        agent: or_unknown(cells.id(6)?),
        queue: or_unknown(cells.id(7)?),
        thread: or_unknown(cells.id(8)?),
        correlation: or_unknown(None),
        start: or_unknown(cells.amount(9)?),
        end: or_unknown(cells.amount(10)?),
        grid: volume(size(11)?),
        workgroup: volume(size(14)?),
        lds: or_unknown(cells.amount(17)?),
        scratch: or_unknown(cells.amount(18)?),
    })
}

/// An event's id and GUID, which compare as SQLite sorts them.
type Event<'a> = (Option<i64>, &'a [u8]);

fn event<'a>(cells: &Cells<'a>) -> Result<Event<'a>, Error> {
    Ok((cells.id(EVENT)?.map(u64::cast_signed), cells.bytes(GUID)?))
}

const VALUE_COLUMNS: [&str; 6] = ["id", "guid", "event_id", "pmc_id", "value", "sample_id"];

/// The rows of `rocpd_pmc_event`, sorted by event.
struct Values<'a> {
    table: &'a str,
    rows: Rows<'a>,
    next: Option<ValueRow>,
}

struct ValueRow {
    /// `None` for a streamed value too, which is a sample in time and no total for a dispatch.
    event: Option<i64>,
    guid: Vec<u8>,
    counter: u64,
    /// SQLite stores NaN as NULL.
    value: f64,
}

impl Values<'_> {
    fn advance(&mut self) -> Result<(), Error> {
        let mut guid = self.next.take().map(|last| last.guid).unwrap_or_default();
        if let Some(row) = self.rows.next().map_err(failed)? {
            let cells = Cells { table: self.table, row };
            let (event, bytes) = event(&cells)?;
            bytes.clone_into(&mut guid);
            let event = if cells.id(5)?.is_some() { None } else { event };
            let (counter, value) = (cells.required_id(3)?, cells.number(4)?.unwrap_or(f64::NAN));
            self.next = Some(ValueRow { event, guid, counter, value });
        }
        Ok(())
    }

    /// Takes the values of `event`, and passes over those before it: all, without one.
    fn take(
        &mut self,
        event: Option<&Event<'_>>,
        instances: &mut Vec<RawValue>,
        appender: &mut Appender<'_>,
    ) -> Result<(), Error> {
        let counts = &mut appender.contents.counts;
        while let Some(row) = &self.next {
            let event = event.filter(|_| row.event.is_some());
            match event.map_or(Ordering::Less, |it| (row.event, &*row.guid).cmp(it)) {
                Ordering::Greater => break,
                Ordering::Less => counts.without_dispatch += 1,
                Ordering::Equal if instances.len() == MAX_VALUES => {
                    return Err(Error::Format(format!("a dispatch has over {MAX_VALUES} values")));
                }
                Ordering::Equal => {
                    instances.push(RawValue { counter: row.counter, value: row.value })
                }
            }
            self.advance()?;
        }
        Ok(())
    }
}
