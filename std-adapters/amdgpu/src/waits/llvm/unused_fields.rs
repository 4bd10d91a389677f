//! Instructions that LLVM refuses only for what their unused fields hold.
//!
//! AMD's own assembler fills those fields of some gfx1250 instructions with other values than LLVM
//! does. With LLVM's values in a copy of the code object, the disassembler reads them.

use hashbrown::HashMap;
use object::{Object, ObjectSection};

use crate::waits::{elf::field, listing::lexer};

/// Bits of an instruction's first two words, the first in the low half.
struct Encoding {
    opcode_mask: u64,
    opcodes: &'static [u64],
    unused: u64,
    llvm_fills: u64,
}

const ENCODINGS: [Encoding; 3] = [
    // `tensor_load_to_lds` and `tensor_store_from_lds` use none of an image's fields.
    Encoding {
        opcode_mask: 0xfc3f_c000,
        opcodes: &[0xd031_0000, 0xd031_4000],
        unused: 0xff83_ffff_03c0_3fff,
        llvm_fills: 0x7c00_0000_0040_0001,
    },
    // The first half of `v_wmma_scale*` has no third source.
    Encoding {
        opcode_mask: 0xffff_0000,
        opcodes: &[0xcc35_0000, 0xcc3a_0000],
        unused: 0x07fc_0000_0000_0000,
        llvm_fills: 0x0400_0000_0000_0000,
    },
    // `v_wmma_f32_32x16x128_f4` has no choice of formats.
    Encoding {
        opcode_mask: 0xffff_0000,
        opcodes: &[0xcc88_0000],
        unused: 0x1800_0000_0000_4000,
        llvm_fills: 0x1800_0000_0000_4000,
    },
];

/// Whether a disassembly has words that were not decoded.
pub(super) fn has_raw_words(disassembly: &str) -> bool {
    disassembly.contains("\t.long ")
}

/// Rewrites the instructions that the `disassembly` of a gfx1250 code object left as raw words.
/// Returns whether that changed any.
pub(super) fn normalize(bytes: &mut [u8], disassembly: &str) -> bool {
    let mut is_changed = false;
    for offset in raw_words(bytes, disassembly) {
        let Some(old) = field(bytes, offset).map(u64::from_le_bytes) else { continue };
        let known = ENCODINGS.iter().find(|it| it.opcodes.contains(&(old & it.opcode_mask)));
        let new = known.map_or(old, |encoding| old & !encoding.unused | encoding.llvm_fills);
        bytes[offset..offset + 8].copy_from_slice(&new.to_le_bytes());
        is_changed |= new != old;
    }
    is_changed
}

/// Where each raw word is in the file.
fn raw_words(bytes: &[u8], disassembly: &str) -> Vec<usize> {
    let Ok(elf) = object::File::parse(bytes) else { return Vec::new() };
    let sections = HashMap::<_, _>::from_iter(elf.sections().map(|it| (it.name().ok(), it)));
    let (mut section, mut offsets) = (None, Vec::new());
    for line in disassembly.lines() {
        if let Some(name) = line.strip_prefix("Disassembly of section ") {
            section = sections.get(&name.strip_suffix(':'));
        } else if line.starts_with("\t.long ")
            && let Some(((address, _), _)) = lexer::encoding(lexer::split_comment(line).1)
            && let Some(section) = section
            && let Some((start, size)) = section.file_range()
            && let Some(inside) = address.checked_sub(section.address())
            && inside.saturating_add(8) <= size
        {
            offsets.extend(usize::try_from(start.saturating_add(inside)));
        }
    }
    offsets
}
