//! Inlined calls and source lines, from DWARF.

use std::{io, path::Path, sync::Arc};

use addr2line::{LookupContinuation, LookupResult};
use gimli::{DwarfSections, Reader};
use hashbrown::{HashMap, HashSet};

use super::{
    bytes::Bytes,
    demangle::Name,
    elf::{Elf, is_needed},
    remarks::Remarks,
    search,
    split::SplitUnits,
    units::Units,
};

#[derive(Default)]
pub struct Frame {
    pub function: Option<Name>,
    pub line: Option<(Arc<str>, u32)>,
}

pub struct DebugData {
    units: Units,
    split_units: SplitUnits,
    /// By the linker's name.
    functions: HashMap<Vec<u8>, Name>,
    files: HashSet<Arc<str>>,
}

impl DebugData {
    /// `elf` is the file at `path`, and holds the debug data of `module`.
    pub fn read(elf: &Elf, path: &Path, module: &Path, remarks: &mut Remarks) -> io::Result<Self> {
        let shared = search::shared_file(elf, path, remarks).map(|it| sections(&it)).transpose()?;
        Ok(Self {
            units: Units::new(sections(elf)?, shared).map_err(io::Error::other)?,
            split_units: SplitUnits::new(module, path),
            functions: HashMap::new(),
            files: HashSet::new(),
        })
    }

    /// Outermost first.
    pub fn find(&mut self, address: u64, remarks: &mut Remarks) -> gimli::Result<Vec<Frame>> {
        let Some(context) = self.units.context(address)? else { return Ok(Vec::new()) };
        let mut lookup = context.find_frames(address);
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

fn sections(elf: &Elf) -> io::Result<DwarfSections<Bytes>> {
    DwarfSections::load(|id| {
        let section = elf.section(id.name()).filter(|_| is_needed(id));
        section.map_or(Ok(Bytes::default()), |it| elf.pages(it))
    })
}
