//! A symbol table, by address.

use std::io;

use object::{LittleEndian, elf, pod};

use super::{
    bytes::Bytes,
    demangle::Name,
    elf::{Elf, Section},
};

const LONGEST_NAME: usize = 1 << 20;

pub type Entry = elf::Sym64<LittleEndian>;

/// `.symtab` or `.dynsym`, as the file has it.
pub struct Entries {
    bytes: Vec<u8>,
    strings: Bytes,
}

impl Entries {
    pub fn read(elf: &Elf, section: &Section) -> io::Result<Self> {
        let strings = elf.linked_to(section);
        let strings = strings.ok_or_else(|| io::Error::other("its symbols have no strings"))?;
        Ok(Self { bytes: elf.contents(section)?, strings: elf.pages(strings)? })
    }

    fn all(&self) -> &[Entry] {
        pod::slice_from_all_bytes(&self.bytes).unwrap_or_default()
    }

    pub fn name(&self, index: usize) -> Option<Vec<u8>> {
        name_at(&self.strings, self.all().get(index)?.st_name.get(LittleEndian))
    }
}

fn name_at(strings: &Bytes, offset: u32) -> Option<Vec<u8>> {
    strings.string_at(offset as usize, LONGEST_NAME).filter(|name| !name.is_empty())
}

#[derive(Clone, Copy)]
struct Function {
    start: u64,
    /// Zero if unknown.
    size: u32,
    name: u32,
}

pub struct Table {
    /// By address, the best name of each.
    functions: Vec<Function>,
    strings: Bytes,
    names: hashbrown::HashMap<u32, Option<Name>>,
}

impl Table {
    /// How far back to look for a function that has other symbols inside it.
    const MOST_INNER_SYMBOLS: usize = 16;

    pub fn new(entries: Entries) -> Self {
        let functions = entries.all().iter().filter(|it| is_function(it)).map(|entry| {
            let function = Function {
                start: entry.st_value.get(LittleEndian),
                size: entry.st_size.get(LittleEndian).try_into().unwrap_or(u32::MAX),
                name: entry.st_name.get(LittleEndian),
            };
            (function, (function.size == 0, entry.st_bind() == elf::STB_LOCAL))
        });
        let mut functions: Vec<_> = functions.collect();
        // Of two public aliases, the shorter is often stored as the longer's tail: `__write`, `write`.
        functions.sort_unstable_by_key(|(it, rank)| (it.start, *rank, !it.name));
        functions.dedup_by_key(|(it, _)| it.start);
        let mut functions: Vec<_> = functions.into_iter().map(|(it, _)| it).collect();
        functions.shrink_to_fit();
        Self { functions, strings: entries.strings, names: hashbrown::HashMap::new() }
    }

    /// A symbol with no size would claim all the unnamed code after it, so `reaches` is asked
    /// whether one that starts at a given address does reach `address`.
    pub fn find(&mut self, address: u64, reaches: impl FnOnce(u64) -> bool) -> Option<Name> {
        let before = &self.functions[..self.functions.partition_point(|it| it.start <= address)];
        let mut nearest = before.iter().rev().take(Self::MOST_INNER_SYMBOLS);
        let sized = nearest.find(|it| address - it.start < it.size.into());
        let function =
            sized.or_else(|| before.last().filter(|it| it.size == 0 && reaches(it.start)))?;
        let read = || name_at(&self.strings, function.name).map(|name| Name::new(&name));
        self.names.entry(function.name).or_insert_with(read).clone()
    }
}

fn is_function(entry: &Entry) -> bool {
    // Assembly often leaves the type out. Local labels, such as aarch64's `$x`, are no functions.
    let is_untyped = entry.st_type() == elf::STT_NOTYPE && entry.st_bind() != elf::STB_LOCAL;
    (is_untyped || matches!(entry.st_type(), elf::STT_FUNC | elf::STT_GNU_IFUNC))
        && !matches!(entry.st_shndx.get(LittleEndian), elf::SHN_UNDEF | elf::SHN_ABS)
}
