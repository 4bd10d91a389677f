//! CPython's three formats of a table from instructions to lines.

use sigring_core::stack::Memory;

const CHUNK: u64 = 1024;

/// A table's bytes, up to the first that cannot be read.
pub(super) struct TableBytes<'a, M> {
    memory: &'a mut M,
    start: u64,
    len: u64,
    consumed: u64,
    chunk: [u8; CHUNK as usize],
}

impl<'a, M> TableBytes<'a, M> {
    pub(super) fn new(memory: &'a mut M, start: u64, len: u64) -> Self {
        Self { memory, start, len, consumed: 0, chunk: [0; _] }
    }

    pub(super) fn consumed(&self) -> u64 {
        self.consumed
    }
}

impl<M: Memory> Iterator for TableBytes<'_, M> {
    type Item = u8;

    #[inline]
    fn next(&mut self) -> Option<u8> {
        let (left, index) = (self.len - self.consumed, (self.consumed % CHUNK) as usize);
        (left > 0).then_some(())?;
        if index == 0 {
            let chunk = &mut self.chunk[..left.min(CHUNK) as usize];
            self.memory.read(self.start.wrapping_add(self.consumed), chunk).then_some(())?;
        }
        self.consumed += 1;
        Some(self.chunk[index])
    }
}

/// The line of the instruction `offset` bytes into the code, in Python 3.`minor`.
pub(super) fn line_at(
    minor: u32,
    table: &mut impl Iterator<Item = u8>,
    first_line: i32,
    offset: i64,
) -> Option<u32> {
    let delta = match minor {
        // The frame has yet to start.
        _ if (-2..0).contains(&offset) => 0,
        _ if offset < 0 => return None,
        ..10 => in_lnotab(table, offset),
        10 => in_line_table(table, offset)?,
        _ => in_location_table(table, offset)?,
    };
    (i64::from(first_line) + delta).try_into().ok()
}

/// Pairs of steps in bytes and in lines. Each leads to the start of a line.
fn in_lnotab(table: &mut impl Iterator<Item = u8>, offset: i64) -> i64 {
    let (mut start, mut line) = (0, 0);
    while let Some((bytes, lines)) = table.next().zip(table.next()) {
        start += i64::from(bytes);
        if start > offset {
            break;
        }
        line += i64::from(lines as i8);
    }
    line
}

/// Pairs of a range's length and its step in lines.
fn in_line_table(table: &mut impl Iterator<Item = u8>, offset: i64) -> Option<i64> {
    let (mut end, mut line) = (0, 0);
    loop {
        let (bytes, lines) = (table.next()?, Some(table.next()? as i8).filter(|it| *it != i8::MIN));
        (end, line) = (end + i64::from(bytes), line + i64::from(lines.unwrap_or(0)));
        if end > offset {
            return lines.map(|_| line);
        }
    }
}

/// Only an entry's first byte has its top bit set. Below that are its form in four bits, and in three
/// how many instructions it covers, less one.
fn in_location_table(table: &mut impl Iterator<Item = u8>, offset: i64) -> Option<i64> {
    let (mut end, mut line) = (0, 0);
    loop {
        let first = table.find(|byte| byte & 0x80 != 0)?;
        let lines = match first >> 3 & 15 {
            ..10 => Some(0),
            form @ 10..13 => Some(i64::from(form - 10)),
            13 | 14 => Some(signed_number(table)?),
            _ => None,
        };
        (end, line) = (end + 2 * i64::from((first & 7) + 1), line + lines.unwrap_or(0));
        if end > offset {
            return lines.map(|_| line);
        }
    }
}

/// Six bits a byte, the lowest first. The lowest of all is the sign.
fn signed_number(table: &mut impl Iterator<Item = u8>) -> Option<i64> {
    let mut number = 0;
    for shift in (0..36).step_by(6) {
        let byte = table.next()?;
        number |= i64::from(byte & 63) << shift;
        if byte & 64 == 0 {
            return Some(if number & 1 == 0 { number >> 1 } else { -(number >> 1) });
        }
    }
    None
}
