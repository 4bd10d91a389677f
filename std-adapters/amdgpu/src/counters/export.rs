//! A store as CSV.

use std::io::{self, BufWriter, Write};

use hashbrown::HashMap;

use super::{Error, columns::DETAILS, names, records::Readable};
use crate::store::{CounterId, KernelId, Record, Store};

/// Writes a row for each value, in a form that [`read_csv`](super::read_csv) reads back exactly.
/// Damaged stretches are passed over: [`Store::condition`] lists them.
///
/// # Errors
///
/// [`Error::Output`] if writing fails, and [`Error::Store`] if the store cannot be read.
pub fn export(store: &Store, out: impl Write) -> Result<(), Error> {
    let mut writer = Writer {
        store,
        out: BufWriter::with_capacity(1 << 16, out),
        kernels: HashMap::new(),
        counters: HashMap::new(),
        details: Vec::new(),
    };
    writer.header().map_err(Error::Output)?;
    let (mut records, mut record) = (Readable::new(store), Record::default());
    while records.read(&mut record)? {
        writer.rows(&record).map_err(Error::Output)?;
    }
    writer.out.flush().map_err(Error::Output)
}

struct Writer<'a, W: Write> {
    store: &'a Store,
    out: BufWriter<W>,
    /// Names as cells. All are quoted, so that a reader that samples the first rows sees quotes.
    kernels: HashMap<KernelId, String>,
    counters: HashMap<CounterId, String>,
    /// How each row of the current record ends.
    details: Vec<u8>,
}

impl<W: Write> Writer<'_, W> {
    fn header(&mut self) -> io::Result<()> {
        let details = DETAILS.map(|detail| detail.1).join(",");
        writeln!(self.out, "Dispatch_Id,Kernel_Name,Counter_Name,Counter_Value,{details}")
    }

    fn rows(&mut self, Record { dispatch, values, .. }: &Record) -> io::Result<()> {
        let Self { store, out, kernels, counters, details } = self;
        details.clear();
        for (detail, ..) in DETAILS {
            details.push(b',');
            dispatch.get(detail).map_or(Ok(()), |value| write!(details, "{value}"))?;
        }
        details.push(b'\n');
        let kernel = kernels
            .entry(dispatch.kernel)
            .or_insert_with(|| names::to_cell(&names::of_kernel(store, dispatch.kernel)));
        for &(id, value) in values {
            let counter =
                counters.entry(id).or_insert_with(|| names::to_cell(&names::of_counter(store, id)));
            // `Debug` is the shortest text that reads back the same. It also keeps the `.0`,
            // without which a reader that samples the first rows would make the column integers.
            write!(out, "{},{kernel},{counter},{value:?}", dispatch.id)?;
            out.write_all(details)?;
        }
        Ok(())
    }
}
