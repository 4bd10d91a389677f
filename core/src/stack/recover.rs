//! The steps that a rule's word does not give: through a signal frame, by a rule in full, and with no
//! rule at all.

use super::{
    Code, Memory, RegisterSet, Rule, Stop, guess, instructions,
    step::{Step, Walker},
};

/// How many frames one walk may go over again, to learn the registers that they saved.
const MAX_REPLAYED: usize = 512;

/// The last frame whose registers did not follow from call frame information. A rule that needs other
/// registers than the walker's four gets them by going over the frames from there again.
pub(super) struct Origin<'a> {
    index: usize,
    walker: Walker,
    others: Others<'a>,
    replayed: usize,
    /// How many steps had no rule.
    pub(super) guesses: usize,
}

#[derive(Clone, Copy)]
enum Others<'a> {
    Unknown,
    Given(&'a RegisterSet),
    InContext(u64),
}

impl<'a> Origin<'a> {
    #[inline(always)]
    pub(super) fn new(walker: Walker, all: Option<&'a RegisterSet>) -> Self {
        Self {
            index: 0,
            walker,
            others: all.map_or(Others::Unknown, Others::Given),
            replayed: 0,
            guesses: 0,
        }
    }
}

/// The modules, as a memory.
pub(super) struct Modules<'a>(pub(super) &'a mut dyn Code);

impl Memory for Modules<'_> {
    fn read(&mut self, address: u64, into: &mut [u8]) -> bool {
        self.0.read_module(address, into)
    }
}

/// A memory of any type.
pub(super) struct Stack<'a>(pub(super) &'a mut dyn Memory);

impl Memory for Stack<'_> {
    fn read(&mut self, address: u64, into: &mut [u8]) -> bool {
        self.0.read(address, into)
    }

    #[inline]
    fn word(&mut self, address: u64) -> Option<u64> {
        self.0.word(address)
    }
}

/// What a [`Step`]'s reason means for the walk.
#[inline]
pub(super) fn judge(stop: Stop, code: &mut dyn Code) -> Stop {
    if stop == Stop::Root && !code.starts_at_null() { Stop::NotCode } else { stop }
}

/// Leaves frame number `index`, whose `rule` is none or a constant. Also says whether it was a frame.
#[cold]
#[inline(never)]
pub(super) fn step(
    walker: &mut Walker,
    rule: Option<Rule>,
    index: usize,
    origin: &mut Origin,
    stack: &mut dyn Memory,
    code: &mut dyn Code,
) -> (bool, Step) {
    let (stack, mut others) = (&mut Stack(stack), Others::Unknown);
    let step = match rule {
        Some(Rule::ROOT) => return (true, Err(Stop::Root)),
        Some(Rule::UNKNOWN) if guess::is_coroutines_exit(walker, code) => {
            return (false, Err(Stop::Root));
        }
        Some(Rule::UNKNOWN) => without_rule(walker, &mut origin.guesses, stack, code),
        Some(Rule::UNSUPPORTED) => {
            let caller = by_known_registers(walker, stack, code)
                .or_else(|| replay(walker, index, origin, stack, code));
            return (true, arrive(walker, caller).map_err(|stop| judge(stop, code)));
        }
        Some(rule) => {
            if rule == Rule::SIGNAL_FRAME {
                others = Others::InContext(walker.arch.context_above(walker.registers.sp));
            }
            by_constant(walker, rule, stack)
        }
        None if walker.is_interrupted && guess::after_wild_call(walker, stack, code) => {
            origin.guesses += 1;
            Ok(walker.rule_address())
        }
        None => return (index == 0, Err(Stop::NotCode)),
    };
    (origin.index, origin.walker, origin.others) = (index + 1, *walker, others);
    (true, step.map_err(|stop| judge(stop, code)))
}

