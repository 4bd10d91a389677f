//! Dispatches that have to wait their turn, in a temporary file and not in memory.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write},
};

use bytemuck::{Zeroable, bytes_of, bytes_of_mut, cast_slice, cast_slice_mut};

use super::tables::{RawDispatch, RawValue};
use crate::counters::Error;

#[derive(Default)]
pub(super) struct Spool(Option<BufWriter<File>>);

impl Spool {
    pub fn push(&mut self, dispatch: &RawDispatch, values: &[RawValue]) -> Result<(), Error> {
        let file = match &mut self.0 {
            Some(file) => file,
            none => none.insert(BufWriter::new(tempfile::tempfile().map_err(Error::Scratch)?)),
        };
        let parts = [bytes_of(dispatch), &values.len().to_ne_bytes(), cast_slice(values)];
        parts.into_iter().try_for_each(|part| file.write_all(part)).map_err(Error::Scratch)
    }

    /// Empties it, first to last.
    pub fn drain(
        &mut self,
        mut take: impl FnMut(&RawDispatch, &[RawValue]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let Some(file) = self.0.take() else { return Ok(()) };
        let mut file = file.into_inner().map_err(|error| Error::Scratch(error.into()))?;
        file.rewind().map_err(Error::Scratch)?;
        let (mut file, mut values) = (BufReader::new(file), Vec::new());
        while let Some(dispatch) = next(&mut file, &mut values).map_err(Error::Scratch)? {
            take(&dispatch, &values)?;
        }
        Ok(())
    }
}

fn next(file: &mut BufReader<File>, values: &mut Vec<RawValue>) -> io::Result<Option<RawDispatch>> {
    if file.fill_buf()?.is_empty() {
        return Ok(None);
    }
    let (mut dispatch, mut count) = (RawDispatch::zeroed(), 0usize);
    file.read_exact(bytes_of_mut(&mut dispatch))?;
    file.read_exact(bytes_of_mut(&mut count))?;
    values.resize(count, RawValue::zeroed());
    file.read_exact(cast_slice_mut(values))?;
    Ok(Some(dispatch))
}
