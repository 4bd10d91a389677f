//! A row of an unwind table, and the two things made of one: a [`Rule`], or the caller's registers.

use super::{
    expression::{self, Block, Form},
    reader::{Error, Reader, Result},
};
use crate::stack::{
    Arch, Memory, RegisterSet, Rule,
    register_set::COLUMNS,
    rule::{Place, kind},
};

/// The columns that a [`Rule`] needs: the stack pointer, the frame pointer and the return address.
pub(super) const FEW_COLUMNS: usize = 3;

/// An offset as rows keep it. One that is too large becomes one that no rule can hold.
pub(super) fn narrow(offset: i64) -> i32 {
    offset.try_into().unwrap_or(i32::MAX)
}

/// A register's number as rows keep it. One that is too large becomes one that is never known.
pub(super) fn register(number: u64) -> u8 {
    number.try_into().unwrap_or(u8::MAX)
}

/// How the frame's base, DWARF's CFA, is found.
#[derive(Clone, Copy)]
pub(super) enum Base {
    Sum(u8, i32),
    Expression(Block),
    Unknown,
}

/// Where the caller's value of a register is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Saved {
    Untouched,
    Undefined,
    AtBasePlus(i32),
    IsBasePlus(i32),
    InRegister(u8),
    AtExpression(Block),
    IsExpression(Block),
}

/// `N` is [`FEW_COLUMNS`], or all of them.
#[derive(Clone, Copy)]
pub(super) struct Row<const N: usize> {
    pub(super) base: Base,
    pub(super) columns: [Saved; N],
}

impl<const N: usize> Row<N> {
    pub(super) const EMPTY: Self = Self { base: Base::Unknown, columns: [Saved::Untouched; N] };

    /// Where a column is kept. The index is past the end for one that is not.
    #[inline]
    pub(super) fn index(arch: Arch, return_column: u8, column: u8) -> usize {
        match column {
            _ if N != FEW_COLUMNS => column.into(),
            _ if column == arch.sp_number() => 0,
            _ if column == arch.fp_number() => 1,
            _ if column == return_column => 2,
            _ => N,
        }
    }
}

/// What a row's expressions are read with.
pub(super) struct Source<'a, 'm> {
    pub(super) arch: Arch,
    pub(super) reader: &'a mut Reader<'m>,
    /// The address that a [`Block`] is relative to.
    pub(super) origin: u64,
    pub(super) return_column: u8,
    pub(super) is_signal_frame: bool,
}

