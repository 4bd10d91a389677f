//! Tells a stub by its code. Some linkers write no rules for stubs, and a step by frame pointer would
//! skip the caller. The collector's rows come too late for a module's first sample, and leave out
//! aarch64's long branches.

use sigring_core::stack::{Memory, Rule};

/// The rule for an innermost frame at `address`, if that is in a stub.
pub fn rule(memory: &mut impl Memory, address: u64) -> Option<Rule> {
    if cfg!(target_arch = "aarch64") {
        let mut code = [0; 4];
        (memory.read(address, &mut code) && is_aarch64_stub(u32::from_le_bytes(code)))
            .then(|| Rule::stack_pointer_plus(0))
    } else {
        let mut code = [0; 12];
        (memory.read(address, &mut code) && is_x86_64_stub(&code))
            .then(|| Rule::stack_pointer_plus(8))
    }
}

fn is_aarch64_stub(instruction: u32) -> bool {
    /// The mask and the value of `adrp x16`, `ldr x17, [x16]`, `add x16, x16`, `br x16` or `x17`.
    const STUB: [(u32, u32); 4] = [
        (0x9f00_001f, 0x9000_0010),
        (0xffc0_03ff, 0xf940_0211),
        (0xffc0_03ff, 0x9100_0210),
        (0xffff_ffdf, 0xd61f_0200),
    ];
    STUB.iter().any(|(mask, value)| instruction & mask == *value)
}

/// A jump through a slot, which may follow `endbr64` and mold's `mov $index, %r11d`.
fn is_x86_64_stub(mut code: &[u8]) -> bool {
    if let [0xf3, 0x0f, 0x1e, 0xfa, rest @ ..] = code {
        code = rest;
    }
    if let [0x41, 0xbb, _, _, _, _, rest @ ..] = code {
        code = rest;
    }
    matches!(code, [0xff, 0x25, ..] | [0xf2, 0xff, 0x25, ..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_instruction_of_a_stub_is_told_from_a_function() {
        let mold = [0xf3, 0x0f, 0x1e, 0xfa, 0x41, 0xbb, 1, 0, 0, 0, 0xff, 0x25, 0x48, 0x24, 0, 0];
        for start in [0, 4, 10] {
            assert!(is_x86_64_stub(&mold[start..]), "at {start}");
        }
        let prologue = [0xf3, 0x0f, 0x1e, 0xfa, 0x55, 0x48, 0x89, 0xe5];
        assert!(!is_x86_64_stub(&prologue));
    }
}
