//! The few instructions that show where a caller is, in code that has no rules: calls, the stubs
//! through which they go, and prologues.

use core::ops::Range;

use super::{Arch, Memory, Rule};

/// Calls pass through no more stubs and jumps than this.
const MAX_STUBS: usize = 3;
const ENDBR64: [u8; 4] = [0xf3, 0x0f, 0x1e, 0xfa];
/// The top six bits of aarch64's plain branch, and of its call.
const B: u32 = 0b00_0101;
const BL: u32 = 0b10_0101;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Call {
    To(u64),
    /// Through a register, or a stub that cannot be followed.
    Indirect,
}

fn bytes<const N: usize>(code: &mut dyn Memory, address: u64) -> Option<[u8; N]> {
    let mut bytes = [0; N];
    code.read(address, &mut bytes).then_some(bytes)
}

fn relative(end: u64, offset: [u8; 4]) -> u64 {
    end.wrapping_add_signed(i32::from_le_bytes(offset).into())
}

/// The aarch64 instruction at `address`, or zero, which is none.
fn aarch64_instruction(code: &mut dyn Memory, address: u64) -> u32 {
    bytes(code, address).map_or(0, u32::from_le_bytes)
}

/// Where the aarch64 `instruction` at `address` goes, if its `opcode` is that: [`B`] or [`BL`].
fn branch_target(opcode: u32, instruction: u32, address: u64) -> Option<u64> {
    let offset = (instruction << 6) as i32 >> 4;
    (instruction >> 26 == opcode).then(|| address.wrapping_add_signed(offset.into()))
}

/// The call that would return to `address`. On x86-64 other instructions can end in the same bytes.
pub(super) fn call_before(arch: Arch, code: &mut dyn Memory, address: u64) -> Option<Call> {
    if arch == Arch::Aarch64 {
        let call = address.wrapping_sub(4);
        let instruction = u32::from_le_bytes(bytes(code, call).filter(|_| call & 3 == 0)?);
        if let Some(target) = branch_target(BL, instruction, call) {
            return Some(Call::To(target));
        }
        // `blr`, with or without authentication.
        return (instruction & 0xfeff_f000 == 0xd63f_0000).then_some(Call::Indirect);
    }
    let before: [u8; 7] = bytes(code, address.wrapping_sub(7))?;
    let target = match before {
        [_, 0xff, 0x15, a, b, c, d] => code.word(relative(address, [a, b, c, d])),
        [_, _, 0xe8, a, b, c, d] => Some(relative(address, [a, b, c, d])),
        _ => None,
    };
    let is_indirect = || (2..=7).any(|len| before.get(7 - len..).is_some_and(is_indirect_call));
    target
        .and_then(|it| past_stubs(code, it))
        .map(Call::To)
        .or_else(|| is_indirect().then_some(Call::Indirect))
}

/// Whether the bytes are exactly one `call` through a register or memory.
fn is_indirect_call(bytes: &[u8]) -> bool {
    let [0xff, operand, rest @ ..] = bytes else { return false };
    let (mode, has_index) = (operand >> 6, operand & 7 == 4 && operand >> 6 != 3);
    let base = if has_index { rest.first().copied().unwrap_or(0) } else { *operand } & 7;
    let displacement = match mode {
        0 if base == 5 => 4,
        1 => 1,
        2 => 4,
        _ => 0,
    };
    operand >> 3 & 7 == 2 && rest.len() == usize::from(has_index) + displacement
}

/// Where an x86-64 call of `target` arrives. `None` if there is no code there.
fn past_stubs(code: &mut dyn Memory, mut target: u64) -> Option<u64> {
    for _ in 0..MAX_STUBS {
        let stub: [u8; 17] = bytes(code, target)?;
        let Some((end, offset)) = jump_through_slot(&stub) else { break };
        target = code.word(relative(target.wrapping_add(end), offset))?;
    }
    Some(target)
}

/// `jmp *slot(%rip)`, which may follow `endbr64` and mold's `mov $index, %r11d`: its end and its offset.
fn jump_through_slot(stub: &[u8]) -> Option<(u64, [u8; 4])> {
    let mut rest = stub.strip_prefix(&ENDBR64).unwrap_or(stub);
    if let [0x41, 0xbb, _, _, _, _, after @ ..] = rest {
        rest = after;
    }
    let [0xff, 0x25, a, b, c, d, rest @ ..] = rest.strip_prefix(&[0xf2]).unwrap_or(rest) else {
        return None;
    };
    Some(((stub.len() - rest.len()) as u64, [*a, *b, *c, *d]))
}

