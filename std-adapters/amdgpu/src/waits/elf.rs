//! What a code object says about itself.

use hashbrown::HashSet;
use object::{Object, ObjectKind, ObjectSection, ObjectSymbol, SectionKind, SymbolKind};

use super::{Error, processor};

/// The start of a 64-bit, little-endian ELF file.
pub(super) const MAGIC: &[u8] = b"\x7fELF\x02\x01\x01";
const AMDGPU: u16 = 224;
/// Where a kernel descriptor keeps the bit that asks for 32 lanes.
const WAVE32_OFFSET: usize = 57;
const WAVE32_BIT: u8 = 1 << 2;

pub(super) struct Symbol {
    pub name: String,
    pub address: u64,
}

pub(super) struct CodeObject {
    /// The oldest code objects do not have it in their header.
    pub processor: Option<&'static str>,
    /// By address.
    pub functions: Vec<Symbol>,
    pub has_code: bool,
    pub has_lines: bool,
    pub is_unlinked: bool,
    /// Whether every kernel runs 64 lanes to a wave.
    pub is_wave64: bool,
}

pub(super) fn damaged(cause: impl ToString) -> Error {
    Error::Format(format!("damaged or cut off: {}", cause.to_string()))
}

pub(super) fn field<const N: usize>(bytes: &[u8], offset: usize) -> Option<[u8; N]> {
    bytes.get(offset..)?.first_chunk().copied()
}

pub(super) fn is_for_amdgpu(bytes: &[u8]) -> bool {
    bytes.starts_with(MAGIC) && field(bytes, 18).map(u16::from_le_bytes) == Some(AMDGPU)
}

/// How many of `bytes` belong to the ELF file that they start with.
pub(super) fn length(bytes: &[u8]) -> Result<usize, Error> {
    let elf = object::File::parse(bytes).map_err(damaged)?;
    let table = field(bytes, 40).map_or(0, u64::from_le_bytes);
    let table_end = table.saturating_add(64 * (elf.sections().count() as u64 + 1));
    let ends = elf
        .sections()
        .filter_map(|section| section.file_range())
        .map(|(at, size)| at.saturating_add(size));
    let end = usize::try_from(ends.fold(table_end, u64::max)).ok();
    end.filter(|end| *end <= bytes.len()).ok_or_else(|| damaged("a section is past the end"))
}

/// It needs only the header, which a damaged code object may still have.
pub(super) fn processor_in(bytes: &[u8]) -> Result<Option<&'static str>, Error> {
    let Some([number @ 1..=u8::MAX]) = field(bytes, 48) else { return Ok(None) };
    let unknown = || Error::UnsupportedTarget(format!("number {number:#x}"));
    processor::by_number(number).map(Some).ok_or_else(unknown)
}

impl CodeObject {
    pub fn parse(bytes: &[u8]) -> Result<Self, Error> {
        let elf = object::File::parse(bytes).map_err(damaged)?;
        let processor = processor_in(bytes)?;
        let is_code = |section: &object::Section| section.kind() == SectionKind::Text;
        let (mut functions, mut seen, mut wave32) = (Vec::new(), HashSet::new(), Vec::new());
        for symbol in elf.symbols().chain(elf.dynamic_symbols()) {
            let section = symbol.section_index().and_then(|index| elf.section_by_index(index).ok());
            let (Ok(name), Some(section)) = (symbol.name(), section) else { continue };
            if is_code(&section) {
                if (symbol.kind() == SymbolKind::Text || symbol.is_global()) && seen.insert(name) {
                    functions.push(Symbol { name: name.into(), address: symbol.address() });
                }
            } else if name.ends_with(".kd")
                && let Ok(Some(descriptor)) = section.data_range(symbol.address(), 64)
            {
                wave32.push(descriptor[WAVE32_OFFSET] & WAVE32_BIT != 0);
            }
        }
        functions.sort_by_key(|function| function.address);
        Ok(Self {
            processor,
            functions,
            has_code: elf.sections().any(|section| is_code(&section) && section.size() > 0),
            has_lines: elf.section_by_name(".debug_line").is_some(),
            is_unlinked: elf.kind() == ObjectKind::Relocatable,
            is_wave64: !wave32.is_empty() && !wave32.contains(&true),
        })
    }

    pub fn names(&self) -> Vec<&str> {
        self.functions.iter().map(|function| function.name.as_str()).collect()
    }
}
