//! From registers to return addresses.

use super::{
    Arch, Memory, Registers, Rule,
    rule::{Place, kind},
};

/// The program's code, as the walker sees it.
pub trait Code {
    /// The rule at `address`, or `None` if that is not executable code.
    ///
    /// The walker asks once for each frame, in order. It passes the next instruction for the
    /// innermost frame and for one that a signal interrupted, and otherwise the return address less
    /// one, which lies in the call. `None` ends the walk, and leaves out all but an innermost frame.
    fn rule(&mut self, address: u64) -> Option<Rule>;
}

impl<F: FnMut(u64) -> Option<Rule>> Code for F {
    #[inline(always)]
    fn rule(&mut self, address: u64) -> Option<Rule> {
        self(address)
    }
}

/// Why a walk ended. All but [`Root`](Self::Root) mean that the stack is cut.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Stop {
    /// The stack is whole: the last frame's return address is undefined or null.
    Root,
    /// There are more frames than room for them.
    Full,
    /// The last frame has no rule, and its frame pointer does not check out.
    NoRule,
    /// The last frame's rule leads to memory that cannot be read, or back into the frames walked.
    OutsideStack,
    /// The next frame, or the innermost one, is not in executable code.
    NotCode,
    /// The last frame's rule is [`Rule::UNSUPPORTED`] or [`Rule::UNREADABLE`], or needs a register
    /// that is no longer known.
    Unsupported,
}

/// What a walk found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Walk {
    /// How many frames it wrote.
    pub len: usize,
    /// Why it ended.
    pub stop: Stop,
    /// How many steps had only the frame pointer to go by. Each may have passed over a caller.
    pub frame_pointer_steps: usize,
}

/// Writes a stack into `frames`: the program counter, then each return address outwards.
///
/// It reads only through `stack`, and trusts neither that nor the rules. For each frame it asks
/// for one rule and at most four words.
///
/// **Handler-safe**, if `stack` and `code` are.
#[inline]
pub fn walk(
    arch: Arch,
    registers: Registers,
    stack: &mut impl Memory,
    code: &mut impl Code,
    frames: &mut [u64],
) -> Walk {
    let mut walker = Walker::new(arch, registers);
    let (len, stop) = walker.run(stack, code, frames);
    Walk { len, stop, frame_pointer_steps: walker.frame_pointer_steps }
}

/// The address of the next rule, or why there is none.
type Step = Result<u64, Stop>;

/// Keeps what follows out of the way of the usual path.
#[cold]
#[inline]
fn seldom() {}

struct Walker {
    arch: Arch,
    /// The current frame's. A frame pointer that is lost is zero.
    registers: Registers,
    /// The frame was interrupted, and is not in a call: `pc` is exact, and `lr` is live.
    is_interrupted: bool,
    /// `sp` is only a lower bound, as an aarch64 frame pointer may point anywhere in its frame.
    is_sp_vague: bool,
    /// Where the walk came onto this stack.
    floor: u64,
    frame_pointer_steps: usize,
}

impl Walker {
    #[inline(always)]
    fn new(arch: Arch, registers: Registers) -> Self {
        let (is_interrupted, is_sp_vague, floor) = (true, false, registers.sp);
        Self { arch, registers, is_interrupted, is_sp_vague, floor, frame_pointer_steps: 0 }
    }

    #[inline(always)]
    fn run(
        &mut self,
        stack: &mut impl Memory,
        code: &mut impl Code,
        frames: &mut [u64],
    ) -> (usize, Stop) {
        let mut address = self.registers.pc;
        for (index, frame) in frames.iter_mut().enumerate() {
            let Some(rule) = code.rule(address) else {
                if index == 0 {
                    *frame = address;
                }
                return (index.max(1), Stop::NotCode);
            };
            *frame = self.registers.pc;
            address = match self.step(rule, stack) {
                Ok(address) => address,
                Err(stop) => return (index + 1, stop),
            };
        }
        (frames.len(), Stop::Full)
    }

    /// Moves to the caller.
    #[inline(always)]
    fn step(&mut self, rule: Rule, stack: &mut impl Memory) -> Step {
        let Registers { pc, sp, fp, .. } = self.registers;
        if self.arch == Arch::X86_64 {
            // Branches, unlike a choice of values, let the processor run ahead.
            let saved = [Place::Untouched, rule.plain_frame_pointer()];
            if rule.is_plain(kind::SP) {
                return self.leave(sp, sp.wrapping_add_signed(rule.offset()), saved, stack);
            }
            if rule.is_plain(kind::FP) {
                return self.leave(fp, fp.wrapping_add_signed(rule.offset()), saved, stack);
            }
            seldom();
        }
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
                self.leave(register, base, under_base, stack)
            }
            kind::PLT => {
                let has_pushed = (pc & 15) as i64 * 8 >= rule.offset();
                let base = sp.wrapping_add(if has_pushed { 16 } else { 8 });
                self.leave(sp, base, under_base, stack)
            }
            _ => self.step_by_constant(rule, stack),
        }
    }

    #[inline(always)]
    fn step_by_constant(&mut self, rule: Rule, stack: &mut impl Memory) -> Step {
        let Registers { sp, fp, .. } = self.registers;
        match rule {
            Rule::UNKNOWN if fp < sp => Err(Stop::NoRule),
            Rule::UNKNOWN => {
                self.follow_frame_pointer(stack).ok_or(Stop::NoRule)?;
                self.frame_pointer_steps += 1;
                self.arrive()
            }
            Rule::SWITCHES_STACK => {
                self.follow_frame_pointer(stack).ok_or(Stop::OutsideStack)?;
                self.floor = self.registers.sp;
                self.arrive()
            }
            Rule::SIGNAL_FRAME if !self.is_sp_vague => {
                let interrupted = self.arch.interrupted(stack, sp).filter(|next| next.sp != sp);
                let registers = interrupted.ok_or(Stop::OutsideStack)?;
                let frame_pointer_steps = self.frame_pointer_steps;
                *self = Self { frame_pointer_steps, ..Self::new(self.arch, registers) };
                Ok(registers.pc)
            }
            Rule::ROOT => Err(Stop::Root),
            _ => Err(Stop::Unsupported),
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
    fn follow_frame_pointer(&mut self, stack: &mut impl Memory) -> Option<()> {
        let fp = self.registers.fp;
        let sp = fp.checked_add(16).filter(|&sp| fp & 7 == 0 && sp != self.registers.sp)?;
        self.registers = Registers { fp: stack.word(fp)?, pc: stack.word(fp + 8)?, sp, lr: 0 };
        self.is_sp_vague = self.arch == Arch::Aarch64;
        Some(())
    }

    /// Ends a step that left a return address in `pc`.
    #[inline(always)]
    fn arrive(&mut self) -> Step {
        self.is_interrupted = false;
        self.registers.pc = self.arch.strip(self.registers.pc);
        self.registers.pc.checked_sub(1).ok_or(Stop::Root)
    }
}
