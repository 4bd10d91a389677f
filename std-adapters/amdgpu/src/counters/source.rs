//! Reading one file of any format, and what a store remembers of it.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read, Write},
    path::Path,
};

use serde::{Deserialize, Serialize};

use super::{
    Error,
    appender::{Appender, Processes, Verdict},
    fingerprint::Fingerprint,
    format::Format,
    lines::{self, unpacked},
    reader,
    rocprofv3::{self, rocpd},
};
use crate::store::{Dispatch, Store};

pub(super) const NOT_IN_PLACE: &str =
    "it is a database, which SQLite reads only from a plain file: unpack or save it first";

/// A file that was imported into a store.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Source {
    /// Its name, without the folder.
    #[serde(rename = "imported")]
    pub name: String,
    /// Its length, unpacked.
    pub bytes: u64,
    /// The CRC-32 of those bytes.
    pub crc32: u32,
    /// What was added to its dispatch ids, to put them above those already in the store. The
    /// passes of one run share it.
    pub dispatch_offset: u64,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) processes: Vec<Fingerprint>,
}

/// The files that were imported into `store`, oldest first.
pub fn sources(store: &Store) -> Vec<Source> {
    store.notes().iter().filter_map(|note| serde_json::from_str(note).ok()).collect()
}

/// The length and CRC-32 of a file's unpacked bytes.
pub(crate) type Checksum = (u64, u32);

/// `progress` is told how many more bytes have been read.
pub(super) fn read(
    path: &Path,
    appender: &mut Appender<'_>,
    progress: &mut dyn FnMut(u64),
) -> Result<Checksum, Error> {
    measure(path, progress, |bytes| {
        let (format, mut bytes) = Format::sniff(bytes)?;
        appender.contents.format = format;
        match format {
            Format::Rocpd if !is_plain_file(path)? => Err(Error::Format(NOT_IN_PLACE.into())),
            Format::Rocpd => {
                rocpd::read(path, appender)?;
                io::copy(&mut bytes, &mut io::sink()).map(drop).map_err(Error::Input)
            }
            Format::Json => rocprofv3::read_json(bytes, appender),
            Format::CounterCsv | Format::TraceCsv => reader::read(&mut bytes, appender),
        }
    })
}

/// Shows each record's dispatch to `visit`, and returns a store that has only their names.
pub(crate) fn for_each_dispatch(
    path: &Path,
    mut visit: impl FnMut(&Dispatch),
) -> Result<Store, Error> {
    let (store, mut processes) = (Store::temporary()?, Processes::default());
    let mut on_record = |dispatch: &_, values: &mut Vec<_>| {
        visit(dispatch);
        values.clear();
        Verdict::Keep
    };
    read(path, &mut Appender::new(&store, "", 0, &mut processes, &mut on_record), &mut drop)?;
    Ok(store)
}

pub(crate) fn checksum(path: &Path) -> Result<Checksum, Error> {
    measure(path, &mut drop, |bytes| {
        io::copy(bytes, &mut io::sink()).map(drop).map_err(Error::Input)
    })
}

/// The longest of `earlier` whose bytes the file starts with, and goes on after.
pub(super) fn longest_prefix<'a>(
    path: &Path,
    mut earlier: Vec<&'a Source>,
) -> Result<Option<&'a Source>, Error> {
    earlier.sort_by_key(|old| old.bytes);
    let mut input = BufReader::new(unpacked(File::open(path).map_err(Error::Input)?)?);
    let (mut len, mut hasher, mut found) = (0, crc32fast::Hasher::new(), None);
    for old in earlier {
        let part = input.by_ref().take(old.bytes - len);
        let mut part = Inspected(part, |bytes: &[u8]| hasher.update(bytes));
        len += io::copy(&mut part, &mut io::sink()).map_err(Error::Input)?;
        if input.fill_buf().map_err(Error::Input)?.is_empty() {
            break;
        } else if hasher.clone().finalize() == old.crc32 {
            found = Some(old);
        }
    }
    Ok(found)
}

/// Copies a pipe to a file, to read it more than once.
pub(super) fn save(pipe: &Path, to: &Path, progress: &mut dyn FnMut(u64)) -> Result<(), Error> {
    let mut input = BufReader::with_capacity(1 << 16, File::open(pipe).map_err(Error::Input)?);
    let mut file = File::create(to).map_err(Error::Scratch)?;
    while let bytes @ [_, ..] = input.fill_buf().map_err(Error::Input)? {
        file.write_all(bytes).map_err(Error::Scratch)?;
        let len = bytes.len();
        input.consume(len);
        progress(len as u64);
    }
    Ok(())
}

/// Neither a pipe nor gzip.
pub(super) fn is_plain_file(path: &Path) -> Result<bool, Error> {
    Ok(path.is_file()
        && File::open(path).and_then(lines::magic).map_err(Error::Input)? != lines::GZIP)
}

/// Lets `read` have a file's unpacked bytes, and gives their length and CRC-32 too.
fn measure(
    path: &Path,
    progress: &mut dyn FnMut(u64),
    read: impl FnOnce(&mut dyn Read) -> Result<(), Error>,
) -> Result<Checksum, Error> {
    let (mut len, mut hasher) = (0, crc32fast::Hasher::new());
    let file = File::open(path).map_err(Error::Input)?;
    let file = Inspected(file, |bytes: &[u8]| progress(bytes.len() as u64));
    read(&mut Inspected(unpacked(file)?, |bytes: &[u8]| {
        len += bytes.len() as u64;
        hasher.update(bytes);
    }))?;
    Ok((len, hasher.finalize()))
}

/// A reader that shows its bytes to a function.
struct Inspected<R, F>(R, F);

impl<R: Read, F: FnMut(&[u8])> Read for Inspected<R, F> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.0.read(out).inspect(|&len| (self.1)(&out[..len]))
    }
}
