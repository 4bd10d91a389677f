//! Linking for every glibc at once.
//!
//! Linked against a real glibc, the library would ask for that glibc's newest version of each symbol,
//! and an older loader would refuse to start the program. So it is linked against empty stand-ins and
//! asks for no versions. The real glibc serves only to tell when each symbol first appeared.

use std::{
    collections::{BTreeSet, HashMap},
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use object::{
    LittleEndian,
    read::elf::{ElfFile64, Sym},
};

use super::{Result, run};

/// RHEL 8's.
const OLDEST: [u32; 3] = [2, 28, 0];
/// Before 2.34, `dlsym` and most thread functions are in libraries of their own.
pub const LIBRARIES: [&str; 3] = ["libdl.so.2", "libpthread.so.0", "libc.so.6"];
const LOADERS: [&str; 2] = ["ld-linux-x86-64.so.2", "ld-linux-aarch64.so.1"];

/// Fills `folder` with what the linker takes for glibc, and lists the libraries to depend on.
pub fn stand_ins(linker: &Path, folder: &Path) -> Result<Vec<PathBuf>> {
    let nothing = folder.join("nothing.s");
    fs::write(&nothing, "")?;
    let libraries = LIBRARIES.iter().map(|name| {
        let path = folder.join(name);
        let options = ["-shared", "-nostdlib", &format!("-Wl,-soname,{name}"), "-o"];
        run(Command::new(linker).args(options).args([&path, &nothing]))?;
        Ok(path)
    });
    libraries.collect()
}

/// The versions in which the linker's glibc has each symbol.
pub struct Exports(HashMap<Vec<u8>, BTreeSet<[u32; 3]>>);

impl Exports {
    /// Reads the glibc that `linker` links against.
    ///
    /// # Errors
    /// If the linker does not run, or a library cannot be read.
    pub fn read(linker: &Path) -> Result<Self> {
        let mut exports = Self(HashMap::new());
        for name in LIBRARIES.into_iter().chain(LOADERS) {
            let answer = Command::new(linker).arg(format!("-print-file-name={name}")).output()?;
            match fs::read(String::from_utf8_lossy(&answer.stdout).trim_end()) {
                Ok(library) => exports.add(&library)?,
                Err(_) if LOADERS.contains(&name) => {}
                Err(cause) => {
                    return Err(format!("{} has no {name}: {cause}", linker.display()).into());
                }
            }
        }
        Ok(exports)
    }

    fn add(&mut self, library: &[u8]) -> Result<()> {
        let elf = ElfFile64::<LittleEndian>::parse(library)?;
        let versions = elf.elf_section_table().versions(LittleEndian, library)?.unwrap_or_default();
        let symbols = elf.elf_dynamic_symbol_table();
        for (index, symbol) in symbols.enumerate().filter(|it| !it.1.is_undefined(LittleEndian)) {
            let version = versions.version(versions.version_index(LittleEndian, index).into())?;
            if let Some(version) = version.and_then(|it| release(it.name())) {
                let name = symbols.symbol_name(LittleEndian, symbol)?;
                self.0.entry(name.into()).or_default().insert(version);
            }
        }
        Ok(())
    }

    /// Why the library must not import a symbol.
    pub fn objection(&self, name: &[u8]) -> Option<&'static str> {
        let Some(versions) = self.0.get(name) else { return Some("is not in glibc") };
        match versions.range(..=OLDEST).count() {
            0 => Some("is not in glibc 2.28"),
            // The first `memcpy` only allows more: ranges that overlap.
            2.. if name != b"memcpy" => {
                Some("has changed in glibc, and would bind to its first form")
            }
            _ => None,
        }
    }
}

/// `None` for `GLIBC_PRIVATE`.
fn release(version: &[u8]) -> Option<[u32; 3]> {
    let mut numbers = str::from_utf8(version).ok()?.strip_prefix("GLIBC_")?.split('.');
    let mut next = || numbers.next().unwrap_or("0").parse().ok();
    Some([next()?, next()?, next()?])
}