/// The rule for a frame that was interrupted at `address`, if that is in a stub. lld and mold write no
/// rules for theirs.
pub(super) fn stub_rule(arch: Arch, code: &mut dyn Memory, address: u64) -> Option<Rule> {
    if arch == Arch::Aarch64 {
        /// The mask and the value of `adrp x16`, `ldr x17, [x16]`, `add x16, x16`, `br x16` or `x17`.
        const STUB: [(u32, u32); 4] = [
            (0x9f00_001f, 0x9000_0010),
            (0xffc0_03ff, 0xf940_0211),
            (0xffc0_03ff, 0x9100_0210),
            (0xffff_ffdf, 0xd61f_0200),
        ];
        let instruction = u32::from_le_bytes(bytes(code, address)?);
        let is_stub = STUB.iter().any(|(mask, value)| instruction & mask == *value);
        return is_stub.then(|| Rule::stack_pointer_plus(0));
    }
    // The last stub may end its segment, and the first may start it.
    let here = bytes::<17>(code, address).or_else(|| {
        let [a, b, c, d, e, f] = bytes(code, address)?;
        Some([a, b, c, d, e, f, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0])
    })?;
    let before = bytes::<6>(code, address.wrapping_sub(6)).unwrap_or([0; 6]);
    // For lazy binding an entry pushes its number and jumps to the first, which pushes the link map.
    let pushed = match (before, here) {
        ([0xff, 0x35, ..], [0xff, 0x25, ..]) => 2,
        (_, [0xff, 0x35, _, _, _, _, 0xff, 0x25, ..]) | ([_, 0x68, ..], [0xe9, ..]) => 1,
        ([0xff, 0x25, ..], [0x68, _, _, _, _, 0xe9, ..]) => 0,
        _ => jump_through_slot(&here).map(|_| 0)?,
    };
    Some(Rule::stack_pointer_plus(8 + 8 * pushed))
}

/// How far the x86-64 prologue at the start of `function` lowers the stack pointer for its locals, if it
/// sets up a frame pointer. For a frame that is probed in a loop, that is too little.
pub(super) fn locals(code: &mut dyn Memory, function: Range<u64>) -> Option<u64> {
    const SET_FRAME_POINTER: [u8; 3] = [0x48, 0x89, 0xe5];
    /// Stack clash protection takes a page at a time.
    const PAGE: u64 = 4096;
    let mut buffer = [0; 128];
    let len = function.end.checked_sub(function.start)?.min(buffer.len() as u64);
    let prologue = buffer.get_mut(..len as usize)?;
    code.read(function.start, prologue).then_some(())?;
    let start = prologue.windows(3).position(|it| it == SET_FRAME_POINTER)?;
    let mut total = 0;
    for index in start..prologue.len() {
        let size = match prologue.get(index..)? {
            [0x48, 0x83, 0xec, size @ ..0x80, ..] => u64::from(*size),
            [0x48, 0x83, 0xc4, 0x80, ..] => 128,
            [0x48, 0x81, 0xec, a, b, c, 0, ..] => u32::from_le_bytes([*a, *b, *c, 0]).into(),
            _ => continue,
        };
        total += size;
        if size != PAGE {
            break;
        }
    }
    Some(total)
}

/// Follows a call through aarch64 stubs, as [`call_before`] does on x86-64.
pub(super) fn past_aarch64_stub(arch: Arch, code: &mut dyn Memory, mut call: Call) -> Call {
    const BTI: u32 = 0xd503_245f;
    for _ in 0..MAX_STUBS {
        let (Arch::Aarch64, Call::To(target)) = (arch, call) else { break };
        let start =
            target.wrapping_add(if aarch64_instruction(code, target) == BTI { 4 } else { 0 });
        call = if let Some(slot) = aarch64_stub_slot(code, start) {
            code.word(slot).map_or(Call::Indirect, Call::To)
        } else if let Some(target) = branch_target(B, aarch64_instruction(code, start), start) {
            Call::To(target)
        } else {
            break;
        };
    }
    call
}

/// Where the stub at `start` loads its target from. It may first pick out some arguments for other
/// treatment, as a wrapper of `syscall` does.
fn aarch64_stub_slot(code: &mut dyn Memory, mut start: u64) -> Option<u64> {
    /// The mask and the value of `cmp` with a constant, and of a conditional branch.
    const LEADING: [(u32, u32); 2] = [(0x7f80_001f, 0x7100_001f), (0xff00_0010, 0x5400_0000)];
    const MAX_LEADING: usize = 32;
    let mut at = |address| aarch64_instruction(code, address);
    for _ in 0..MAX_LEADING {
        let instruction = at(start);
        if !LEADING.iter().any(|(mask, value)| instruction & mask == *value) {
            break;
        }
        start = start.wrapping_add(4);
    }
    // `adrp x16`, and a load of `x16` or `x17` from there.
    let (adrp, load) = (at(start), at(start.wrapping_add(4)));
    (adrp & 0x9f00_001f == 0x9000_0010 && load & 0xffc0_03fe == 0xf940_0210).then_some(())?;
    let pages = ((adrp << 8) as i32 >> 13 << 2) | (adrp >> 29 & 3) as i32;
    let page = (start & !0xfff).wrapping_add_signed(i64::from(pages) << 12);
    Some(page.wrapping_add(u64::from(load >> 10 & 0xfff) * 8))
}

/// The first address to which `callee` returns in an aarch64 `function`, and whether it is the only one.
pub(super) fn return_from(
    code: &mut dyn Memory,
    function: Range<u64>,
    callee: u64,
) -> Option<(u64, bool)> {
    const MAX_INSTRUCTIONS: usize = 16 << 10;
    let mut found = function.step_by(4).skip(1).take(MAX_INSTRUCTIONS).filter(|address| {
        let call = call_before(Arch::Aarch64, code, *address);
        call.map(|it| past_aarch64_stub(Arch::Aarch64, code, it)) == Some(Call::To(callee))
    });
    Some((found.next()?, found.next().is_none()))
}
