//! Reads a user's file as text.

use std::{
    fs::File,
    io::{ErrorKind, Read},
    path::Path,
};

use encoding_rs_io::DecodeReaderBytesBuilder;

use super::{Error, error::within_limit};

const MAX_BYTES: usize = 1 << 30;

pub(super) fn check_size(bytes: usize) -> Result<(), Error> {
    within_limit(bytes, MAX_BYTES, "bytes in one file")
}

pub(super) fn read_text(path: &Path) -> Result<String, Error> {
    let file = File::open(path)?;
    let size = usize::try_from(file.metadata()?.len()).unwrap_or(usize::MAX);
    check_size(size)?;
    let mut text = String::with_capacity(size);
    // A pipe has no size to check beforehand.
    let decoded = DecodeReaderBytesBuilder::new().build(file);
    match decoded.take(MAX_BYTES as u64 + 1).read_to_string(&mut text) {
        Err(error) if error.kind() == ErrorKind::InvalidData => Err(Error::NotText),
        read => check_size(read?).map(|()| text),
    }
}
