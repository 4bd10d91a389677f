//! One CSV file into a store.

use std::{collections::BTreeMap, io::Read, mem};

use csv::StringRecord;
use hashbrown::HashSet;

use super::{
    Counts, Error, accumulators,
    appender::{Appender, Process, Processes, TraceProcesses, Verdict},
    columns::{self, Columns, Shape},
    error::excerpt,
    format::Format,
    lines::{self, Rows, unpacked},
    names,
    number::{self, Values},
};
use crate::store::{self, CounterId, Detail, Dispatch, MAX_VALUES, Store};

/// Appends a CSV file of counters or a kernel trace, plain or gzipped, to `store`, with
/// `dispatch_offset` added to each dispatch id. It streams.
///
/// # Errors
///
/// [`Error::NoHeader`] or [`Error::Row`] for a file that cannot be understood, and [`Error::Input`]
/// or [`Error::Store`] if reading or appending fails. The earlier rows stay appended;
/// [`Import`](super::Import) is all or nothing.
pub fn read_csv(store: &Store, csv: impl Read, dispatch_offset: u64) -> Result<Counts, Error> {
    let (mut processes, mut keep) = (Processes::default(), |_: &_, _: &mut _| Verdict::Keep);
    let mut appender = Appender::new(store, "", dispatch_offset, &mut processes, &mut keep);
    read(&mut unpacked(csv)?, &mut appender)?;
    Ok(appender.finish().counts)
}

pub(super) fn read(csv: &mut dyn Read, appender: &mut Appender<'_>) -> Result<(), Error> {
    let mut rows = Rows::new(csv, columns::is_header)?;
    let mut header = StringRecord::new();
    let line = rows.next(&mut header)?.ok_or(Error::NoHeader)?;
    let columns = Columns::new(&header).map_err(|cause| Error::Row { line, cause })?;
    let mut wide_columns = match &columns.shape {
        Shape::Long { .. } | Shape::Trace => Vec::new(),
        Shape::Wide { counters } => wide_columns(&header, counters, appender.file_name),
    };
    if let Shape::Trace = columns.shape {
        appender.contents.format = Format::TraceCsv;
    }
    let mut reader = Reader {
        appender,
        header: &header,
        columns: &columns,
        line,
        numbers: Values::new(rows.separator),
        dispatch: None,
        values: Vec::new(),
        gathered: 0,
        trace_processes: TraceProcesses::default(),
        with_values: HashSet::new(),
        waiting: BTreeMap::new(),
    };

    let (mut row, mut previous) = (StringRecord::new(), StringRecord::new());
    while let Some(line) = rows.next(&mut row)? {
        reader.line = line;
        let is_header = lines::repeats(&header, &row);
        if is_header {
            reader.trace_processes.start_another();
        }
        if is_header || !lines::is_data(&row, columns.named, line)? {
            continue;
        }
        if let Shape::Long { name, value } = columns.shape {
            let same = |column| previous.get(column) == row.get(column);
            if !columns.of_dispatch().all(same) || reader.values.len() == MAX_VALUES {
                reader.start_record(&row)?;
            }
            if let Some(value) = reader.value(&row, value)? {
                let counter = reader.counter(names::from_cell(&row[name]))?;
                reader.values.push((counter, value));
            }
            mem::swap(&mut row, &mut previous);
        } else {
            reader.start_record(&row)?;
            wide_columns.iter_mut().try_for_each(|wide| reader.wide_cell(&row, wide))?;
        }
    }
    if let Some((line, cause)) = reader.numbers.unsettled() {
        return Err(Error::Row { line, cause });
    }
    reader.end_record()?;
    // A pass that measured nothing would look like a kernel trace, and displace the other passes.
    if reader.gathered > 0 {
        for dispatch in mem::take(&mut reader.waiting).into_values().flatten() {
            reader.appender.append(&dispatch, &mut reader.values)?;
        }
    }
    let counts = &mut reader.appender.contents.counts;
    counts.rounded = reader.numbers.rounded;
    for WideColumn { column, holds, .. } in wide_columns {
        match holds {
            // One row cannot show whether a word is a remark or a spoilt value.
            Holds::Words(fault) if reader.gathered < 2 => return Err(fault),
            Holds::Words(_) => counts.text_columns.push(header[column].into()),
            _ => {}
        }
    }
    Ok(())
}

