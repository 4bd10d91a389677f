//! DWARF's numbers, read from a [`Memory`] in place, or else a block at a time.

use crate::stack::{LiveMemory, Memory};

/// A read may be a system call, and the block lies on a handler's stack.
pub(super) const BLOCK: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Error {
    Unreadable,
    Malformed,
}

pub(super) type Result<T> = core::result::Result<T, Error>;

/// The `DW_EH_PE` encodings that have a meaning of their own here.
pub(super) mod encoding {
    pub const ABSOLUTE: u8 = 0;
    /// The bits that give a value's size and sign.
    pub const FORMAT: u8 = 0x0f;
    /// Four signed bytes, from the start of `.eh_frame_hdr`.
    pub const TABLE: u8 = 0x3b;
    pub const OMITTED: u8 = 0xff;
}

pub(super) struct Reader<'a> {
    memory: &'a mut dyn Memory,
    pub(super) position: u64,
    /// Nothing at or past this address is read.
    pub(super) end: u64,
    /// What is read in place. Its last 7 bytes go through `block` like the rest.
    pub(super) mapped: LiveMemory,
    /// `block` holds `filled` bytes from this address.
    block_start: u64,
    filled: usize,
    block: [u8; BLOCK],
}

impl<'a> Reader<'a> {
    #[inline(always)]
    pub(super) fn new(memory: &'a mut dyn Memory) -> Self {
        let mapped = LiveMemory::EMPTY;
        Self { memory, position: 0, end: 0, mapped, block_start: 0, filled: 0, block: [0; BLOCK] }
    }

    /// Reads in place from now on what lies around `address`, if the memory allows that.
    #[inline]
    pub(super) fn map(&mut self, address: u64) {
        self.mapped = self.memory.mapped_around(address).unwrap_or(LiveMemory::EMPTY);
    }

    pub(super) fn seek(&mut self, position: u64, end: u64) {
        (self.position, self.end) = (position, end);
    }

    pub(super) fn is_done(&self) -> bool {
        self.position >= self.end
    }

    /// The address `len` bytes on, if that is not past the end.
    pub(super) fn after(&self, len: u64) -> Result<u64> {
        self.position.checked_add(len).filter(|&after| after <= self.end).ok_or(Error::Malformed)
    }

    /// Reads a block at the position. The readable data may end in it, so it tries shorter ones.
    #[inline(never)]
    fn refill(&mut self) -> Result<u8> {
        self.block_start = self.position;
        self.filled = self.end.saturating_sub(self.position).min(BLOCK as u64) as usize;
        while let Some(block @ [_, ..]) = self.block.get_mut(..self.filled) {
            if self.memory.read(self.position, block) {
                return Ok(self.block[0]);
            }
            self.filled /= 2;
        }
        Err(Error::Unreadable)
    }

    #[inline(always)]
    pub(super) fn byte(&mut self) -> Result<u8> {
        let position = self.position;
        if self.is_done() {
            return Err(Error::Malformed);
        }
        let Some(word) = self.mapped.word(position) else { return self.copied_byte() };
        self.position = position + 1;
        Ok(word as u8)
    }

    #[inline(never)]
    fn copied_byte(&mut self) -> Result<u8> {
        let index = self.position.wrapping_sub(self.block_start);
        let is_held = index < self.filled as u64;
        let byte = if is_held { self.block[index as usize % BLOCK] } else { self.refill()? };
        self.position += 1;
        Ok(byte)
    }

    /// A number of 1 to 8 bytes.
    #[inline(always)]
    pub(super) fn unsigned(&mut self, bytes: u32) -> Result<u64> {
        let after = self.after(bytes.into())?;
        let Some(word) = self.mapped.word(self.position).or_else(|| self.copied_word()) else {
            return self.gather(bytes);
        };
        self.position = after;
        Ok(word & u64::MAX >> (64 - bytes * 8))
    }

    #[inline]
    fn copied_word(&self) -> Option<u64> {
        let index = usize::try_from(self.position.wrapping_sub(self.block_start)).ok()?;
        self.block.get(index..self.filled)?.first_chunk().copied().map(u64::from_le_bytes)
    }

    #[inline(never)]
    fn gather(&mut self, bytes: u32) -> Result<u64> {
        let mut value = 0;
        for index in 0..bytes {
            value |= u64::from(self.byte()?) << (index * 8);
        }
        Ok(value)
    }

    pub(super) fn signed(&mut self, bytes: u32) -> Result<i64> {
        Ok(extend_sign(self.unsigned(bytes)?, bytes * 8))
    }

    /// A LEB128 number, and how many bits it had.
    #[inline(always)]
    fn leb(&mut self) -> Result<(u64, u32)> {
        match self.byte()? {
            byte @ ..0x80 => Ok((byte.into(), 7)),
            byte => self.rest_of_leb(byte),
        }
    }

    #[inline(never)]
    fn rest_of_leb(&mut self, first: u8) -> Result<(u64, u32)> {
        let (mut value, mut bits) = (u64::from(first & 0x7f), 7);
        while bits < 64 {
            let byte = self.byte()?;
            value |= u64::from(byte & 0x7f) << bits;
            bits += 7;
            if byte < 0x80 {
                return Ok((value, bits));
            }
        }
        Err(Error::Malformed)
    }

    #[inline(always)]
    pub(super) fn uleb(&mut self) -> Result<u64> {
        Ok(self.leb()?.0)
    }

    pub(super) fn sleb(&mut self) -> Result<i64> {
        self.leb().map(|(value, bits)| extend_sign(value, bits))
    }

    /// An address that is absolute, or relative to where it is stored.
    pub(super) fn pointer(&mut self, encoding: u8) -> Result<u64> {
        let origin = match encoding & !encoding::FORMAT {
            0x00 => 0,
            0x10 => self.position,
            _ => return Err(Error::Malformed),
        };
        let value = match encoding & encoding::FORMAT {
            0x0 | 0x4 | 0xc => self.unsigned(8)?,
            0x1 => self.uleb()?,
            0x2 => self.unsigned(2)?,
            0x3 => self.unsigned(4)?,
            0x9 => self.sleb()? as u64,
            0xa => self.signed(2)? as u64,
            0xb => self.signed(4)? as u64,
            _ => return Err(Error::Malformed),
        };
        Ok(origin.wrapping_add(value))
    }
}

fn extend_sign(value: u64, bits: u32) -> i64 {
    let spare = 64u32.saturating_sub(bits);
    (value.wrapping_shl(spare) as i64).wrapping_shr(spare)
}
