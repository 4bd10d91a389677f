//! Split DWARF: a unit's entries in a `.dwo` file of its own, or in the module's `.dwp` package.

use std::{
    ffi::OsStr,
    io,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use addr2line::SplitDwarfLoad;
use gimli::{Dwarf, DwarfPackage, Reader, SectionId};

use super::{
    bytes::Bytes,
    elf::{Elf, is_needed},
    remarks::Remarks,
    search,
};

pub struct SplitUnits {
    /// The module, and the file with its debug data.
    homes: [PathBuf; 2],
    /// `None` until a unit is wanted.
    package: Option<Option<DwarfPackage<Bytes>>>,
}

impl SplitUnits {
    pub fn new(module: &Path, debug_file: &Path) -> Self {
        Self { homes: [module.into(), debug_file.into()], package: None }
    }

    pub fn load(
        &mut self,
        unit: &SplitDwarfLoad<Bytes>,
        remarks: &mut Remarks,
    ) -> Option<Arc<Dwarf<Bytes>>> {
        let package = self.package.get_or_insert_with(|| {
            let paths = self.homes.iter().map(|home| home.with_added_extension("dwp"));
            search::first(paths, remarks, |elf, _| read_package(&elf))
        });
        match package.as_ref().map(|package| package.find_cu(unit.dwo_id, &unit.parent)) {
            Some(Ok(Some(found))) => return Some(Arc::new(found)),
            Some(Err(cause)) => remarks.add(format_args!("its .dwp file: {cause}")),
            _ => {}
        }

        let path = |bytes: &Option<Bytes>| {
            Some(PathBuf::from(OsStr::from_bytes(&bytes.as_ref()?.to_slice().ok()?)))
        };
        let name = path(&unit.path)?;
        let as_built = path(&unit.comp_dir).unwrap_or_default().join(&name);
        // The build's folder may have moved, or be given as a relative path.
        let moved = [Some(&*as_built), Some(&name), name.file_name().map(Path::new)];
        let moved = moved.into_iter().flatten().map(|name| self.homes[0].with_file_name(name));
        let paths = [as_built.clone()].into_iter().chain(moved);
        let found = search::first(paths, remarks, |elf, _| read_unit(&elf, unit));
        if found.is_none() && !as_built.exists() {
            remarks.add_about(&as_built, "it is missing");
        }
        found.map(Arc::new)
    }
}

fn read_package(elf: &Elf) -> io::Result<DwarfPackage<Bytes>> {
    let section = |id: SectionId| {
        let section = id.dwo_name().and_then(|name| elf.section(name));
        section.map_or(Ok(Bytes::default()), |it| elf.pages(it)).map_err(Box::from)
    };
    let package: Result<_, Box<dyn std::error::Error + Send + Sync>> =
        DwarfPackage::load(section, Bytes::default());
    package.map_err(io::Error::other)
}

/// Reads all that is needed at once, since a program may have more units than we may have open files.
fn read_unit(elf: &Elf, unit: &SplitDwarfLoad<Bytes>) -> io::Result<Dwarf<Bytes>> {
    let mut dwarf = Dwarf::load(|id| {
        let name = id.dwo_name().filter(|_| is_needed(id) && id != SectionId::DebugInfo);
        let section = name.and_then(|name| elf.section(name));
        section.map_or(Ok(Vec::new()), |it| elf.contents(it)).map(Bytes::from)
    })?;
    dwarf.make_dwo(&unit.parent);
    // Units of types may come first, also in sections of their own.
    for section in elf.sections().filter(|it| it.name == ".debug_info.dwo") {
        let mut rest = Bytes::from(elf.contents(section)?);
        loop {
            dwarf.debug_info = rest.clone().into();
            let Some(header) = dwarf.units().next().map_err(io::Error::other)? else { break };
            rest.skip(header.length_including_self()).map_err(io::Error::other)?;
            if dwarf.unit(header).map_err(io::Error::other)?.dwo_id == Some(unit.dwo_id) {
                return Ok(dwarf);
            }
        }
    }
    Err(io::Error::other(search::OTHER_BUILD))
}
