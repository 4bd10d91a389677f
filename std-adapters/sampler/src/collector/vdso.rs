//! aarch64's vDSO has no unwind data. Its functions either keep a frame pointer or have no frame.

use std::{fs::File, ops::Range, os::unix::fs::FileExt};

use object::{Architecture, Object, ObjectSymbol, SymbolKind};

/// The functions that leave the stack pointer and the link register as they found them.
pub fn frameless_functions(vdso: &File) -> Option<Vec<Range<u64>>> {
    let mut image = vec![0; vdso.metadata().ok()?.len() as usize];
    vdso.read_exact_at(&mut image, 0).ok()?;
    let elf = object::File::parse(&*image).ok()?;
    if elf.architecture() != Architecture::Aarch64 {
        return None;
    }
    let functions = elf.dynamic_symbols().filter(|symbol| symbol.kind() == SymbolKind::Text);
    let ranges = functions.map(|symbol| symbol.address()..symbol.address() + symbol.size());
    // It is linked at zero, so an address is an offset.
    let code = |range: &Range<u64>| image.get(range.start as usize..range.end as usize);
    Some(ranges.filter(|range| code(range).is_some_and(is_frameless)).collect())
}

fn is_frameless(code: &[u8]) -> bool {
    /// The mask and the value of `stp …, [sp, #n]!`, `str …, [sp, #n]!` and `sub sp, sp, #n`.
    const OPENINGS: [(u32, u32); 3] =
        [(0x3bc0_03e0, 0x2980_03e0), (0x3b20_0fe0, 0x3800_0fe0), (0xff80_03ff, 0xd100_03ff)];
    let mut instructions = code.as_chunks().0.iter().map(|bytes| u32::from_le_bytes(*bytes));
    !instructions.any(|it| OPENINGS.iter().any(|(mask, value)| it & mask == *value))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_instruction_that_moves_the_stack_pointer_opens_a_frame() {
        // paciasp; add x4, sp, x4; stp x2, x3, [x1]; ret
        let leaf = [0xd503_233f_u32, 0x8b24_63e4, 0xa900_0c22, 0xd65f_03c0].map(u32::to_le_bytes);
        assert!(is_frameless(leaf.as_flattened()));
        // stp x29, x30, [sp, #-16]!; str x19, [sp, #-16]!; sub sp, sp, #16
        for opening in [0xa9bf_7bfd_u32, 0xf81f_0ff3, 0xd100_43ff] {
            assert!(!is_frameless(&[leaf.as_flattened(), &opening.to_le_bytes()].concat()));
        }
    }
}
