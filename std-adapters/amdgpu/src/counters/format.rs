//! Telling a file's format by its content.

use std::io::{Cursor, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;

use super::Error;

const SQLITE_MAGIC: &[u8] = b"SQLite format 3\0";
const SNIFFED_BYTES: u64 = 4096;

/// In order of preference: where one process is in several formats, the earlier ones hold more.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Format {
    Rocpd,
    Json,
    CounterCsv,
    TraceCsv,
}

impl Format {
    /// The format, and the whole input. Only its header tells that a CSV file is a trace.
    pub fn sniff<R: Read>(mut input: R) -> Result<(Self, impl Read), Error> {
        let (mut start, mut text) = (Vec::new(), Vec::new());
        input.by_ref().take(SNIFFED_BYTES).read_to_end(&mut start).map_err(Error::Input)?;
        let mut decoded = DecodeReaderBytesBuilder::new().strip_bom(true).build(&start[..]);
        decoded.read_to_end(&mut text).map_err(Error::Input)?;
        let text = String::from_utf8_lossy(&text);
        let format = if start.starts_with(SQLITE_MAGIC) {
            Self::Rocpd
        } else if text.trim_start().starts_with('{') && text.contains("\"rocprofiler-sdk-tool\"") {
            Self::Json
        } else {
            Self::CounterCsv
        };
        Ok((format, Cursor::new(start).chain(input)))
    }

    /// As a store's notes have it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Rocpd => "rocpd",
            Self::Json => "json",
            Self::CounterCsv => "csv",
            Self::TraceCsv => "trace",
        }
    }
}