/// For the constants that need no more than the stack.
pub(super) fn by_constant(walker: &mut Walker, rule: Rule, stack: &mut Stack) -> Step {
    let (arch, sp) = (walker.arch, walker.registers.sp);
    match rule {
        Rule::SWITCHES_STACK => {
            let step = walker.follow_frame_pointer(stack).ok_or(Stop::OutsideStack)?;
            let (is_interrupted, is_sp_vague) = (walker.is_interrupted, walker.is_sp_vague);
            *walker = Walker::new(arch, walker.registers);
            (walker.is_interrupted, walker.is_sp_vague) = (is_interrupted, is_sp_vague);
            step
        }
        Rule::SIGNAL_FRAME if !walker.is_sp_vague => {
            let interrupted = arch.registers_in_context(stack, arch.context_above(sp));
            *walker =
                Walker::new(arch, interrupted.filter(|it| it.sp != sp).ok_or(Stop::OutsideStack)?);
            Ok(walker.registers.pc)
        }
        _ => Err(Stop::Unsupported),
    }
}

fn without_rule(
    walker: &mut Walker,
    guesses: &mut usize,
    stack: &mut Stack,
    code: &mut dyn Code,
) -> Step {
    if walker.is_interrupted {
        let stub = instructions::stub_rule(walker.arch, &mut Modules(code), walker.registers.pc);
        if let Some(step) = stub.and_then(|rule| walker.step(rule, stack)) {
            return step;
        }
        if guess::from_leaf(walker, stack, code) {
            *guesses += 1;
            return Ok(walker.rule_address());
        }
    }
    let step = by_frame_pointer(walker, stack).ok_or(Stop::NoRule)?;
    *guesses += 1;
    step
}

pub(super) fn by_frame_pointer(walker: &mut Walker, stack: &mut Stack) -> Option<Step> {
    (walker.registers.fp >= walker.registers.sp).then(|| walker.follow_frame_pointer(stack))?
}

fn known_registers(walker: &Walker) -> RegisterSet {
    let (arch, registers) = (walker.arch, walker.registers);
    let mut set = RegisterSet::empty(arch, registers.pc);
    set.is_in_call = !walker.is_interrupted;
    let is_aarch64 = arch == super::Arch::Aarch64;
    for (number, value, is_known) in [
        (arch.sp_number(), registers.sp, !walker.is_sp_vague),
        (arch.fp_number(), registers.fp, registers.fp != 0),
        (super::Arch::AARCH64_LR, registers.lr, is_aarch64 && walker.is_interrupted),
    ] {
        if is_known {
            set.set(number, value);
        }
    }
    set
}

pub(super) fn caller_of(
    frame: &RegisterSet,
    stack: &mut Stack,
    code: &mut dyn Code,
) -> Option<RegisterSet> {
    code.eh_frame(frame.rule_address())?.caller(&mut Modules(code), frame, stack)
}

#[inline(never)]
pub(super) fn by_known_registers(
    walker: &Walker,
    stack: &mut Stack,
    code: &mut dyn Code,
) -> Option<Walker> {
    caller_of(&known_registers(walker), stack, code).map(|caller| Walker::at(&caller))
}

#[inline(never)]
fn replay(
    walker: &Walker,
    index: usize,
    origin: &mut Origin,
    stack: &mut Stack,
    code: &mut dyn Code,
) -> Option<Walker> {
    origin.replayed += index.saturating_sub(origin.index);
    (origin.replayed <= MAX_REPLAYED).then_some(())?;
    let mut frame = match origin.others {
        Others::Unknown => known_registers(&origin.walker),
        Others::Given(all) => *all,
        Others::InContext(context) => RegisterSet::in_context(walker.arch, stack, context)?,
    };
    for _ in origin.index..index {
        frame = caller_of(&frame, stack, code)?;
    }
    (frame.pc == walker.registers.pc).then_some(())?;
    caller_of(&frame, stack, code).map(|caller| Walker::at(&caller))
}

pub(super) fn arrive(walker: &mut Walker, caller: Option<Walker>) -> Step {
    let (caller, frame) = (caller.ok_or(Stop::Unsupported)?, walker.registers);
    if (caller.registers.pc, caller.registers.sp) == (frame.pc, frame.sp) {
        return Err(Stop::OutsideStack);
    }
    *walker = caller;
    caller.registers.pc.checked_sub(1).ok_or(Stop::Root)
}
