//! One step to the caller, by a rule that fits a word.

use super::{
    Arch, Memory, RegisterSet, Registers, Rule, Stop,
    rule::{Place, kind},
};
use crate::seldom;

/// The address of the next rule, or why there is none. [`Stop::Root`] is a return address of zero.
pub(super) type Step = Result<u64, Stop>;

#[derive(Clone, Copy)]
pub(super) struct Walker {
    pub(super) arch: Arch,
    /// The current frame's. A frame pointer that is lost is zero.
    pub(super) registers: Registers,
    /// The frame was interrupted, and is not in a call: `pc` is exact, and `lr` is live.
    pub(super) is_interrupted: bool,
    /// `sp` is only a lower bound, as an aarch64 frame pointer may point anywhere in its frame.
    pub(super) is_sp_vague: bool,
    /// Where the walk came onto this stack.
    pub(super) floor: u64,
}

impl Walker {
    #[inline(always)]
    pub(super) fn new(arch: Arch, registers: Registers) -> Self {
        Self { arch, registers, is_interrupted: true, is_sp_vague: false, floor: registers.sp }
    }

    #[inline(always)]
    pub(super) fn at(set: &RegisterSet) -> Self {
        Self { is_interrupted: !set.is_in_call, ..Self::new(set.arch, set.registers()) }
    }

    #[inline(always)]
    pub(super) fn rule_address(&self) -> u64 {
        self.registers.pc.wrapping_sub((!self.is_interrupted).into())
    }

    /// Moves to the caller. `None`, with no move, for one of the constants.
    #[inline(always)]
    pub(super) fn step(&mut self, rule: Rule, stack: &mut impl Memory) -> Option<Step> {
        let Registers { sp, fp, .. } = self.registers;
        if self.arch == Arch::X86_64 {
            // Branches, unlike a choice of values, let the processor run ahead.
            let saved = [Place::Untouched, rule.plain_frame_pointer()];
            if rule.is_plain(kind::SP) {
                return Some(self.leave(sp, sp.wrapping_add_signed(rule.offset()), saved, stack));
            }
            if rule.is_plain(kind::FP) {
                return Some(self.leave(fp, fp.wrapping_add_signed(rule.offset()), saved, stack));
            }
            seldom();
        }
        matches!(rule.kind(), kind::SP..=kind::PLT).then(|| self.step_by_any(rule, stack))
    }

    #[inline(always)]
    fn step_by_any(&mut self, rule: Rule, stack: &mut impl Memory) -> Step {
        let Registers { pc, sp, fp, .. } = self.registers;
        let saved = [rule.return_address(), rule.frame_pointer()];
        let under_base = [Place::FromBase(-8), rule.frame_pointer()];
        let register = if matches!(rule.kind(), kind::FP | kind::AT_FP) { fp } else { sp };
        let sum = register.wrapping_add_signed(rule.offset());
        match rule.kind() {
            kind::SP if self.is_sp_vague => self.step_by_frame_record(rule, stack),
            kind::AT_SP | kind::PLT if self.is_sp_vague => Err(Stop::Unsupported),
            kind::SP | kind::FP => self.leave(register, sum, saved, stack),
            kind::AT_SP | kind::AT_FP => {
                let Place::FromBase(addend) = rule.return_address() else {
                    return Err(Stop::Unsupported);
                };
                let base = stack.word(sum).ok_or(Stop::OutsideStack)?.wrapping_add_signed(addend);
                // Such a base may be on any other stack.
                self.floor = if base == sp { self.floor } else { u64::MAX };
                let step = self.leave(register, base, under_base, stack);
                self.floor = base;
                step
            }
            _ => {
                let has_pushed = (pc & 15) as i64 * 8 >= rule.offset();
                let base = sp.wrapping_add(if has_pushed { 16 } else { 8 });
                self.leave(sp, base, under_base, stack)
            }
        }
    }

    /// Leaves a frame whose `base` was found with `register`.
    #[inline(always)]
    fn leave(
        &mut self,
        register: u64,
        base: u64,
        [return_address, frame_pointer]: [Place; 2],
        stack: &mut impl Memory,
    ) -> Step {
        let Registers { sp, fp, lr, .. } = self.registers;
        let is_aarch64 = self.arch == Arch::Aarch64;
        if base <= sp && !(base == sp && is_aarch64 && self.is_interrupted) {
            // A stack that grew by a new segment, or a coroutine's, may lie above its caller's.
            seldom();
            if base >= self.floor {
                return Err(Stop::OutsideStack);
            }
            self.floor = base;
        }
        let mut saved_at = |address| stack.word(address).ok_or(Stop::OutsideStack);
        self.registers.pc = match return_address {
            Place::Untouched if !is_aarch64 => saved_at(base.wrapping_sub(8))?,
            Place::Untouched if self.is_interrupted => lr,
            Place::FromBase(offset) => saved_at(base.wrapping_add_signed(offset))?,
            Place::FromRegister(offset) => saved_at(register.wrapping_add_signed(offset))?,
            Place::Untouched | Place::Lost => return Err(Stop::Unsupported),
        };
        // An x86-64 epilogue's rule still names the slot of a frame pointer that it has popped.
        let mut saved_at = |address| {
            saved_at(address).unwrap_or_else(|_| {
                seldom();
                if address < sp { fp } else { 0 }
            })
        };
        self.registers.fp = match frame_pointer {
            Place::Untouched => fp,
            Place::FromBase(offset) => saved_at(base.wrapping_add_signed(offset)),
            Place::FromRegister(offset) => saved_at(register.wrapping_add_signed(offset)),
            Place::Lost => 0,
        };
        self.registers.sp = base;
        self.is_sp_vague = false;
        self.arrive()
    }

    /// Finds the stack pointer again from the frame pointer, which points at the saved pair.
    #[inline(always)]
    fn step_by_frame_record(&mut self, rule: Rule, stack: &mut impl Memory) -> Step {
        let above_sp = |place| match place {
            Place::FromBase(offset) => Some(offset + rule.offset()),
            Place::FromRegister(offset) => Some(offset),
            Place::Untouched | Place::Lost => None,
        };
        match (above_sp(rule.frame_pointer()), above_sp(rule.return_address())) {
            (Some(record), Some(next)) if next == record + 8 => {
                let sp = self.registers.fp.wrapping_add_signed(-record);
                let base = sp.wrapping_add_signed(rule.offset());
                self.leave(sp, base, [rule.return_address(), rule.frame_pointer()], stack)
            }
            _ => Err(Stop::Unsupported),
        }
    }

    #[inline(always)]
    pub(super) fn follow_frame_pointer(&mut self, stack: &mut impl Memory) -> Option<Step> {
        let fp = self.registers.fp;
        let sp = fp.checked_add(16).filter(|&sp| fp & 7 == 0 && sp != self.registers.sp)?;
        self.registers = Registers { fp: stack.word(fp)?, pc: stack.word(fp + 8)?, sp, lr: 0 };
        self.is_sp_vague = self.arch == Arch::Aarch64;
        self.floor = self.floor.min(sp);
        Some(self.arrive())
    }

    /// Ends a step that left a return address in `pc`.
    #[inline(always)]
    fn arrive(&mut self) -> Step {
        self.is_interrupted = false;
        self.registers.pc = self.arch.strip(self.registers.pc);
        self.registers.pc.checked_sub(1).ok_or(Stop::Root)
    }
}
