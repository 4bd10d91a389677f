//! One CSV file into a store.

use std::{io::Read, mem};

use csv::StringRecord;

use super::{
    Error,
    accumulators::{self, Renamer},
    columns::{self, Columns, Shape},
    error::excerpt,
    lines::{Rows, unpacked},
    names,
    number::{self, Values},
};
use crate::store::{self, CounterId, Detail, Dispatch, MAX_VALUES, Store};

/// What one CSV file held.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counts {
    /// Records appended: one for each run of rows about the same dispatch, or each wide row.
    pub records: u64,
    /// Values in those.
    pub values: u64,
    /// Cells with no value, which are left out.
    pub blank: u64,
    /// Whole numbers above 2^53 that became the nearest `f64`.
    pub rounded: u64,
    /// Columns of a wide file that have words and no numbers, and so are not counters.
    pub text_columns: Vec<String>,
    /// The highest dispatch id, with the offset added.
    pub highest_dispatch_id: Option<u64>,
    /// Values that were left out, because another file of the same run has them.
    pub copies: u64,
    /// Whether an `SQ_ACCUM_PREV_HIRES` kept that name, for want of a sign of what it accumulates.
    pub unnamed_accumulator: bool,
}

/// Appends a counter CSV file, plain or gzipped, to `store`, with `dispatch_offset` added to each
/// dispatch id. It streams. After an error the earlier rows stay appended;
/// [`Import`](super::Import) is all or nothing.
pub fn read_csv(store: &Store, csv: impl Read, dispatch_offset: u64) -> Result<Counts, Error> {
    read_sifted(store, &mut unpacked(csv)?, "", dispatch_offset, &mut |_, _| ())
}

/// Sees each record before it is appended, and takes out the values that are not to be.
type Sift<'a> = &'a mut dyn FnMut(&Dispatch, &mut Vec<(CounterId, f64)>);

pub(super) fn read_sifted(
    store: &Store,
    csv: &mut dyn Read,
    file_name: &str,
    dispatch_offset: u64,
    sift: Sift<'_>,
) -> Result<Counts, Error> {
    let mut rows = Rows::new(csv, columns::is_header)?;
    let mut header = StringRecord::new();
    let line = rows.next(&mut header)?.ok_or(Error::NoHeader)?;
    let columns = Columns::new(&header).map_err(|cause| Error::Row { line, cause })?;
    let mut reader = Reader {
        store,
        header: &header,
        columns: &columns,
        dispatch_offset,
        line,
        numbers: Values::new(rows.separator),
        dispatch: Dispatch::default(),
        values: Vec::new(),
        accumulators: Renamer::new(file_name),
        sift,
        gathered: 0,
        counts: Counts::default(),
    };
    let mut wide_columns = match &columns.shape {
        Shape::Long { .. } => Vec::new(),
        Shape::Wide { counters } => wide_columns(&header, counters, file_name),
    };

    let (mut row, mut previous) = (StringRecord::new(), StringRecord::new());
    while let Some(line) = rows.next(&mut row)? {
        reader.line = line;
        if !reader.is_data(&row)? {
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
    for WideColumn { column, holds, .. } in wide_columns {
        match holds {
            // One row cannot show whether a word is a remark or a spoilt value.
            Holds::Words(fault) if reader.gathered < 2 => return Err(fault),
            Holds::Words(_) => reader.counts.text_columns.push(header[column].into()),
            _ => {}
        }
    }
    Ok(Counts { rounded: reader.numbers.rounded, ..reader.counts })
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
    for (place, name) in accumulators::new_names(&names, file_name) {
        columns[place].name = name;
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

struct Reader<'a, 'sift> {
    store: &'a Store,
    header: &'a StringRecord,
    columns: &'a Columns,
    dispatch_offset: u64,
    line: u64,
    numbers: Values,
    /// The record that is being gathered.
    dispatch: Dispatch,
    values: Vec<(CounterId, f64)>,
    accumulators: Renamer<'a>,
    sift: Sift<'sift>,
    /// Records that had values, before sifting.
    gathered: u64,
    counts: Counts,
}

impl Reader<'_, '_> {
    /// False for an empty row, a comment, and the header again, as `cat` leaves it.
    fn is_data(&self, row: &StringRecord) -> Result<bool, Error> {
        let is_empty = |cell: &str| cell.trim().is_empty();
        let is_comment = row.as_slice().starts_with("# ") && row.len() < self.columns.named;
        let is_header = || row.iter().map(|c| c.trim_start_matches('\u{feff}')).eq(self.header);
        if row.iter().all(is_empty) || is_comment || is_header() {
            return Ok(false);
        }
        let (found, named) = (row.len(), self.columns.named);
        if found < named || !(named..found).all(|column| is_empty(&row[column])) {
            return Err(
                self.fault(format!("the header has {named} cells and this row has {found}"))
            );
        }
        Ok(true)
    }

    fn start_record(&mut self, row: &StringRecord) -> Result<(), Error> {
        self.end_record()?;
        let column = self.columns.dispatch;
        let Some((id, true)) = number::integer(row[column].trim()) else {
            return Err(self.cell_fault(row, column, "is not a whole number"));
        };
        let id = id.checked_add(self.dispatch_offset).ok_or_else(|| {
            self.cell_fault(row, column, "is too large to follow the store's dispatch ids")
        })?;
        let kernel = self.store.kernel(names::from_cell(&row[self.columns.kernel]));
        self.dispatch = Dispatch::new(id, kernel.map_err(|error| self.name_fault(error))?);

        for &(detail, column) in &self.columns.details {
            let mut cell = row[column].trim();
            if number::is_blank(cell) || cell.eq_ignore_ascii_case("nan") {
                continue;
            }
            if detail == Detail::Agent {
                // rocprofv3 writes `Agent 2`.
                cell = cell.trim_start_matches(|c: char| c.is_ascii_alphabetic()).trim_start();
            }
            let (value, _) = number::integer(cell).ok_or_else(|| {
                self.cell_fault(row, column, "is not a plain number from 0 to 2^64 - 1")
            })?;
            self.dispatch = self.dispatch.with(detail, value);
        }
        Ok(())
    }

    fn end_record(&mut self) -> Result<(), Error> {
        if self.values.is_empty() {
            return Ok(());
        }
        let (store, found) = (self.store, self.values.len());
        // A wide file's have been named from its header, which a blank cell cannot mislead.
        self.counts.unnamed_accumulator |= match self.columns.shape {
            Shape::Long { .. } => {
                self.accumulators.rename(store, &mut self.values, |name| store.counter(name))?
            }
            Shape::Wide { .. } => self.accumulators.occur_in(&self.values),
        };
        (self.sift)(&self.dispatch, &mut self.values);
        self.gathered += 1;
        self.counts.copies += (found - self.values.len()) as u64;
        if !self.values.is_empty() {
            store.append(&self.dispatch, &self.values)?;
            let counts = &mut self.counts;
            counts.records += 1;
            counts.values += self.values.len() as u64;
            counts.highest_dispatch_id = counts.highest_dispatch_id.max(Some(self.dispatch.id));
            self.values.clear();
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
            self.counts.blank += 1;
            return Ok(None);
        }
        let value = self.numbers.parse(cell, self.line);
        value.map(Some).map_err(|cause| self.cell_fault(row, column, &cause))
    }

    fn counter(&mut self, name: &str) -> Result<CounterId, Error> {
        if name.is_empty() {
            return Err(self.fault("the value has no counter name".into()));
        }
        let id = self.store.counter(name).map_err(|error| self.name_fault(error))?;
        self.accumulators.note(name, id);
        Ok(id)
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
