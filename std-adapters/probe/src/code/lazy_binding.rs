//! Leaving glibc's `_dl_runtime_resolve`, where short programs spend some per cent of their time. On
//! x86-64 its frame is found from `rbx`, which no rule word tracks.

use sigring_core::stack::{Memory, Rule};

/// The registers that the function saves between its stack pointer and `rbx`.
const SAVE_AREA: core::ops::Range<u64> = 512..16 << 10;
/// Above `rbx` lie the caller's `rbx`, a link map, a relocation's index and the return address.
const FRAME: u64 = 32;
/// A callee pushes the registers that it must keep just under its return address.
const CALLEE_SAVED: u64 = 6;

/// `rbx` is still live, or else among those that the callee has pushed. Whatever else they point at
/// on this stack belongs to a caller, and lies higher.
pub fn rule(memory: &mut impl Memory, sp: u64, live_rbx: u64, is_innermost: bool) -> Option<Rule> {
    let slots = (2..2 + CALLEE_SAVED).filter(|_| !is_innermost);
    let pushed = slots.filter_map(|slot| memory.word(sp.wrapping_sub(8 * slot)));
    let rbx =
        pushed.chain([live_rbx]).filter(|it| SAVE_AREA.contains(&it.wrapping_sub(sp))).min()?;
    let (link_map, index) = (memory.word(rbx + 8)?, memory.word(rbx + 16)?);
    (sp.is_multiple_of(16) && link_map != 0 && link_map.is_multiple_of(8) && index < 1 << 24)
        .then(|| Rule::stack_pointer_plus((rbx + FRAME - sp) as i64))
}

/// On aarch64 its rules leave out the 16 bytes that the stub has pushed, and so put the return
/// address above the frame.
pub fn mended_for_aarch64(rule: Rule) -> Rule {
    let with = |size, place| Rule::stack_pointer_plus(size).with_return_address_at(place);
    let is_short = |size: &i64| *size >= 0 && rule == with(*size, 8);
    rule.stack_offset().filter(is_short).map_or(rule, |size| with(size + 16, -8))
}
