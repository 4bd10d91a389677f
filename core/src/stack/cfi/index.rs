//! The search in the sorted table of `.eh_frame_hdr`.

use core::hint::select_unpredictable;

use super::reader::{BLOCK, Error, Reader, Result, encoding};
use crate::stack::{LiveMemory, Memory};

/// A table row is a function's address and its entry's, in four bytes each.
const ROW: u64 = 8;
const ROWS_IN_BLOCK: u64 = BLOCK as u64 / ROW;
/// How many blocks are picked by interpolation, before the search falls back on halving.
const GUESSES: u32 = 8;

pub(super) struct Table {
    header: u64,
    rows: u64,
    end: u64,
}

impl Table {
    /// The address of a row's entry.
    pub(super) fn entry(&self, reader: &mut Reader, row: u64) -> Result<u64> {
        reader.seek(self.rows + row * ROW + 4, self.end);
        Ok(self.header.wrapping_add_signed(reader.signed(4)?))
    }
}

/// The row of the last function that starts at or before `address`.
pub(super) fn find(reader: &mut Reader, header: u64, address: u64) -> Result<Option<(Table, u64)>> {
    reader.map(header);
    reader.seek(header, u64::MAX);
    let [version, pointer, count, rows, ..] = reader.unsigned(4)?.to_le_bytes();
    if version != 1 {
        return Err(Error::Malformed);
    }
    if count == encoding::OMITTED || rows != encoding::TABLE {
        return Ok(None);
    }
    reader.pointer(pointer & encoding::FORMAT)?;
    let count = u32::try_from(reader.pointer(count)?).map_err(|_| Error::Malformed)?;
    let (table, end) = (reader.position, reader.after(u64::from(count) * ROW)?);
    let target = address.wrapping_sub(header) as i64;
    if count == 0 {
        return Ok(None);
    }
    let row = match halve(reader.mapped, table, count.into(), target) {
        Some(row) => row,
        None => interpolate(reader, table, count.into(), target)?,
    };
    Ok(row.map(|row| (Table { header, rows: table, end }, row)))
}

/// A binary search with no branch to mispredict. `None` if it needs a row that is not mapped.
#[inline(always)]
fn halve(mut mapped: LiveMemory, table: u64, mut count: u64, target: i64) -> Option<Option<u64>> {
    let mut is_reached = |row| mapped.word(row).map(|word| i64::from(word as i32) <= target);
    let mut low = table;
    while count > 1 {
        let middle = low + count / 2 * ROW;
        low = select_unpredictable(is_reached(middle)?, middle, low);
        count -= count / 2;
    }
    Some(is_reached(low)?.then_some((low - table) / ROW))
}

/// A search that reads few blocks.
fn interpolate(reader: &mut Reader, table: u64, count: u64, target: i64) -> Result<Option<u64>> {
    let mut start_of = |row: u64| {
        reader.seek(table + row * ROW, table + count * ROW);
        reader.signed(4)
    };
    // The answer is in `low..high`. Each bound has its function's address, once that is read.
    let (mut low, mut low_start) = (0, start_of(0)?);
    let (mut high, mut high_start) = (count, None);
    if target < low_start {
        return Ok(None);
    }
    let mut guesses = 0;
    while high - low > 1 {
        let middle = match high_start {
            // Functions are spread evenly enough that this saves half of the reads.
            Some(high_start) if guesses < GUESSES => {
                guesses += 1;
                let ahead = (target - low_start) as u64 * (high - low);
                low + ahead.checked_div((high_start - low_start) as u64).unwrap_or(0)
            }
            _ => low.midpoint(high),
        };
        // A block's first row is read first, which brings in the rest.
        let first = middle.saturating_sub(ROWS_IN_BLOCK / 2).max(low + 1);
        let last = (first + ROWS_IN_BLOCK).min(high) - 1;
        let mut row = first;
        while low < last && high > first && high - low > 1 {
            match start_of(row)? {
                start if start <= target => (low, low_start) = (row, start),
                start => (high, high_start) = (row, Some(start)),
            }
            row = if high > last { last } else { low.midpoint(high) };
        }
    }
    Ok(Some(low))
}
