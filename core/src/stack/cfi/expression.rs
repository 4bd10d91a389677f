//! DWARF expressions: the few forms that fit a [`Rule`](crate::stack::Rule), and the value of any other.

use arrayvec::ArrayVec;

use super::{
    reader::{Error, Reader, Result},
    row::{Source, narrow, register},
};
use crate::stack::{Arch, Memory, RegisterSet};

/// Longer ones are taken for damage. With no branches either, the time of one is bounded.
const MAX_BYTES: u64 = 128;
const MAX_DEPTH: usize = 8;

const BREG0: u8 = 0x70;
const BREG31: u8 = 0x8f;
const DEREF: u8 = 0x06;
const PLUS_UCONST: u8 = 0x23;
const LIT0: u8 = 0x30;
const LIT31: u8 = 0x4f;

/// Where an expression's length is, from [`Source::origin`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Block(i32);

impl Block {
    /// The one at the reader's position, which it moves past.
    pub(super) fn skip(reader: &mut Reader, origin: u64) -> Result<Self> {
        let offset = i32::try_from(reader.position.wrapping_sub(origin) as i64);
        let len = reader.uleb()?;
        reader.position = reader.after(len)?;
        offset.map(Self).map_err(|_| Error::Malformed)
    }

    fn enter(self, source: &mut Source) -> Result<()> {
        source.reader.seek(source.origin.wrapping_add_signed(self.0.into()), u64::MAX);
        let len = Some(source.reader.uleb()?).filter(|len| *len <= MAX_BYTES);
        source.reader.end = source.reader.after(len.ok_or(Error::Malformed)?)?;
        Ok(())
    }
}

/// The expressions that compilers and linkers use.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    /// `register + offset`
    Sum(u8, i32),
    /// `*(register + offset) + addend`
    Load(u8, i32, i16),
    /// `sp + 8`, and 8 more from this byte of each 16 of code.
    Plt(u8),
    Other,
}

pub(super) fn recognize(source: &mut Source, block: Block) -> Result<Form> {
    match block.enter(source).and_then(|()| form_at(source.reader, source.arch)) {
        Ok(form) if source.reader.is_done() => Ok(form),
        Err(Error::Unreadable) => Err(Error::Unreadable),
        _ => Ok(Form::Other),
    }
}

/// The known form that the reader's bytes start with.
fn form_at(reader: &mut Reader, arch: Arch) -> Result<Form> {
    const RIP: u8 = BREG0 + Arch::X86_64_PC;

    let opcode @ BREG0..=BREG31 = reader.byte()? else { return Ok(Form::Other) };
    let (register, offset) = (opcode - BREG0, narrow(reader.sleb()?));
    if reader.is_done() {
        return Ok(Form::Sum(register, offset));
    }
    Ok(match reader.byte()? {
        DEREF if reader.is_done() => Form::Load(register, offset, 0),
        DEREF if reader.byte()? == PLUS_UCONST => match reader.uleb()?.try_into() {
            Ok(addend) => Form::Load(register, offset, addend),
            Err(_) => Form::Other,
        },
        RIP if (arch, register, offset) == (Arch::X86_64, arch.sp_number(), 8) => {
            // + 0, lit15, and, litN, ge, lit3, shl, plus
            match reader.unsigned(8)?.to_le_bytes() {
                [0, 0x3f, 0x1a, byte @ LIT0..=0x3f, 0x2a, 0x33, 0x24, 0x22] => {
                    Form::Plt(byte - LIT0)
                }
                _ => Form::Other,
            }
        }
        _ => Form::Other,
    })
}

/// `None` if it needs a register or a word that is not to be had, or has an operation that is not known.
pub(super) fn evaluate(
    source: &mut Source,
    block: Block,
    base: Option<u64>,
    frame: &RegisterSet,
    stack: &mut dyn Memory,
) -> Option<u64> {
    block.enter(source).ok()?;
    let (reader, mut values) = (&mut *source.reader, ArrayVec::<u64, MAX_DEPTH>::new());
    if let Some(base) = base {
        values.try_push(base).ok()?;
    }
    while !reader.is_done() {
        let opcode = reader.byte().ok()?;
        let value = match opcode {
            LIT0..=LIT31 => (opcode - LIT0).into(),
            BREG0..=BREG31 => frame.get(opcode - BREG0)?.wrapping_add_signed(reader.sleb().ok()?),
            // bregx
            0x92 => {
                frame.get(register(reader.uleb().ok()?))?.wrapping_add_signed(reader.sleb().ok()?)
            }
            // const1u to const8s, constu, consts
            0x08 | 0x0a | 0x0c | 0x0e => reader.unsigned(1 << (opcode / 2 - 4)).ok()?,
            0x09 | 0x0b | 0x0d | 0x0f => reader.signed(1 << (opcode / 2 - 4)).ok()? as u64,
            0x10 => reader.uleb().ok()?,
            0x11 => reader.sleb().ok()? as u64,
            DEREF => stack.word(values.pop()?)?,
            PLUS_UCONST => values.pop()?.wrapping_add(reader.uleb().ok()?),
            // dup, over, neg, not
            0x12 => *values.last()?,
            0x14 => *values.iter().rev().nth(1)?,
            0x1f => values.pop()?.wrapping_neg(),
            0x20 => !values.pop()?,
            // drop, nop
            0x13 | 0x96 => {
                values.truncate(values.len().checked_sub((opcode == 0x13).into())?);
                continue;
            }
            _ => {
                let (right, left) = (values.pop()?, values.pop()?);
                binary(opcode, left, right)?
            }
        };
        values.try_push(value).ok()?;
    }
    values.pop()
}

fn binary(opcode: u8, left: u64, right: u64) -> Option<u64> {
    let (order, shift) = ((left as i64).cmp(&(right as i64)), u32::try_from(right).ok());
    Some(match opcode {
        0x1a => left & right,
        0x1c => left.wrapping_sub(right),
        0x1e => left.wrapping_mul(right),
        0x21 => left | right,
        0x22 => left.wrapping_add(right),
        0x24 => left.checked_shl(shift?)?,
        0x25 => left.checked_shr(shift?)?,
        0x26 => (left as i64).checked_shr(shift?)? as u64,
        0x27 => left ^ right,
        0x29 => order.is_eq().into(),
        0x2a => order.is_ge().into(),
        0x2b => order.is_gt().into(),
        0x2c => order.is_le().into(),
        0x2d => order.is_lt().into(),
        0x2e => order.is_ne().into(),
        _ => return None,
    })
}
