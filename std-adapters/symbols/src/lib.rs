//! Names for addresses: what a debugger finds in an ELF file and around it, and what a JIT compiler
//! lists. No file is trusted, and any may change while it is read.

mod bytes;
mod demangle;
mod dwarf;
mod elf;
mod function_ranges;
mod module;
mod perf_map;
mod plt;
mod remarks;
mod search;
mod source;
mod split;
mod table;
mod units;

use std::{fs::File, ops::Range};

use elf::Elf;
#[doc(hidden)]
pub use elf::hexadecimal;
pub use module::{Symbol, Symbols};
pub use perf_map::PerfMap;

/// Larger unwind sections are taken for a damaged file. The largest browsers have a tenth of this.
const MAX_UNWIND_SECTION_BYTES: u64 = 512 << 20;

/// A section's address and its contents, decompressed.
pub fn section(file: &File, name: &str) -> Option<(u64, Vec<u8>)> {
    let elf = Elf::read(file.try_clone().ok()?).ok()?;
    let section = elf.section(name).filter(|it| it.size() <= MAX_UNWIND_SECTION_BYTES)?;
    Some((section.address, elf.contents(section).ok()?))
}

/// The addresses of the stubs through which the file calls other modules.
pub fn plt_ranges(file: &File) -> Vec<Range<u64>> {
    let Ok(elf) = file.try_clone().and_then(Elf::read) else { return Vec::new() };
    plt::sections(&elf).map(|section| section.addresses()).collect()
}