struct WideColumn {
    column: usize,
    name: String,
    holds: Holds,
}

fn wide_columns(header: &StringRecord, counters: &[usize], file_name: &str) -> Vec<WideColumn> {
    let names: Vec<_> = counters.iter().map(|&column| names::from_cell(&header[column])).collect();
    let named = |(&column, &name): (_, &&str)| WideColumn {
        column,
        name: name.into(),
        holds: Holds::Nothing,
    };
    let mut columns: Vec<_> = counters.iter().zip(&names).map(named).collect();
    for (index, name) in accumulators::new_names(&names, file_name) {
        columns[index].name = name;
    }
    columns
}

/// What a wide file's column has held so far.
enum Holds {
    Nothing,
    Numbers(CounterId),
    /// With the complaint about the first, should a number follow.
    Words(Error),
}

struct Reader<'a, 'b> {
    appender: &'a mut Appender<'b>,
    header: &'a StringRecord,
    columns: &'a Columns,
    line: u64,
    numbers: Values,
    /// The record that is being gathered.
    dispatch: Option<Dispatch>,
    values: Vec<(CounterId, f64)>,
    /// Records that had values, before filtering.
    gathered: u64,
    trace_processes: TraceProcesses,
    /// Passes are told from processes by the counters of their first records. So a dispatch with
    /// only blank values waits until its process has had a record with values.
    with_values: HashSet<Process>,
    waiting: BTreeMap<Process, Vec<Dispatch>>,
}

impl Reader<'_, '_> {
    fn start_record(&mut self, row: &StringRecord) -> Result<(), Error> {
        self.end_record()?;
        let column = self.columns.dispatch;
        let Some((id, true)) = number::integer(row[column].trim()) else {
            return Err(self.cell_fault(row, column, "is not a whole number"));
        };
        let id = self.appender.dispatch_id(id).ok_or_else(|| {
            self.cell_fault(row, column, "is too large to follow the store's dispatch ids")
        })?;
        let kernel = self.appender.store.kernel(names::from_cell(&row[self.columns.kernel]));
        let mut dispatch = Dispatch::new(id, kernel.map_err(|error| self.name_fault(error))?);

        for &(detail, column) in &self.columns.details {
            let Some(value) = self.detail(row, detail, column)? else { continue };
            let is_time = matches!(detail, Detail::Start | Detail::End);
            if is_time && number::is_rounded(&row[column], value) {
                self.appender.contents.counts.rounded_timestamps += 1;
            } else {
                dispatch = dispatch.with(detail, value);
            }
        }
        for &(detail, column) in &self.columns.factors {
            if let Some(factor) = self.detail(row, detail, column)? {
                let product = factor.saturating_mul(dispatch.get(detail).unwrap_or(1));
                dispatch = dispatch.with(detail, product);
            }
        }
        let pid = dispatch.get(Detail::Process);
        let process = match (self.columns.guid, &self.columns.shape) {
            (Some(guid), _) => self.appender.processes.id(row[guid].trim(), pid),
            (None, Shape::Trace) if self.trace_processes.is_copy(&dispatch) => return Ok(()),
            (None, Shape::Trace) => self.trace_processes.id(pid, id),
            (None, _) => None,
        };
        self.dispatch = Some(process.map_or(dispatch, |id| dispatch.with(Detail::Process, id)));
        Ok(())
    }

