//! The heads of a function's entry (FDE) and of the common entry (CIE) that it refers to.

use core::ops::Range;

use super::reader::{Error, Reader, Result, encoding};

/// Limits on the entries' lengths, which bound the time of a look-up.
const MAX_FUNCTION_BYTES: u64 = 1 << 20;
const MAX_COMMON_BYTES: u64 = 256;

#[derive(Clone, Copy, Debug)]
pub(super) enum Format {
    EhFrame,
    /// At address zero, since its entries refer to each other by offset.
    DebugFrame,
}

/// The length and identifier that every entry starts with.
pub(super) struct Head {
    /// The address of its common entry, unless it is one or is empty.
    pub(super) common: Option<u64>,
    pub(super) body: Range<u64>,
}

impl Head {
    pub(super) fn read(reader: &mut Reader, format: Format, address: u64) -> Result<Self> {
        reader.seek(address, u64::MAX);
        let (len, is_wide) = match reader.unsigned(4)? {
            0xffff_ffff => (reader.unsigned(8)?, true),
            len => (len, false),
        };
        reader.end = reader.after(len)?;
        let here = reader.position;
        let common = match format {
            _ if len == 0 => None,
            Format::EhFrame => {
                Some(here.wrapping_sub(reader.unsigned(4)?)).filter(|&common| common != here)
            }
            Format::DebugFrame => Some(reader.signed(if is_wide { 8 } else { 4 })? as u64)
                .filter(|&id| id != u64::MAX),
        };
        Ok(Self { common, body: reader.position..reader.end })
    }
}

/// What functions share.
#[derive(Default)]
pub(super) struct Common {
    pub(super) code_factor: u64,
    pub(super) data_factor: i64,
    pub(super) return_column: u64,
    pub(super) address_encoding: u8,
    pub(super) is_signal_frame: bool,
    has_augmentation_data: bool,
}

impl Common {
    /// Leaves the reader at the entry's instructions.
    pub(super) fn read(reader: &mut Reader, format: Format, address: u64) -> Result<Self> {
        let head = Head::read(reader, format, address)?;
        let version = reader.byte()?;
        let is_short = head.body.end - head.body.start <= MAX_COMMON_BYTES;
        if head.common.is_some() || !is_short || !matches!(version, 1 | 3 | 4) {
            return Err(Error::Malformed);
        }
        let mut letters = [0; 8];
        for letter in &mut letters {
            *letter = reader.byte()?;
            if *letter == 0 {
                break;
            }
        }
        // Version 4 gives the sizes of an address and of a segment.
        if letters[7] != 0 || version == 4 && reader.unsigned(2)? != 8 {
            return Err(Error::Malformed);
        }
        let mut common = Self {
            code_factor: reader.uleb()?,
            data_factor: reader.sleb()?,
            return_column: if version == 1 { reader.unsigned(1)? } else { reader.uleb()? },
            address_encoding: encoding::ABSOLUTE,
            is_signal_frame: false,
            has_augmentation_data: letters[0] == b'z',
        };
        let instructions = common.end_of_augmentation(reader)?;
        for letter in letters {
            match letter {
                b'R' => common.address_encoding = reader.byte()?,
                b'S' => common.is_signal_frame = true,
                b'L' => _ = reader.byte()?,
                b'P' => {
                    let format = reader.byte()? & encoding::FORMAT;
                    reader.pointer(format)?;
                }
                // `B` and `G` name aarch64's second signing key and its tagged stacks.
                0 | b'z' | b'B' | b'G' => {}
                _ => return Err(Error::Malformed),
            }
        }
        reader.position = instructions;
        Ok(common)
    }

    /// The addresses of the function with this `body`. Leaves the reader at its instructions.
    pub(super) fn function(&self, reader: &mut Reader, body: &Range<u64>) -> Result<Range<u64>> {
        if body.end - body.start > MAX_FUNCTION_BYTES {
            return Err(Error::Malformed);
        }
        reader.seek(body.start, body.end);
        let start = reader.pointer(self.address_encoding)?;
        let len = reader.pointer(self.address_encoding & encoding::FORMAT)?;
        reader.position = self.end_of_augmentation(reader)?;
        Ok(start..start.checked_add(len).ok_or(Error::Malformed)?)
    }

    fn end_of_augmentation(&self, reader: &mut Reader) -> Result<u64> {
        let len = if self.has_augmentation_data { reader.uleb()? } else { 0 };
        reader.after(len)
    }
}
