//! Inlined calls and source lines, from DWARF.

use std::{io, path::Path, sync::Arc};

use addr2line::{Context, LookupContinuation, LookupResult};
use gimli::{Dwarf, Reader, SectionId};
use hashbrown::{HashMap, HashSet};

use super::{
    bytes::Bytes,
    demangle::Name,
    elf::{Elf, is_needed},
    remarks::Remarks,
    search,
    split::SplitUnits,
};

#[derive(Default)]
pub struct Frame {
    pub function: Option<Name>,
    pub line: Option<(Arc<str>, u32)>,
}

pub struct DebugData {
    context: Context<Bytes>,
    split_units: SplitUnits,
    /// By the linker's name.
    functions: HashMap<Vec<u8>, Name>,
    files: HashSet<Arc<str>>,
}

impl DebugData {
    /// `elf` is the file at `path`, and holds the debug data of `module`.
    pub fn read(elf: &Elf, path: &Path, module: &Path, remarks: &mut Remarks) -> io::Result<Self> {
        let mut dwarf = sections(elf)?;
        if let Some(shared) = search::shared_file(elf, path, remarks) {
            dwarf.set_sup(sections(&shared)?);
        }
        // After `dwz`, and with some linkers, thousands of units share one table.
        dwarf.populate_abbreviations_cache(gimli::AbbreviationsCacheStrategy::Duplicates);
        Ok(Self {
            context: Context::from_dwarf(dwarf).map_err(io::Error::other)?,
            split_units: SplitUnits::new(module, path),
            functions: HashMap::new(),
            files: HashSet::new(),
        })
    }

    /// Outermost first.
    pub fn find(&mut self, address: u64, remarks: &mut Remarks) -> gimli::Result<Vec<Frame>> {
        let mut lookup = self.context.find_frames(address);
        let mut found = loop {
            match lookup {
                LookupResult::Output(found) => break found?,
                LookupResult::Load { load, continuation } => {
                    lookup = continuation.resume(self.split_units.load(&load, remarks));
                }
            }
        };
        let mut frames = Vec::new();
        while let Some(frame) = found.next()? {
            let name = frame.function.as_ref().map(|it| it.name.to_slice()).transpose()?;
            let function = name.filter(|name| !name.is_empty()).map(|name| {
                self.functions.entry_ref(&*name).or_insert_with(|| Name::new(&name)).clone()
            });
            let line = frame.location.and_then(|it| it.file.zip(it.line));
            let line = line.filter(|(_, line)| *line != 0).map(|(file, line)| {
                (Arc::clone(self.files.get_or_insert_with(file, |file| file.into())), line)
            });
            frames.push(Frame { function, line });
        }
        frames.reverse();
        Ok(frames)
    }
}

fn sections(elf: &Elf) -> io::Result<Dwarf<Bytes>> {
    Dwarf::load(|id| {
        let section = elf.section(id.name()).filter(|_| is_needed(id));
        section.map_or(Ok(Bytes::default()), |it| elf.pages(it))
    })
}
