//! Reads a user's file as text.

use std::{fs::File, io::Read, path::Path};

use encoding_rs_io::DecodeReaderBytesBuilder;

use super::{Error, error::within_limit};

const MAX_BYTES: usize = 1 << 30;

pub(super) fn check_size(bytes: usize) -> Result<(), Error> {
    within_limit(bytes, MAX_BYTES, "bytes in one file")
}

pub(super) fn read_text(path: &Path) -> Result<String, Error> {
    let file = File::open(path)?;
    check_size(usize::try_from(file.metadata()?.len()).unwrap_or(usize::MAX))?;
    let text = read_from(DecodeReaderBytesBuilder::new().build(file))?;
    Ok(if text.contains('\n') { text } else { text.replace('\r', "\n") })
}

/// Bytes that are not UTF-8, as in a comment from another code page, are replaced.
pub(super) fn read_from(reader: impl Read) -> Result<String, Error> {
    let mut bytes = Vec::new();
    // A pipe has no size to check beforehand.
    check_size(reader.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?)?;
    String::from_utf8(bytes).or_else(|error| match error.as_bytes() {
        bytes if bytes.contains(&0) => Err(Error::NotText),
        bytes => Ok(String::from_utf8_lossy(bytes).into_owned()),
    })
}
