//! The stubs through which a module calls other modules. They have no symbols, and each linker lays
//! them out in its own way, so a stub is named after the slot that its code jumps through.

use std::{io, ops::Range};

use hashbrown::HashMap;
use object::{Architecture, LittleEndian, elf, pod};

use super::{
    elf::{Elf, Section},
    table::Entries,
};

type Relocation = elf::Rela64<LittleEndian>;

pub fn sections(elf: &Elf) -> impl Iterator<Item = &Section> {
    elf.sections()
        .filter(|it| matches!(&*it.name, ".plt" | ".iplt") || it.name.starts_with(".plt."))
}

pub enum Callee {
    Named(Vec<u8>),
    /// What the function at this address picks when the module is loaded.
    PickedBy(u64),
}

#[derive(Clone, Copy)]
enum Jump {
    ThroughSlot(u64),
    /// To the loader, with an index into `.rela.plt`.
    ToBind(u32),
}

pub struct Stubs {
    stubs: Vec<(Range<u64>, Relocation)>,
    symbols: Option<Entries>,
}

impl Stubs {
    pub fn read(elf: &Elf) -> io::Result<Self> {
        let contents = |name| elf.section(name).map_or(Ok(Vec::new()), |it| elf.contents(it));
        let (lazy, others) = (contents(".rela.plt")?, contents(".rela.dyn")?);
        let [lazy, others]: [&[Relocation]; 2] =
            [&lazy, &others].map(|bytes| pod::slice_from_all_bytes(bytes).unwrap_or_default());
        let by_slot = lazy.iter().chain(others).filter(|it| {
            let kind = it.r_type(LittleEndian, false);
            kind != elf::R_X86_64_RELATIVE && kind != elf::R_AARCH64_RELATIVE
        });
        let by_slot: HashMap<_, _> =
            by_slot.map(|it| (it.r_offset.get(LittleEndian), it)).collect();

        let mut stubs = Vec::new();
        for section in sections(elf) {
            let (code, mut end) = (elf.contents(section)?, section.addresses().end);
            let jumps = match elf.architecture {
                Architecture::Aarch64 => aarch64_jumps(&code, section.address),
                _ => x86_64_jumps(&code, section.address),
            };
            for (start, jump) in jumps.into_iter().rev() {
                let relocation = match jump {
                    Jump::ThroughSlot(slot) => by_slot.get(&slot).copied(),
                    Jump::ToBind(index) => lazy.get(index as usize),
                };
                if let Some(relocation) = relocation {
                    stubs.push((start..end, *relocation));
                    end = start;
                }
            }
        }
        stubs.sort_unstable_by_key(|(addresses, _)| addresses.start);
        let symbols = elf.section(".dynsym").map(|it| Entries::read(elf, it)).transpose()?;
        Ok(Self { stubs, symbols })
    }

    /// `None` in the code that all stubs share.
    pub fn callee(&self, address: u64) -> Option<Callee> {
        let index = self.stubs.partition_point(|(addresses, _)| addresses.end <= address);
        let (_, relocation) = self.stubs.get(index).filter(|it| it.0.contains(&address))?;
        match relocation.r_sym(LittleEndian, false) {
            0 => Some(Callee::PickedBy(relocation.r_addend.get(LittleEndian) as u64)),
            symbol => self.symbols.as_ref()?.name(symbol as usize).map(Callee::Named),
        }
    }
}

/// A stub takes 8 or 16 bytes.
fn x86_64_jumps(code: &[u8], address: u64) -> Vec<(u64, Jump)> {
    const ENDBR64: &[u8] = &[0xf3, 0x0f, 0x1e, 0xfa];
    let jump_at = |offset: usize| {
        let stub = &code[offset..];
        let marked = stub.strip_prefix(ENDBR64);
        if let Some([0x68, index @ ..]) = marked {
            return Some(Jump::ToBind(u32::from_le_bytes(*index.first_chunk()?)));
        }
        let operand = match marked.unwrap_or(stub) {
            // `jmp *slot(%rip)`: alone, with `bnd`, or after mold's `mov $index, %r11d`.
            [0xff, 0x25, operand @ ..]
            | [0xf2, 0xff, 0x25, operand @ ..]
            | [0x41, 0xbb, _, _, _, _, 0xff, 0x25, operand @ ..] => operand,
            _ => return None,
        };
        let distance = i32::from_le_bytes(*operand.first_chunk()?);
        let next = address.wrapping_add((code.len() - operand.len() + 4) as u64);
        Some(Jump::ThroughSlot(next.wrapping_add_signed(distance.into())))
    };
    let offsets = (0..code.len()).step_by(8);
    offsets.filter_map(|it| Some((address.wrapping_add(it as u64), jump_at(it)?))).collect()
}

/// A stub starts with `adrp x16, page; ldr x17, [x16, offset]`, or with a `bti c` before those.
fn aarch64_jumps(code: &[u8], address: u64) -> Vec<(u64, Jump)> {
    const BTI_C: u32 = 0xd503_245f;
    let words: Vec<_> = code.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)).collect();
    let jumps = words.array_windows().enumerate().filter_map(|(index, &[adrp, ldr])| {
        if adrp & 0x9f00_001f != 0x9000_0010 || ldr & 0xffc0_03ff != 0xf940_0211 {
            return None;
        }
        let here = address.wrapping_add(4 * index as u64);
        let pages = ((adrp >> 5 << 13 | (adrp >> 29 & 3) << 11) as i32) >> 11;
        let page = (here & !0xfff).wrapping_add_signed(i64::from(pages) << 12);
        let slot = page.wrapping_add(u64::from(ldr >> 10 & 0xfff) * 8);
        let is_marked = words[..index].last() == Some(&BTI_C);
        Some((here.wrapping_sub(if is_marked { 4 } else { 0 }), Jump::ThroughSlot(slot)))
    });
    jumps.collect()
}
