//! The few columns of an unwind table's row that a walk needs, and the rule that they make.

use crate::stack::{
    Arch, Rule,
    rule::{Place, kind},
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Register {
    Sp,
    Fp,
    Other,
}

impl Register {
    pub(super) fn numbered(arch: Arch, number: u64) -> Self {
        match (arch, number) {
            (Arch::X86_64, 7) | (Arch::Aarch64, 31) => Self::Sp,
            (Arch::X86_64, 6) | (Arch::Aarch64, 29) => Self::Fp,
            _ => Self::Other,
        }
    }
}

/// An offset as rows keep it. One that is too large becomes one that no rule can hold.
pub(super) fn narrow(offset: i64) -> i32 {
    offset.try_into().unwrap_or(i32::MAX)
}

/// The DWARF expressions that compilers, linkers and hand-written code use.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Expression {
    /// `register + offset`
    Sum(Register, i32),
    /// `*(register + offset) + addend`
    Load(Register, i32, i16),
    /// `sp + 8`, and 8 more from this byte of each 16 of code.
    Plt(u8),
    Other,
}

/// Where the caller's value of a register is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Saved {
    Untouched,
    Undefined,
    FromBase(i32),
    FromRegister(Register, i32),
    /// The value is the base itself.
    IsBase,
    Elsewhere,
}

#[derive(Clone, Copy)]
pub(super) struct Row {
    pub(super) base: Expression,
    pub(super) return_address: Saved,
    pub(super) fp: Saved,
    pub(super) sp: Saved,
}

impl Row {
    pub(super) const EMPTY: Self = Self {
        base: Expression::Other,
        return_address: Saved::Untouched,
        fp: Saved::Untouched,
        sp: Saved::Untouched,
    };

    pub(super) fn rule(&self, arch: Arch, is_signal_frame: bool) -> Rule {
        use {Expression::*, Register::*};

        // Code that switches stacks also calls itself a signal frame, to calm debuggers.
        let is_trampoline = match arch {
            Arch::X86_64 => self.base == Load(Sp, 160, 0),
            Arch::Aarch64 => matches!(self.base, Sum(..)),
        };
        if is_signal_frame && is_trampoline {
            return Rule::SIGNAL_FRAME;
        }
        if self.return_address == Saved::Undefined {
            return Rule::ROOT;
        }
        let (register, rule) = match self.base {
            _ if !matches!(self.sp, Saved::Untouched | Saved::IsBase) => return Rule::UNSUPPORTED,
            Sum(Sp, offset) => (Sp, Rule::stack_pointer_plus(offset.into())),
            Sum(Fp, offset) => (Fp, Rule::frame_pointer_plus(offset.into())),
            Load(Sp, offset, add) => (Sp, Rule::indirect(kind::AT_SP, offset.into(), add.into())),
            Load(Fp, offset, add) => (Fp, Rule::indirect(kind::AT_FP, offset.into(), add.into())),
            Plt(pushed_at) => (Sp, Rule::new(kind::PLT, i64::from(pushed_at) * 8)),
            _ => return Rule::UNSUPPORTED,
        };
        let is_sum = matches!(self.base, Sum(..));
        let rule = match (arch, self.return_address) {
            (Arch::X86_64, Saved::FromBase(-8)) => rule,
            (Arch::Aarch64, Saved::Untouched) if is_sum => rule,
            (_, Saved::FromBase(offset)) if is_sum || offset == -8 => {
                rule.with_return_address_at(offset.into())
            }
            _ => return Rule::UNSUPPORTED,
        };
        rule.with_frame_pointer(match self.fp {
            Saved::Untouched => Place::Untouched,
            Saved::FromBase(offset) => Place::FromBase(offset.into()),
            Saved::FromRegister(from, offset) if from == register => {
                Place::FromRegister(offset.into())
            }
            // gcc leaves this standing in a realigned frame's epilogue, after it has popped it.
            Saved::FromRegister(Fp, 0) if is_sum => Place::Untouched,
            _ => Place::Lost,
        })
    }
}
