//! The interpreter of call frame instructions.

use core::ops::Range;

use arrayvec::ArrayVec;

use super::{
    entry::{Common, Format, Head},
    expression::Block,
    reader::{Error, Reader, Result},
    row::{Base, FEW_COLUMNS, Row, Saved, Source, narrow, register},
};
use crate::stack::{Arch, Rule};

/// How deep `DW_CFA_remember_state` may nest. Compilers use one level.
const MAX_REMEMBERED: usize = 4;

/// One function's unwind table, a row at a time.
pub(super) struct Program<const N: usize = FEW_COLUMNS> {
    arch: Arch,
    pub(super) common: Common,
    /// The address of the function's entry.
    origin: u64,
    /// The addresses that no row has covered yet.
    pub(super) rest: Range<u64>,
    pub(super) row: Row<N>,
    /// The row that the common entry sets up.
    initial: Row<N>,
    remembered: ArrayVec<Row<N>, MAX_REMEMBERED>,
}

impl Program {
    /// The rule of the row that was given last.
    pub(super) fn rule(&self, reader: &mut Reader) -> Result<Rule> {
        let (position, end) = (reader.position, reader.end);
        let rule = self.row.rule(&mut self.source(reader));
        reader.seek(position, end);
        rule
    }
}

impl<const N: usize> Program<N> {
    #[inline(always)]
    pub(super) fn new(arch: Arch) -> Self {
        let (common, remembered) = (Common::default(), ArrayVec::new());
        Self {
            arch,
            common,
            origin: 0,
            rest: 0..0,
            row: Row::EMPTY,
            initial: Row::EMPTY,
            remembered,
        }
    }

    pub(super) fn source<'a, 'm>(&self, reader: &'a mut Reader<'m>) -> Source<'a, 'm> {
        let Common { return_column, is_signal_frame, .. } = self.common;
        let (arch, origin, return_column) = (self.arch, self.origin, register(return_column));
        Source { arch, reader, origin, return_column, is_signal_frame }
    }

    /// Moves to the start of the function with this `head`.
    #[inline(always)]
    pub(super) fn start(&mut self, reader: &mut Reader, format: Format, head: &Head) -> Result<()> {
        (self.origin, self.rest, self.row) = (head.body.start, 0..0, Row::EMPTY);
        self.remembered.clear();
        self.common = Common::read(reader, format, head.common.ok_or(Error::Malformed)?)?;
        self.initial = self.row;
        while !reader.is_done() {
            self.execute(reader)?;
        }
        self.initial = self.row;
        self.rest = self.common.function(reader, &head.body)?;
        Ok(())
    }

    /// Runs to the end of the next row, and gives its addresses. There may be none.
    pub(super) fn next_row(&mut self, reader: &mut Reader) -> Result<Range<u64>> {
        let end = loop {
            if reader.is_done() {
                break self.rest.end;
            }
            if let Some(location) = self.execute(reader)? {
                break location.min(self.rest.end);
            }
        };
        if end < self.rest.start {
            return Err(Error::Malformed);
        }
        Ok(core::mem::replace(&mut self.rest.start, end)..end)
    }

