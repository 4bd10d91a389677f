//! Finding the caller of an interrupted frame that has no rule, such as hand-written assembly.
//!
//! Its return address is near the top of the stack, or in the link register. A word there is taken for
//! it only if it follows a call that can have led to this code, and the rules lead on from it to the root.

use super::{
    Arch, Code, Memory, Registers, Rule,
    instructions::{self, Call},
    recover::{self, Modules, Stack},
    step::Walker,
};

/// How many words of the stack are tried. Assembly seldom has more than its saved registers there.
const SLOTS: u64 = 16;
/// No function is taken to be longer.
const MAX_FUNCTION_BYTES: u64 = 64 << 10;
/// So many good steps show a guess to be right, as reaching the root does.
const PROVING_STEPS: usize = 32;

/// What the call before a return address says about it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Evidence {
    NoCall,
    /// It called a function that has rules, so not this one.
    Against,
    Unknown,
    /// It called this address, which is at most a function's length before the frame's.
    For(u64),
}

fn evidence(walker: &Walker, return_address: u64, code: &mut dyn Code) -> Evidence {
    let (arch, pc) = (walker.arch, walker.registers.pc);
    let return_address = arch.strip(return_address);
    let call = code
        .peek(return_address.wrapping_sub(1))
        .and_then(|_| instructions::call_before(arch, &mut Modules(code), return_address));
    match call {
        None => Evidence::NoCall,
        Some(Call::Indirect) => Evidence::Unknown,
        Some(Call::To(target)) => match code.peek(target) {
            Some(Rule::UNKNOWN) if pc.wrapping_sub(target) < MAX_FUNCTION_BYTES => {
                Evidence::For(target)
            }
            // It may be a stub, or have jumped on.
            None | Some(Rule::UNKNOWN) => Evidence::Unknown,
            Some(_) if instructions::stub_rule(arch, &mut Modules(code), target).is_some() => {
                Evidence::Unknown
            }
            Some(_) => Evidence::Against,
        },
    }
}

/// The caller, if the frame has pushed so many words. On aarch64 it has pushed none.
fn candidate(walker: &Walker, pushed: u64, stack: &mut Stack) -> Option<Walker> {
    let size = if walker.arch == Arch::X86_64 { 8 + 8 * pushed as i64 } else { 0 };
    let mut caller = *walker;
    caller.step(Rule::stack_pointer_plus(size), stack)?.ok().map(|_| caller)
}

/// Moves to the caller of an address that is no code, as after a call through null.
pub(super) fn after_wild_call(walker: &mut Walker, stack: &mut Stack, code: &mut dyn Code) -> bool {
    let caller = candidate(walker, 0, stack);
    let caller = caller.filter(|it| evidence(walker, it.registers.pc, code) == Evidence::Unknown);
    caller.map(|caller| *walker = caller).is_some()
}

/// Moves to the caller, unless none is found or the frame pointer is the better guide.
pub(super) fn from_leaf(walker: &mut Walker, stack: &mut Stack, code: &mut dyn Code) -> bool {
    let Registers { pc, sp, fp, .. } = walker.registers;
    let mut by_record = *walker;
    let has_record = recover::by_frame_pointer(&mut by_record, stack)
        .is_some_and(|step| step.is_ok_and(|address| code.peek(address).is_some()));
    // A compiler of generated code keeps frame pointers if it keeps anything.
    if has_record && code.eh_frame(pc).is_none() {
        return false;
    }
    let record =
        if has_record { evidence(walker, by_record.registers.pc, code) } else { Evidence::NoCall };
    let slots = if walker.arch == Arch::X86_64 && record < Evidence::Unknown { SLOTS } else { 1 };

    // A return address that is not this frame's shows that the words there are left from earlier calls.
    let mut has_stale_words = false;
    for pushed in 0..slots {
        // A call is made with the stack aligned to 16 bytes.
        let is_aligned = pushed == 0 || sp.wrapping_add(8 * pushed) & 15 == 8;
        let Some(mut caller) = candidate(walker, pushed, stack).filter(|_| is_aligned) else {
            continue;
        };
        let found = evidence(walker, caller.registers.pc, code);
        let is_record = has_record && caller.registers.pc == by_record.registers.pc;
        has_stale_words |= found == Evidence::Against;
        let is_likely = match (found, record) {
            _ if is_record => false,
            // Each is the start of a function, so the later one is this frame's.
            (Evidence::For(start), Evidence::For(other)) => start > other,
            (Evidence::For(_), _) => true,
            (Evidence::Unknown, Evidence::For(_)) => false,
            (found, _) => found == Evidence::Unknown && !has_stale_words,
        };
        if !is_likely {
            continue;
        }
        // The caller's frame pointer is still live, or else is one of the words that were pushed.
        for slot in (0..=pushed).rev() {
            let saved =
                if slot == pushed { Some(fp) } else { stack.word(sp.wrapping_add(8 * slot)) };
            let is_possible =
                |it: &u64| slot == pushed || *it >= caller.registers.sp && it & 7 == 0;
            let Some(saved) = saved.filter(is_possible) else { continue };
            caller.registers.fp = saved;
            if leads_to_root(caller, matches!(record, Evidence::For(_)), stack, code) {
                *walker = caller;
                return true;
            }
        }
    }
    false
}

pub(super) fn leads_to_root(
    mut walker: Walker,
    has_frame_pointers: bool,
    stack: &mut Stack,
    code: &mut dyn Code,
) -> bool {
    for steps in 0..PROVING_STEPS {
        let Some(rule) = code.peek(walker.rule_address()) else { return false };
        let step = walker.step(rule, stack).or_else(|| match rule {
            Rule::UNKNOWN => (has_frame_pointers || steps > 0)
                .then(|| recover::by_frame_pointer(&mut walker, stack))?,
            Rule::UNSUPPORTED => {
                let caller = recover::by_known_registers(&walker, stack, code);
                Some(recover::arrive(&mut walker, caller))
            }
            _ => Some(recover::by_constant(&mut walker, rule, stack)),
        });
        if step.is_none_or(|step| step.is_err()) {
            return rule == Rule::ROOT;
        }
    }
    true
}

/// Whether the frame's return address is the start of a function, and follows no call. That is how
/// `makecontext` and its like give a coroutine somewhere to end.
pub(super) fn is_coroutines_exit(walker: &Walker, code: &mut dyn Code) -> bool {
    let (arch, pc) = (walker.arch, walker.registers.pc);
    let at_entry = Rule::stack_pointer_plus(if arch == Arch::X86_64 { 8 } else { 0 });
    !walker.is_interrupted
        && code.peek(pc).is_some_and(|rule| rule == at_entry || rule == Rule::ROOT)
        && instructions::call_before(arch, &mut Modules(code), pc).is_none()
}
