//! From registers to return addresses.

use super::{
    Arch, EhFrame, Memory, RegisterSet, Registers, Rule,
    recover::{self, Origin},
    step::Walker,
};

/// The program's code, as the walker sees it.
///
/// Only [`rule`](Self::rule) is needed. With `peek`, `eh_frame` and `read_module`, a walk also gets through stubs, leaves that
/// have no rule, calls through null, and rules that do not fit a word.
pub trait Code {
    /// The rule at `address`, or `None` if that is not executable code.
    ///
    /// The walker asks once for each frame, in order. It passes the next instruction for the
    /// innermost frame and for one that a signal interrupted, and otherwise the return address less
    /// one, which lies in the call. `None` ends the walk, and leaves out all but an innermost frame.
    fn rule(&mut self, address: u64) -> Option<Rule>;

    /// Told each frame's stack pointer, just before [`rule`](Self::rule) is asked for that frame. On
    /// aarch64 it is only a lower bound after a step by the frame pointer.
    #[inline(always)]
    fn enter_frame(&mut self, _stack_pointer: u64) {}

    /// As [`rule`](Self::rule), for an address that may turn out to be no frame's.
    fn peek(&mut self, _address: u64) -> Option<Rule> {
        None
    }

    /// The call frame information of the module around `address`. Generated code has none.
    fn eh_frame(&mut self, _address: u64) -> Option<EhFrame> {
        None
    }

    /// As [`Memory::read`], for the modules' code and data.
    fn read_module(&mut self, _address: u64, _into: &mut [u8]) -> bool {
        false
    }

    /// Whether a return address of zero shows where this stack starts. It is also what a wrong rule
    /// most often finds.
    fn starts_at_null(&mut self) -> bool {
        true
    }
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
    /// The stack is whole: the last frame's return address is undefined, is one that a coroutine was
    /// given to end at, or is null where [`Code::starts_at_null`].
    Root,
    /// There are more frames than room for them.
    Full,
    /// The last frame has no rule, and its frame pointer does not check out.
    NoRule,
    /// The last frame's rule leads to memory that cannot be read, or back into the frames walked.
    OutsideStack,
    /// The next frame, or the innermost one, is not in executable code.
    NotCode,
    /// The last frame's rule is [`Rule::UNREADABLE`], or [`Rule::UNSUPPORTED`] and not to be had in
    /// full, or needs a register that is no longer known.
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
    /// How many steps had no rule to go by, but the frame pointer or a return address near the top of
    /// the stack. Each may have passed over a caller.
    pub frame_pointer_steps: usize,
}

/// Writes a stack into `frames`: the program counter, then each return address outwards.
///
/// It reads only through `stack` and `code`, and trusts neither them nor the rules. For a frame whose
/// rule fits a word it asks for that rule and at most four words.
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
    let walker = Walker::new(arch, registers);
    run(walker, &mut Origin::new(walker, None), stack, code, frames)
}

/// As [`walk()`], with all the registers of the innermost frame. Hand-written assembly and glibc's lazy
/// binding have rules that need them.
///
/// **Handler-safe**, if `stack` and `code` are.
#[inline]
pub fn walk_from(
    registers: &RegisterSet,
    stack: &mut impl Memory,
    code: &mut impl Code,
    frames: &mut [u64],
) -> Walk {
    let walker = Walker::at(registers);
    run(walker, &mut Origin::new(walker, Some(registers)), stack, code, frames)
}

#[inline(always)]
pub(super) fn run(
    mut walker: Walker,
    origin: &mut Origin,
    stack: &mut impl Memory,
    code: &mut impl Code,
    frames: &mut [u64],
) -> Walk {
    let (mut index, mut address) = (0, walker.rule_address());
    let (len, stop) = loop {
        let rule = match run_by_words(&mut walker, (&mut index, address), stack, code, frames) {
            Ok(rule) => rule,
            Err(stop) => break (index, recover::judge(stop, code)),
        };
        // A copy, so that the walker itself can stay in the processor's registers.
        let mut moved = walker;
        let (is_frame, next) = recover::step(&mut moved, rule, index, origin, stack, code);
        if let Some(frame) = frames.get_mut(index).filter(|_| is_frame) {
            *frame = walker.registers.pc;
        }
        // The compiler then still knows the architecture.
        moved.arch = walker.arch;
        (walker, index) = (moved, index + usize::from(is_frame));
        match next {
            Ok(next) => address = next,
            Err(stop) => break (index, stop),
        }
    };
    Walk { len, stop, frame_pointer_steps: origin.guesses }
}

/// Walks on from frame `index` while the rules fit a word, and returns the first that does not. It is a
/// loop of its own, so that the other steps take none of its registers.
#[inline(always)]
fn run_by_words(
    walker: &mut Walker,
    (index, mut address): (&mut usize, u64),
    stack: &mut impl Memory,
    code: &mut impl Code,
    frames: &mut [u64],
) -> Result<Option<Rule>, Stop> {
    while let Some(frame) = frames.get_mut(*index) {
        code.enter_frame(walker.registers.sp);
        let (rule, pc) = (code.rule(address), walker.registers.pc);
        let Some(next) = rule.and_then(|rule| walker.step(rule, stack)) else { return Ok(rule) };
        (*frame, *index) = (pc, *index + 1);
        address = next?;
    }
    Err(Stop::Full)
}
