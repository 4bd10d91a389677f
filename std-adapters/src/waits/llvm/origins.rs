//! Which line of a source each address of its code object comes from.

use hashbrown::HashMap;
use object::{Object, ObjectSection, ObjectSymbol, RelocationTarget};

use super::marked::{Mark, Marked, SECTION};
use crate::waits::{Error, Line, object::damaged};

#[derive(Clone, Copy)]
struct Origin {
    address: u64,
    /// The last line outside any macro.
    outer: Mark,
    inner: Mark,
}

pub(in crate::waits) struct Origins {
    files: Vec<String>,
    /// By section, with rising addresses.
    origins: HashMap<String, Vec<Origin>>,
}

impl Origins {
    pub(super) fn new(bytes: &[u8], marked: &Marked) -> Result<Self, Error> {
        let elf = object::File::parse(bytes).map_err(damaged)?;
        let files = marked.files.iter().map(|file| file.path.display().to_string()).collect();
        let mut origins = HashMap::<String, Vec<_>>::new();
        let Some(section) = elf.section_by_name(SECTION) else {
            return Ok(Self { files, origins });
        };
        let numbers = section.data().map_err(damaged)?;
        let mut relocations: Vec<_> = section.relocations().collect();
        relocations.sort_by_key(|(offset, _)| *offset);
        let mut outer = None;
        let mut read = |offset: u64, relocation: object::Relocation| {
            let number = numbers.get(..offset as usize)?.last_chunk()?;
            let inner = *marked.marks.get(u32::from_le_bytes(*number) as usize)?;
            let outer = if inner.is_in_macro { outer? } else { *outer.insert(inner) };
            let RelocationTarget::Symbol(symbol) = relocation.target() else { return None };
            let symbol = elf.symbol_by_index(symbol).ok()?;
            let name = elf.section_by_index(symbol.section_index()?).ok()?.name().ok()?;
            let address = symbol.address().checked_add_signed(relocation.addend())?;
            Some((name, Origin { address, outer, inner }))
        };
        for (name, origin) in relocations.into_iter().filter_map(|(offset, r)| read(offset, r)) {
            origins.entry_ref(name).or_default().push(origin);
        }
        origins.values_mut().for_each(|origins| origins.sort_by_key(|origin| origin.address));
        Ok(Self { files, origins })
    }

    /// Gives `line` the place that an address comes from, and says whether there is one.
    pub fn locate(&self, section: &str, address: u64, line: &mut Line) -> bool {
        let all = self.origins.get(section).map_or(&[][..], Vec::as_slice);
        let before = &all[..all.partition_point(|origin| origin.address <= address)];
        let Some(Origin { outer, inner, .. }) = before.last() else { return false };
        let file = |mark: &Mark| &self.files[mark.file as usize];
        line.number = outer.line;
        line.file = (outer.file != 0).then(|| file(outer).clone());
        line.expanded_from = inner.is_in_macro.then(|| format!("{}:{}", file(inner), inner.line));
        true
    }
}
