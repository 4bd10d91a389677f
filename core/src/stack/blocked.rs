//! Walking a thread of which only the program counter and the stack pointer are known. That is all that
//! Linux tells of a blocked thread, short of stopping it.
//!
//! The frame pointer is missing only until some frame has saved it. If a frame needs it before that, its
//! frame record is searched for: a saved frame pointer and a return address, from which the rules lead to
//! the root. Earlier calls leave such records among a frame's locals, so the search starts above those
//! where it can, and asks which function the return address was left for.

use core::ops::Range;

use super::{
    Arch, Code, Memory, RegisterSet, Registers, Rule, Walk, guess,
    instructions::{self, Call},
    recover::{self, Modules, Origin, Stack},
    rule::{Place, kind},
    step::Walker,
    walk::run,
};

/// How far above a frame's stack pointer its record is looked for.
const MAX_SEARCHED_BYTES: u64 = 128 << 10;
/// How many frames may come before the first that saves or needs the frame pointer.
const MAX_LEADING_FRAMES: usize = 64;

/// As [`walk_from`](super::walk_from), for registers from [`RegisterSet::blocked`].
///
/// A search for the frame pointer or the link register counts as one of [`Walk::frame_pointer_steps`].
/// It needs all of `code`'s methods, and reads up to 128 KiB of the stack.
///
/// **Handler-safe**, if `stack` and `code` are.
pub fn walk_blocked(
    registers: &RegisterSet,
    stack: &mut impl Memory,
    code: &mut impl Code,
    frames: &mut [u64],
) -> Walk {
    let mut registers = *registers;
    let (arch, pc) = (registers.arch, registers.pc);
    // glibc's `clone` ends its rules before the system call, as they would be wrong in the child.
    let before_call = pc.wrapping_sub(if arch == Arch::X86_64 { 3 } else { 8 });
    if code.peek(pc) == Some(Rule::UNKNOWN)
        && code.peek(before_call).is_some_and(|rule| rule.kind() == kind::SP)
    {
        registers.pc = before_call;
    }
    let mut walker = Walker::at(&registers);
    let (mut leading, mut all) = ([None; 2], Some(&registers));
    let is_guess = if let Some(found) = above_leaf(&walker, &mut Stack(stack), code) {
        leading = [Some((pc, pc)), found.caller.map(|it| (it, it.wrapping_sub(1)))];
        (walker, all) = (found.outer, None);
        true
    } else if let Some(fp) = frame_pointer(&registers, &mut Stack(stack), code) {
        registers.set(arch.fp_number(), fp);
        (walker, all) = (Walker::at(&registers), Some(&registers));
        true
    } else {
        false
    };
    let mut len = 0;
    for (frame, (pc, rule_address)) in frames.iter_mut().zip(leading.into_iter().flatten()) {
        code.enter_frame(registers.registers().sp);
        code.rule(rule_address);
        (*frame, len) = (pc, len + 1);
    }
    let rest = frames.get_mut(len..).unwrap_or_default();
    let walk = run(walker, &mut Origin::new(walker, all), stack, code, rest);
    let frame_pointer_steps = walk.frame_pointer_steps + usize::from(is_guess);
    Walk { len: len + walk.len, stop: walk.stop, frame_pointer_steps }
}

/// The thread's frame pointer, if a frame needs it before any has saved it.
fn frame_pointer(registers: &RegisterSet, stack: &mut Stack, code: &mut dyn Code) -> Option<u64> {
    let mut walker = Walker::at(registers);
    for _ in 0..MAX_LEADING_FRAMES {
        match code.peek(walker.rule_address())? {
            rule @ (Rule::UNKNOWN | Rule::SWITCHES_STACK) => {
                return search(&walker, rule, stack, code);
            }
            rule if matches!(rule.kind(), kind::FP | kind::AT_FP) => {
                return search(&walker, rule, stack, code);
            }
            // `vfork` keeps its return address in the register of its first argument.
            Rule::UNSUPPORTED if walker.is_interrupted => {
                let caller = recover::caller_of(registers, stack, code)?;
                caller.get(walker.arch.fp_number()).is_none().then_some(())?;
                walker = Walker::at(&caller);
            }
            rule if rule.frame_pointer() == Place::Untouched => {
                _ = walker.step(rule, stack)?.ok()?
            }
            _ => return None,
        }
    }
    None
}

fn search(walker: &Walker, rule: Rule, stack: &mut Stack, code: &mut dyn Code) -> Option<u64> {
    let function = function_at(walker.rule_address(), code);
    let size = function.as_ref().and_then(|it| fixed_frame_size(walker, it.start, code));
    let alignment = if walker.arch == Arch::X86_64 && function.is_some() { 16 } else { 8 };
    let first = walker.registers.sp.checked_add(size.unwrap_or(0) + alignment - 1)?;
    let first = first & !(alignment - 1);
    // A record that was left for another function is stale, or else that one has jumped to this.
    let mut is_in_doubt = false;
    for offset in (0..MAX_SEARCHED_BYTES).step_by(alignment as usize) {
        let record = first.wrapping_add(offset);
        let Some((call, _)) = record_at(walker, record, rule, stack, code)? else { continue };
        let is_ours = match call {
            _ if offset == 0 && size.is_some() => true,
            Call::To(target) if function.as_ref().is_some_and(|it| it.start == target) => true,
            Call::To(target) if function.is_some() || code.peek(target) != Some(Rule::UNKNOWN) => {
                is_in_doubt = true;
                false
            }
            _ => !is_in_doubt,
        };
        if is_ours {
            return Some(record);
        }
    }
    None
}

