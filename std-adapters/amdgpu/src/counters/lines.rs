//! The rows of a CSV file, with their line numbers, from its header on.

use std::io::{self, BufRead, BufReader, Chain, Cursor, Read};

use csv::{ByteRecord, ReaderBuilder, StringRecord};
use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};
use flate2::read::MultiGzDecoder;

use super::Error;

/// Forty times the widest header seen, and a bound on what an unclosed quote can swallow.
const MAX_ROW_BYTES: usize = 4 << 20;
const MAX_LINES_ABOVE_HEADER: u64 = 100;
const SEPARATORS: [u8; 4] = *b",;\t|";

/// Hands the CSV parser no more than a line at a time, and so knows which line that is on. The
/// parser's own count is off after a CRLF or a blank line.
struct Lines<R> {
    input: BufReader<Chain<Cursor<Vec<u8>>, R>>,
    ending: u8,
    line: Vec<u8>,
    served: usize,
    number: u64,
    /// The first line of the row that is being parsed, once it has one.
    row_start: Option<u64>,
    row_bytes: usize,
}

impl<R: Read> Lines<R> {
    fn new(mut input: R) -> io::Result<Self> {
        let mut start = Vec::new();
        input.by_ref().take(1 << 20).read_to_end(&mut start)?;
        let first_end = start.iter().position(|byte| b"\r\n".contains(byte));
        let ending = match first_end.map(|end| &start[end..]) {
            Some([b'\r', next, ..]) if !start.contains(&b'\n') || !b"\r\n".contains(next) => b'\r',
            _ => b'\n',
        };
        let input = BufReader::with_capacity(1 << 16, Cursor::new(start).chain(input));
        let line = Vec::new();
        Ok(Self { input, ending, line, served: 0, number: 0, row_start: None, row_bytes: 0 })
    }

    fn next_line(&mut self) -> io::Result<()> {
        self.line.clear();
        self.served = 0;
        self.number += 1;
        let mut input = self.input.by_ref().take(MAX_ROW_BYTES as u64 + 1);
        input.read_until(self.ending, &mut self.line)?;
        if !self.line.iter().all(|byte| b"\r\n".contains(byte)) {
            self.row_start.get_or_insert(self.number);
        }
        if self.row_start.is_some() {
            self.row_bytes += self.line.len();
        }
        Ok(())
    }

    fn start_row(&mut self) {
        (self.row_start, self.row_bytes) = (None, 0);
    }

    /// Stops with the header as the current line, and returns its separator.
    fn seek_header(&mut self, is_header: fn(&ByteRecord) -> bool) -> Result<u8, Error> {
        while self.number <= MAX_LINES_ABOVE_HEADER {
            self.start_row();
            self.next_line().map_err(Error::Input)?;
            if self.line.is_empty() || self.row_bytes > MAX_ROW_BYTES {
                break;
            }
            let splits_header = |&separator: &u8| {
                let mut cells = ByteRecord::new();
                let mut parser = parser(separator, self.line.as_slice());
                parser.read_byte_record(&mut cells).is_ok() && is_header(&cells)
            };
            if let Some(separator) = SEPARATORS.into_iter().find(splits_header) {
                return Ok(separator);
            }
        }
        Err(Error::NoHeader)
    }
}

impl<R: Read> Read for Lines<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.served == self.line.len() {
            self.next_line()?;
        }
        if self.row_bytes > MAX_ROW_BYTES {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let len = (&self.line[self.served..]).read(out)?;
        self.served += len;
        Ok(len)
    }
}

fn parser<R: Read>(separator: u8, input: R) -> csv::Reader<R> {
    ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(input)
}

pub(super) const GZIP: &[u8] = b"\x1f\x8b";

pub(super) fn magic(input: impl Read) -> io::Result<Vec<u8>> {
    let mut magic = Vec::new();
    input.take(GZIP.len() as u64).read_to_end(&mut magic).map(|_| magic)
}

/// The bytes of `input`, unpacked if it is gzip.
pub(crate) fn unpacked<'a>(mut input: impl Read + 'a) -> Result<Box<dyn Read + 'a>, Error> {
    let magic = magic(&mut input).map_err(Error::Input)?;
    let is_gzip = magic == GZIP;
    let input = Cursor::new(magic).chain(input);
    Ok(if is_gzip { Box::new(Gzip(MultiGzDecoder::new(input))) } else { Box::new(input) })
}

struct Gzip<R>(MultiGzDecoder<R>);

impl<R: Read> Read for Gzip<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.0.read(out).map_err(|error| match error.raw_os_error() {
            Some(_) => error,
            None => io::Error::other(format!("the gzip data is damaged or cut short: {error}")),
        })
    }
}

/// False for an empty row or a comment. A row must have the header's `named` cells, and beyond
/// those only empty ones.
pub(crate) fn is_data(row: &StringRecord, named: usize, line: u64) -> Result<bool, Error> {
    let (found, is_empty) = (row.len(), |cell: &str| cell.trim().is_empty());
    if row.iter().all(is_empty) || row.as_slice().starts_with("# ") && found < named {
        return Ok(false);
    }
    if found < named || !row.iter().skip(named).all(is_empty) {
        let cause = format!("the header has {named} cells and this row has {found}");
        return Err(Error::Row { line, cause });
    }
    Ok(true)
}

/// Whether `row` is the header again, as `cat` leaves it.
pub(crate) fn repeats(header: &StringRecord, row: &StringRecord) -> bool {
    row.iter().map(|cell| cell.trim_start_matches('\u{feff}')).eq(header)
}

pub(crate) struct Rows<R> {
    parser: csv::Reader<Lines<DecodeReaderBytes<R, Vec<u8>>>>,
    pub separator: u8,
}

impl<R: Read> Rows<R> {
    /// The first row is the header.
    pub fn new(bytes: R, is_header: fn(&ByteRecord) -> bool) -> Result<Self, Error> {
        let text = DecodeReaderBytesBuilder::new().strip_bom(true).build(bytes);
        let mut lines = Lines::new(text).map_err(Error::Input)?;
        let separator = lines.seek_header(is_header)?;
        Ok(Self { parser: parser(separator, lines), separator })
    }

    /// Reads a row into `row`, and returns the line on which it starts.
    pub fn next(&mut self, row: &mut StringRecord) -> Result<Option<u64>, Error> {
        let outcome = self.parser.read_record(row);
        let lines = self.parser.get_mut();
        let line = lines.row_start.unwrap_or(lines.number);
        let too_long = lines.row_bytes > MAX_ROW_BYTES;
        lines.start_row();
        outcome.map(|found| found.then_some(line)).map_err(|error| {
            let cause = match error.into_kind() {
                csv::ErrorKind::Io(_) if too_long => {
                    format!("the row is over {} MiB; is a quote left open?", MAX_ROW_BYTES >> 20)
                }
                csv::ErrorKind::Io(error) => return Error::Input(error),
                // With rows of any length allowed, the parser has no other complaint.
                _ => "the text is not UTF-8; save the file as UTF-8".into(),
            };
            Error::Row { line, cause }
        })
    }
}
