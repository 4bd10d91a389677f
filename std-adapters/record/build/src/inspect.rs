//! Checking the library that was built. A fault in it would end every profiled program at its start.

use object::{
    Architecture, LittleEndian, Object, ObjectSection, ObjectSymbol, elf, pod,
    read::elf::{Dyn, ElfFile64},
};

use super::{Result, glibc};

/// Checks that `library` loads on every supported glibc, and brings in nothing else.
///
/// # Errors
/// With each fault that it has.
pub fn check(library: &[u8], target: &str, glibc: &glibc::Exports) -> Result<()> {
    let file = ElfFile64::<LittleEndian>::parse(library)?;
    let imports = file.dynamic_symbols().filter(|it| it.is_undefined() && !it.is_weak());
    let mut faults = Vec::new();
    for name in imports.map(|it| it.name()) {
        let name = name?;
        faults.extend(
            glibc.objection(name.as_bytes()).map(|it| format!("it imports `{name}`, which {it}")),
        );
    }

    let sections = file.elf_section_table();
    let (entries, strings) = sections.dynamic(LittleEndian, library)?.ok_or("it is not dynamic")?;
    let strings = sections.strings(LittleEndian, library, strings)?;
    let tagged = |tag| entries.iter().filter(move |it| it.d_tag(LittleEndian) == tag);
    for needed in tagged(elf::DT_NEEDED) {
        let name = String::from_utf8_lossy(needed.string(LittleEndian, strings)?);
        if !glibc::LIBRARIES.contains(&&*name) {
            faults.push(format!("it needs {name}"));
        }
    }
    let is_arm = target.starts_with("aarch64");
    let architecture = if is_arm { Architecture::Aarch64 } else { Architecture::X86_64 };
    let demands = [
        (file.architecture() == architecture, "it is for another architecture"),
        (tagged(elf::DT_NEEDED).count() >= glibc::LIBRARIES.len(), "it lacks a part of glibc"),
        (tagged(elf::DT_VERNEED).count() == 0, "it asks for versions of symbols"),
        (tagged(elf::DT_RELR).count() == 0, "it has packed relocations"),
        (tagged(elf::DT_INIT_ARRAY).count() == 1, "it has no constructor"),
    ];
    faults.extend(demands.iter().filter(|(holds, _)| !holds).map(|(_, fault)| fault.to_string()));
    if faults.is_empty() { Ok(()) } else { Err(faults.join("; ").into()) }
}

/// Where musl or an older glibc lacks an import, the loader then leaves it null and starts the
/// program. The library sees that it is not on its glibc, and only passes calls on. Rust has no
/// stable way to declare an import weak.
pub fn weaken_imports(library: &mut [u8]) -> Result<()> {
    let file = ElfFile64::<LittleEndian>::parse(&*library)?;
    let table = file.section_by_name(".dynsym").and_then(|it| it.file_range());
    let (offset, size) = table.ok_or("it has no symbols")?;
    let table = &mut library[offset as usize..][..size as usize];
    let symbols: &mut [elf::Sym64<LittleEndian>] =
        pod::slice_from_all_bytes_mut(table).map_err(|()| "its symbols are malformed")?;
    for symbol in symbols {
        if symbol.st_shndx.get(LittleEndian) == elf::SHN_UNDEF
            && symbol.st_bind() == elf::STB_GLOBAL
        {
            symbol.set_st_info(elf::STB_WEAK, symbol.st_type());
        }
    }
    Ok(())
}
