//! A symbol table, by address.

use std::io;

use object::{LittleEndian, elf, pod};

use super::{
    bytes::Bytes,
    demangle::Name,
    elf::{Elf, Section},
};

const MAX_NAME_BYTES: usize = 1 << 20;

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
    strings.string_at(offset as usize, MAX_NAME_BYTES).filter(|name| !name.is_empty())
}

#[derive(Clone, Copy)]
struct Function {
    start: u64,
    /// Zero if unknown.
    size: u32,
    name: u32,
}

pub struct Table {
    /// By address. Of those at one address, the largest comes last.
    functions: Vec<Function>,
    strings: Bytes,
    /// By a function's address.
    names: hashbrown::HashMap<u64, Option<Name>>,
}

impl Table {
    /// How far back to look for a function that has other symbols inside it.
    const MAX_INNER_SYMBOLS: usize = 64;
    /// A linker may fold thousands of functions into one.
    const MAX_ALIASES: usize = 8;

    pub fn new(entries: Entries) -> Self {
        let functions = entries.all().iter().filter(|it| is_function(it)).map(|entry| Function {
            start: entry.st_value.get(LittleEndian),
            size: entry.st_size.get(LittleEndian).try_into().unwrap_or(u32::MAX),
            name: entry.st_name.get(LittleEndian),
        });
        let mut functions: Vec<_> = functions.collect();
        functions.shrink_to_fit();
        functions.sort_unstable_by_key(|it| u128::from(it.start) << 32 | u128::from(it.size));
        Self { functions, strings: entries.strings, names: hashbrown::HashMap::new() }
    }

    /// A symbol with no size would claim all the unnamed code after it, so `reaches` is asked
    /// whether one that starts at a given address does reach `address`.
    pub fn find(&mut self, address: u64, reaches: impl FnOnce(u64) -> bool) -> Option<Name> {
        let before = &self.functions[..self.functions.partition_point(|it| it.start <= address)];
        let mut nearest = before.iter().enumerate().rev().take(Self::MAX_INNER_SYMBOLS);
        let (index, function) = nearest
            .clone()
            .find(|(_, it)| address - it.start < it.size.into())
            .or_else(|| nearest.next().filter(|(_, it)| it.size == 0 && reaches(it.start)))?;
        let read = || {
            let aliases = before[..=index].iter().rev().take(Self::MAX_ALIASES);
            let aliases =
                aliases.take_while(|it| (it.start, it.size) == (function.start, function.size));
            // The one that a programmer writes: `free`, and not `__libc_free` or `cfree`.
            let names = aliases.filter_map(|it| name_at(&self.strings, it.name));
            let best = names.min_by_key(|name| (name.starts_with(b"__"), name.len(), name.clone()));
            best.map(|name| Name::new(&name))
        };
        self.names.entry(function.start).or_insert_with(read).clone()
    }
}

fn is_function(entry: &Entry) -> bool {
    // Assembly often leaves the type out. Local labels, such as aarch64's `$x`, are no functions.
    let is_untyped = entry.st_type() == elf::STT_NOTYPE && entry.st_bind() != elf::STB_LOCAL;
    (is_untyped || matches!(entry.st_type(), elf::STT_FUNC | elf::STT_GNU_IFUNC))
        && !matches!(entry.st_shndx.get(LittleEndian), elf::SHN_UNDEF | elf::SHN_ABS)
}