    /// Runs one instruction. One that ends the row gives the next row's address.
    fn execute(&mut self, reader: &mut Reader) -> Result<Option<u64>> {
        let Common { code_factor, data_factor, .. } = self.common;
        let advance =
            |by: u64| Ok(Some(self.rest.start.saturating_add(by.saturating_mul(code_factor))));
        let scaled = |offset: i64| narrow(offset.saturating_mul(data_factor));
        let opcode = reader.byte()?;
        let operand = u64::from(opcode & 0x3f);
        match opcode {
            // advance_loc, set_loc, advance_loc1, 2 and 4
            0x40..=0x7f => return advance(operand),
            0x01 => return reader.pointer(self.common.address_encoding).map(Some),
            0x02..=0x04 => return advance(reader.unsigned(1 << (opcode - 2))?),
            // offset, restore, restore_extended
            0x80..=0xbf => self.save(operand, Saved::AtBasePlus(scaled(reader.uleb()? as i64))),
            0xc0..=0xff => self.restore(operand),
            0x06 => self.restore(reader.uleb()?),
            0x05 | 0x07..=0x09 | 0x10 | 0x11 | 0x14..=0x16 | 0x2f => {
                let column = reader.uleb()?;
                let saved = self.saved(opcode, column, reader)?;
                self.save(column, saved);
            }
            // remember_state, restore_state
            0x0a => self.remembered.try_push(self.row).map_err(|_| Error::Malformed)?,
            0x0b => self.row = self.remembered.pop().ok_or(Error::Malformed)?,
            // def_cfa, def_cfa_sf
            0x0c | 0x12 => {
                let register = register(reader.uleb()?);
                let offset = match opcode {
                    0x0c => narrow(reader.uleb()? as i64),
                    _ => scaled(reader.sleb()?),
                };
                self.row.base = Base::Sum(register, offset);
            }
            // def_cfa_register, def_cfa_offset, def_cfa_offset_sf
            0x0d => self.rebase(Some(register(reader.uleb()?)), None),
            0x0e => self.rebase(None, Some(narrow(reader.uleb()? as i64))),
            0x13 => self.rebase(None, Some(scaled(reader.sleb()?))),
            // def_cfa_expression
            0x0f => self.row.base = Base::Expression(Block::skip(reader, self.origin)?),
            // GNU_args_size
            0x2e => _ = reader.uleb()?,
            // nop, and aarch64's two negate_ra_state: the walker strips every return address.
            0x00 | 0x2c | 0x2d => {}
            _ => return Err(Error::Malformed),
        }
        Ok(None)
    }

    /// The rest of an instruction that says where `column` is saved.
    fn saved(&self, opcode: u8, column: u64, reader: &mut Reader) -> Result<Saved> {
        let scaled = |offset: i64| narrow(offset.saturating_mul(self.common.data_factor));
        Ok(match opcode {
            // offset_extended, offset_extended_sf, GNU_negative_offset_extended
            0x05 => Saved::AtBasePlus(scaled(reader.uleb()? as i64)),
            0x11 => Saved::AtBasePlus(scaled(reader.sleb()?)),
            0x2f => Saved::AtBasePlus(scaled((reader.uleb()? as i64).wrapping_neg())),
            // undefined, same_value, register
            0x07 => Saved::Undefined,
            0x08 => Saved::Untouched,
            0x09 => match reader.uleb()? {
                other if other == column => Saved::Untouched,
                other => Saved::InRegister(register(other)),
            },
            // val_offset, val_offset_sf
            0x14 => Saved::IsBasePlus(scaled(reader.uleb()? as i64)),
            0x15 => Saved::IsBasePlus(scaled(reader.sleb()?)),
            // expression, val_expression
            0x10 => Saved::AtExpression(Block::skip(reader, self.origin)?),
            _ => Saved::IsExpression(Block::skip(reader, self.origin)?),
        })
    }

    fn index(&self, column: u64) -> usize {
        Row::<N>::index(self.arch, register(self.common.return_column), register(column))
    }

    fn save(&mut self, column: u64, saved: Saved) {
        let index = self.index(column);
        if let Some(place) = self.row.columns.get_mut(index) {
            *place = saved;
        }
    }

    fn restore(&mut self, column: u64) {
        if let Some(&saved) = self.initial.columns.get(self.index(column)) {
            self.save(column, saved);
        }
    }

    /// Changes half of a base that is a register plus an offset.
    fn rebase(&mut self, register: Option<u8>, offset: Option<i32>) {
        self.row.base = match self.row.base {
            Base::Sum(old_register, old_offset) => {
                Base::Sum(register.unwrap_or(old_register), offset.unwrap_or(old_offset))
            }
            _ => Base::Unknown,
        };
    }
}