impl Row<FEW_COLUMNS> {
    /// It moves the reader, if the row has an expression.
    pub(super) fn rule(&self, source: &mut Source) -> Result<Rule> {
        let (arch, [sp, fp, mut return_address]) = (source.arch, self.columns);
        let (sp_number, fp_number) = (arch.sp_number(), arch.fp_number());
        let base = match self.base {
            Base::Sum(register, offset) => Form::Sum(register, offset),
            Base::Expression(block) => expression::recognize(source, block)?,
            Base::Unknown => Form::Other,
        };
        // Code that switches stacks also calls itself a signal frame, to calm debuggers.
        let is_trampoline = match arch {
            Arch::X86_64 => base == Form::Load(sp_number, 160, 0),
            Arch::Aarch64 => {
                (base, fp, return_address)
                    == (Form::Sum(fp_number, 0), Saved::AtBasePlus(0), Saved::AtBasePlus(8))
            }
        };
        if source.is_signal_frame && is_trampoline {
            return Ok(Rule::SIGNAL_FRAME);
        }
        if return_address == Saved::Undefined {
            return Ok(Rule::ROOT);
        }
        let mut base = base;
        // glibc's lazy binding on aarch64 leaves out the 16 bytes that the stub has pushed, and so
        // puts the return address above the frame.
        if let (Arch::Aarch64, Form::Sum(register, size @ 0..), Saved::AtBasePlus(8)) =
            (arch, base, return_address)
            && register == sp_number
            && fp == Saved::Untouched
        {
            (base, return_address) =
                (Form::Sum(register, size.saturating_add(16)), Saved::AtBasePlus(-8));
        }

        let kind = |register, kinds: [u8; 2]| {
            [sp_number, fp_number].into_iter().zip(kinds).find(|it| it.0 == register).map(|it| it.1)
        };
        let found = match base {
            _ if !matches!(sp, Saved::Untouched | Saved::IsBasePlus(0)) => None,
            Form::Sum(register, offset) => kind(register, [kind::SP, kind::FP])
                .map(|kind| (register, Rule::new(kind, offset.into()))),
            Form::Load(register, offset, addend) => kind(register, [kind::AT_SP, kind::AT_FP])
                .map(|kind| (register, Rule::indirect(kind, offset.into(), addend.into()))),
            Form::Plt(pushed_at) => {
                Some((sp_number, Rule::new(kind::PLT, i64::from(pushed_at) * 8)))
            }
            Form::Other => None,
        };
        let Some((register, rule)) = found else { return Ok(Rule::UNSUPPORTED) };
        let is_sum = matches!(base, Form::Sum(..));
        let rule = match (arch, return_address) {
            (Arch::X86_64, Saved::AtBasePlus(-8)) => rule,
            // Until it is saved, another return column is a register that a rule does not have.
            (Arch::Aarch64, Saved::Untouched)
                if is_sum && source.return_column == Arch::AARCH64_LR =>
            {
                rule
            }
            (_, Saved::AtBasePlus(offset)) if is_sum || offset == -8 => {
                rule.with_return_address_at(offset.into())
            }
            _ => return Ok(Rule::UNSUPPORTED),
        };
        Ok(rule.with_frame_pointer(match fp {
            Saved::Untouched => Place::Untouched,
            Saved::AtBasePlus(offset) => Place::FromBase(offset.into()),
            Saved::AtExpression(block) => match expression::recognize(source, block)? {
                Form::Sum(from, offset) if from == register => Place::FromRegister(offset.into()),
                // gcc leaves this standing in a realigned frame's epilogue, after it has popped it.
                Form::Sum(from, 0) if from == fp_number && is_sum => Place::Untouched,
                _ => Place::Lost,
            },
            _ => Place::Lost,
        }))
    }
}

impl Row<COLUMNS> {
    /// The caller's registers.
    pub(super) fn caller(
        &self,
        source: &mut Source,
        frame: &RegisterSet,
        stack: &mut dyn Memory,
    ) -> Result<RegisterSet> {
        let arch = source.arch;
        let base = match self.base {
            Base::Sum(_, i32::MAX) | Base::Unknown => None,
            Base::Sum(register, offset) => {
                frame.get(register).map(|it| it.wrapping_add_signed(offset.into()))
            }
            Base::Expression(block) => expression::evaluate(source, block, None, frame, stack),
        };
        let base = base.ok_or(Error::Malformed)?;
        let mut caller = RegisterSet::empty(arch, 0).in_call();
        let mut return_address = None;
        for (column, saved) in (0..).zip(self.columns) {
            let is_return_column = column == source.return_column;
            let value = match saved {
                Saved::Untouched if column == arch.sp_number() => Some(base),
                Saved::Untouched if is_return_column => {
                    frame.get(column).filter(|_| arch == Arch::Aarch64)
                }
                // Also one that the ABI lets a callee change: a caller whose rule names it, as
                // OpenSSL's do `rax`, knows that this callee does not.
                Saved::Untouched => frame.get(column),
                Saved::Undefined => None,
                Saved::AtBasePlus(offset) => stack.word(base.wrapping_add_signed(offset.into())),
                Saved::IsBasePlus(offset) => Some(base.wrapping_add_signed(offset.into())),
                Saved::InRegister(other) => frame.get(other),
                Saved::AtExpression(block) => {
                    expression::evaluate(source, block, Some(base), frame, stack)
                        .and_then(|address| stack.word(address))
                }
                Saved::IsExpression(block) => {
                    expression::evaluate(source, block, Some(base), frame, stack)
                }
            };
            match value {
                _ if is_return_column => return_address = value,
                Some(value) => caller.set(column, value),
                None => {}
            }
        }
        caller.pc = arch.strip(return_address.ok_or(Error::Malformed)?);
        caller.get(arch.sp_number()).map(|_| caller).ok_or(Error::Malformed)
    }
}
