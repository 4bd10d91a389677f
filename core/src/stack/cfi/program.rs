//! The interpreter of call frame instructions.

use core::ops::Range;

use arrayvec::ArrayVec;

use super::{
    entry::{Common, Format, Head},
    reader::{Error, Reader, Result},
    row::{Expression, Register, Row, Saved, narrow},
};
use crate::stack::{Arch, Rule};

/// How deep `DW_CFA_remember_state` may nest. Compilers use one level.
const MAX_REMEMBERED: usize = 4;

/// One function's unwind table, a row at a time.
pub(super) struct Program {
    arch: Arch,
    common: Common,
    /// The addresses that no row has covered yet.
    pub(super) rest: Range<u64>,
    row: Row,
    /// The row that the common entry sets up.
    initial: Row,
    remembered: ArrayVec<Row, MAX_REMEMBERED>,
}

impl Program {
    #[inline(always)]
    pub(super) fn new(arch: Arch) -> Self {
        let (common, remembered) = (Common::default(), ArrayVec::new());
        Self { arch, common, rest: 0..0, row: Row::EMPTY, initial: Row::EMPTY, remembered }
    }

    /// Moves to the start of the function with this `head`.
    #[inline(always)]
    pub(super) fn start(&mut self, reader: &mut Reader, format: Format, head: &Head) -> Result<()> {
        (self.rest, self.row) = (0..0, Row::EMPTY);
        self.remembered.clear();
        self.common = Common::read(reader, format, head.common.ok_or(Error::Malformed)?)?;
        if self.arch == Arch::Aarch64 && self.common.return_column != 30 {
            // Until it is saved, the return address is in a register that a walk does not have.
            self.row.return_address = Saved::Elsewhere;
        }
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

    /// The rule of the row that was given last.
    pub(super) fn rule(&self) -> Rule {
        self.row.rule(self.arch, self.common.is_signal_frame)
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
            0x80..=0xbf => self.save(operand, Saved::FromBase(scaled(reader.uleb()? as i64))),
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
                let register = Register::numbered(self.arch, reader.uleb()?);
                let offset = match opcode {
                    0x0c => narrow(reader.uleb()? as i64),
                    _ => scaled(reader.sleb()?),
                };
                self.row.base = Expression::Sum(register, offset);
            }
            // def_cfa_register, def_cfa_offset, def_cfa_offset_sf
            0x0d => self.rebase(Some(Register::numbered(self.arch, reader.uleb()?)), None),
            0x0e => self.rebase(None, Some(narrow(reader.uleb()? as i64))),
            0x13 => self.rebase(None, Some(scaled(reader.sleb()?))),
            // def_cfa_expression
            0x0f => self.row.base = self.expression(reader)?,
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
        let from_base =
            |offset: i64| Saved::FromBase(narrow(offset.saturating_mul(self.common.data_factor)));
        Ok(match opcode {
            // offset_extended, offset_extended_sf, GNU_negative_offset_extended
            0x05 => from_base(reader.uleb()? as i64),
            0x11 => from_base(reader.sleb()?),
            0x2f => from_base((reader.uleb()? as i64).wrapping_neg()),
            // undefined, same_value, register
            0x07 => Saved::Undefined,
            0x08 => Saved::Untouched,
            0x09 if reader.uleb()? == column => Saved::Untouched,
            // val_offset, val_offset_sf
            0x14 | 0x15 if reader.uleb()? == 0 => Saved::IsBase,
            // expression, val_expression
            0x10 | 0x16 => match self.expression(reader)? {
                Expression::Sum(from, offset) if opcode == 0x10 => {
                    Saved::FromRegister(from, offset)
                }
                _ => Saved::Elsewhere,
            },
            _ => Saved::Elsewhere,
        })
    }

    fn save(&mut self, column: u64, saved: Saved) {
        match Register::numbered(self.arch, column) {
            Register::Sp => self.row.sp = saved,
            Register::Fp => self.row.fp = saved,
            Register::Other if column == self.common.return_column => {
                self.row.return_address = saved;
            }
            Register::Other => {}
        }
    }

    fn restore(&mut self, column: u64) {
        let saved = match Register::numbered(self.arch, column) {
            Register::Sp => self.initial.sp,
            Register::Fp => self.initial.fp,
            Register::Other => self.initial.return_address,
        };
        self.save(column, saved);
    }

    /// Changes half of a base that is a register plus an offset.
    fn rebase(&mut self, register: Option<Register>, offset: Option<i32>) {
        self.row.base = match self.row.base {
            Expression::Sum(old_register, old_offset) => {
                Expression::Sum(register.unwrap_or(old_register), offset.unwrap_or(old_offset))
            }
            _ => Expression::Other,
        };
    }

    fn expression(&self, reader: &mut Reader) -> Result<Expression> {
        let len = reader.uleb()?;
        let (after, end) = (reader.after(len)?, reader.end);
        reader.end = after;
        let expression = match self.recognize(reader) {
            Ok(expression) if reader.is_done() => expression,
            Err(Error::Unreadable) => return Err(Error::Unreadable),
            _ => Expression::Other,
        };
        reader.seek(after, end);
        Ok(expression)
    }

    /// The known expression that the reader's bytes start with.
    fn recognize(&self, reader: &mut Reader) -> Result<Expression> {
        const BREG0: u8 = 0x70;
        const BREG31: u8 = 0x8f;
        const RIP: u8 = BREG0 + 16;
        const DEREF: u8 = 0x06;
        const PLUS_UCONST: u8 = 0x23;
        const LIT0: u8 = 0x30;

        let opcode @ BREG0..=BREG31 = reader.byte()? else { return Ok(Expression::Other) };
        let register = Register::numbered(self.arch, u64::from(opcode - BREG0));
        let offset = narrow(reader.sleb()?);
        if reader.is_done() {
            return Ok(Expression::Sum(register, offset));
        }
        Ok(match reader.byte()? {
            DEREF if reader.is_done() => Expression::Load(register, offset, 0),
            DEREF if reader.byte()? == PLUS_UCONST => match reader.uleb()?.try_into() {
                Ok(addend) => Expression::Load(register, offset, addend),
                Err(_) => Expression::Other,
            },
            RIP if (self.arch, register, offset) == (Arch::X86_64, Register::Sp, 8) => {
                // + 0, lit15, and, litN, ge, lit3, shl, plus
                match reader.unsigned(8)?.to_le_bytes() {
                    [0, 0x3f, 0x1a, byte @ LIT0..=0x3f, 0x2a, 0x33, 0x24, 0x22] => {
                        Expression::Plt(byte - LIT0)
                    }
                    _ => Expression::Other,
                }
            }
            _ => Expression::Other,
        })
    }
}
