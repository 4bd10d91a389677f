//! Reads back the marks that a source was assembled with.

use hashbrown::HashMap;
use object::{Object, ObjectSection, ObjectSymbol, RelocationTarget};

use super::marked::{Marked, SECTION};
use crate::waits::{
    Error,
    elf::damaged,
    listing::origins::{Origin, Origins},
};

pub(super) fn read(bytes: &[u8], marked: &Marked) -> Result<Origins, Error> {
    let elf = object::File::parse(bytes).map_err(damaged)?;
    let files = marked.files.iter().map(|file| file.path.display().to_string()).collect();
    let mut origins = HashMap::<String, Vec<_>>::new();
    let Some(section) = elf.section_by_name(SECTION) else {
        return Ok(Origins { files, origins });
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
    Ok(Origins { files, origins })
}