/// If the frame pointer can be `record`: the call that made the frame, and its caller. The outer `None`
/// is the end of the stack.
fn record_at(
    walker: &Walker,
    record: u64,
    rule: Rule,
    stack: &mut Stack,
    code: &mut dyn Code,
) -> Option<Option<(Call, Walker)>> {
    let return_address = walker.arch.strip(stack.word(record.wrapping_add(8))?);
    let mut check = || {
        let call = call_before(walker.arch, return_address, code)?;
        let mut caller = *walker;
        caller.registers.fp = record;
        caller.step(rule, stack).or_else(|| caller.follow_frame_pointer(stack))?.ok()?;
        guess::leads_to_root(caller, true, stack, code).then_some((call, caller))
    };
    Some(check())
}

/// The call that returns to `address`, followed through stubs.
fn call_before(arch: Arch, address: u64, code: &mut dyn Code) -> Option<Call> {
    code.peek(address.wrapping_sub(1))?;
    let call = instructions::call_before(arch, &mut Modules(code), address)?;
    Some(instructions::past_aarch64_stub(arch, &mut Modules(code), call))
}

fn function_at(address: u64, code: &mut dyn Code) -> Option<Range<u64>> {
    code.eh_frame(address)?.function(&mut Modules(code), address)
}

/// The bytes that an x86-64 prologue puts under the frame pointer. `alloca` and arguments add to them.
fn fixed_frame_size(walker: &Walker, start: u64, code: &mut dyn Code) -> Option<u64> {
    /// Notes the lowest address that a rule reads.
    struct Lowest(u64);

    impl Memory for Lowest {
        fn read(&mut self, address: u64, _: &mut [u8]) -> bool {
            self.0 = self.0.min(address);
            true
        }
    }

    const RECORD: u64 = 1 << 32;
    (walker.arch == Arch::X86_64).then_some(())?;
    let locals = instructions::locals(&mut Modules(code), start..walker.registers.pc)?;
    let (mut frame, mut lowest) = (RegisterSet::empty(walker.arch, 0), Lowest(RECORD));
    (frame.pc, frame.is_in_call) = (walker.registers.pc, !walker.is_interrupted);
    frame.set(walker.arch.fp_number(), RECORD);
    recover::caller_of(&frame, &mut Stack(&mut lowest), code)?;
    Some(locals + (RECORD - lowest.0))
}

/// What lies above an aarch64 leaf, whose return address is in the link register.
struct AboveLeaf {
    /// An address in the leaf's caller, if that function is known.
    caller: Option<u64>,
    /// That one's caller.
    outer: Walker,
}

fn above_leaf(walker: &Walker, stack: &mut Stack, code: &mut dyn Code) -> Option<AboveLeaf> {
    let rule = code.peek(walker.registers.pc).filter(|_| walker.arch == Arch::Aarch64)?;
    let size = rule.stack_offset().filter(|_| rule.return_address() == Place::Untouched)?;
    let leaf = function_at(walker.registers.pc, code)?.start;
    let first = walker.registers.sp.wrapping_add_signed(size);
    // A return address that proves nothing may be that of a caller which keeps no frame record.
    let mut is_in_doubt = false;
    for offset in (0..MAX_SEARCHED_BYTES).step_by(8) {
        let slot = first.wrapping_add(offset);
        let (record, return_address) = (slot.wrapping_sub(8), walker.arch.strip(stack.word(slot)?));
        let Some(call) = call_before(walker.arch, return_address, code) else { continue };
        let mut inner = Walker { is_interrupted: false, ..*walker };
        (inner.registers.sp, inner.registers.fp) = (first, record);
        if let Call::To(target) = call
            && let Some(found) = through_caller(inner, (target, leaf), stack, code)
            && found.outer.registers.pc == return_address
            && guess::leads_to_root(found.outer, true, stack, code)
        {
            return Some(found);
        }
        // gcc puts the record under the locals.
        if (offset == 8 || offset > 8 && call == Call::Indirect)
            && !is_in_doubt
            && let Some((_, outer)) = record_at(walker, record, Rule::UNKNOWN, stack, code)?
        {
            return Some(AboveLeaf { caller: None, outer });
        }
        is_in_doubt = true;
    }
    None
}

/// Steps out of the function at `start`, as if from its call of `leaf`.
fn through_caller(
    mut walker: Walker,
    (start, leaf): (u64, u64),
    stack: &mut Stack,
    code: &mut dyn Code,
) -> Option<AboveLeaf> {
    let function = function_at(start, code)?;
    let (site, is_only) = instructions::return_from(&mut Modules(code), function, leaf)?;
    walker.registers.pc = site;
    let rule = code.peek(site.wrapping_sub(1))?;
    walker.step(rule, stack)?.ok()?;
    if rule.frame_pointer() == Place::Untouched {
        let Registers { pc, sp, .. } = walker.registers;
        let rest = RegisterSet::blocked(walker.arch, pc, sp, None).in_call();
        walker.registers.fp = frame_pointer(&rest, stack, code).unwrap_or(0);
    }
    // With several calls, only the function is known, and not the line.
    Some(AboveLeaf {
        caller: Some(if is_only { site } else { start.wrapping_add(1) }),
        outer: walker,
    })
}