    fn detail(
        &self,
        row: &StringRecord,
        detail: Detail,
        column: usize,
    ) -> Result<Option<u64>, Error> {
        let mut cell = row[column].trim();
        if number::is_blank(cell) || cell.eq_ignore_ascii_case("nan") {
            return Ok(None);
        }
        if detail == Detail::Agent {
            // rocprofv3 writes `Agent 2`.
            cell = cell.trim_start_matches(|c: char| c.is_ascii_alphabetic()).trim_start();
        }
        let fault = || self.cell_fault(row, column, "is not a plain number from 0 to 2^64 - 1");
        number::integer(cell).map(|(value, _)| Some(value)).ok_or_else(fault)
    }

    fn end_record(&mut self) -> Result<(), Error> {
        let Some(dispatch) = self.dispatch.take() else { return Ok(()) };
        let process = dispatch.get(Detail::Process);
        if self.values.is_empty() {
            let is_trace = matches!(self.columns.shape, Shape::Trace);
            if is_trace || self.with_values.contains(&process) {
                return self.appender.append(&dispatch, &mut self.values);
            }
            self.waiting.entry(process).or_default().push(dispatch);
            return Ok(());
        }
        if let Shape::Long { .. } = self.columns.shape {
            self.appender.name_accumulators(&mut self.values)?;
        } else {
            // A wide file's have been named from its header, which a blank cell cannot mislead.
            self.appender.contents.counts.unnamed_accumulator |=
                self.appender.accumulators.occur_in(&self.values);
        }
        self.gathered += 1;
        self.appender.append(&dispatch, &mut self.values)?;
        if self.with_values.insert(process) {
            for dispatch in self.waiting.remove(&process).unwrap_or_default() {
                self.appender.append(&dispatch, &mut self.values)?;
            }
        }
        Ok(())
    }

    fn wide_cell(&mut self, row: &StringRecord, wide: &mut WideColumn) -> Result<(), Error> {
        let is_word = || row[wide.column].trim_start().starts_with(char::is_alphabetic);
        let held = mem::replace(&mut wide.holds, Holds::Nothing);
        wide.holds = match (self.value(row, wide.column), held) {
            (Ok(None), held) => held,
            (Ok(Some(_)), Holds::Words(fault)) => return Err(fault),
            (Ok(Some(value)), held) => {
                let counter = match held {
                    Holds::Numbers(counter) => counter,
                    _ => self.counter(&wide.name)?,
                };
                self.values.push((counter, value));
                Holds::Numbers(counter)
            }
            (Err(fault), Holds::Nothing) if is_word() => Holds::Words(fault),
            (Err(_), held @ Holds::Words(_)) if is_word() => held,
            (Err(fault), _) => return Err(fault),
        };
        Ok(())
    }

    fn value(&mut self, row: &StringRecord, column: usize) -> Result<Option<f64>, Error> {
        let cell = row[column].trim();
        if number::is_blank(cell) {
            self.appender.contents.counts.blank += 1;
            return Ok(None);
        }
        let value = self.numbers.parse(cell, self.line);
        value.map(Some).map_err(|cause| self.cell_fault(row, column, &cause))
    }

    fn counter(&mut self, name: &str) -> Result<CounterId, Error> {
        if name.is_empty() {
            return Err(self.fault("the value has no counter name".into()));
        }
        self.appender.counter(name).map_err(|error| self.name_fault(error))
    }

    fn fault(&self, cause: String) -> Error {
        Error::Row { line: self.line, cause }
    }

    fn cell_fault(&self, row: &StringRecord, column: usize, cause: &str) -> Error {
        let (cell, name) = (excerpt(&row[column]), excerpt(&self.header[column]));
        self.fault(format!("{cell} in column {name} {cause}"))
    }

    fn name_fault(&self, error: store::Error) -> Error {
        match error {
            store::Error::NameTooLong | store::Error::TooManyNames => self.fault(error.to_string()),
            _ => error.into(),
        }
    }
}
