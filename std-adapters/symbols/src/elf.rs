//! The sections of an ELF file.

use std::{fs::File, io, ops::Range, sync::Arc};

use gimli::SectionId;
use object::{
    CompressedData, CompressedFileRange, CompressionFormat, LittleEndian, Object, ObjectSection,
    ObjectSegment,
    read::elf::{ElfFile64, SectionHeader},
};

use super::{
    bytes::Bytes,
    source::{Cursor, Source},
};

/// The most that is held of one section, unless it can be read page by page.
pub const MAX_SECTION_BYTES: u64 = 2 << 30;

pub struct Section {
    pub name: String,
    pub address: u64,
    /// The index of the section with its strings or symbols.
    link: usize,
    index: usize,
    /// The error says why its header cannot be used.
    stored: object::Result<CompressedFileRange>,
}

impl Section {
    /// Once decompressed.
    pub fn size(&self) -> u64 {
        self.stored.map_or(0, |it| it.uncompressed_size)
    }

    pub fn addresses(&self) -> Range<u64> {
        self.address..self.address.saturating_add(self.size())
    }
}

pub struct Elf {
    pub source: Arc<Source>,
    pub architecture: object::Architecture,
    /// In hexadecimal, or empty.
    pub build_id: String,
    /// Those with contents in this file.
    sections: Vec<Section>,
    /// The loaded ones' addresses, and their offsets in the file.
    pub segments: Vec<(Range<u64>, u64)>,
}

impl Elf {
    pub fn read(file: File) -> io::Result<Self> {
        Self::parse(Source::new(file)?)
    }

    pub fn parse(source: Source) -> io::Result<Self> {
        let source = Arc::new(source);
        let cache = Cursor::cache(&source);
        let elf = ElfFile64::<LittleEndian, _>::parse(&cache).map_err(io::Error::other)?;
        let sections =
            elf.sections().filter(|it| it.file_range().is_some_and(|(_, size)| size > 0));
        let sections = sections.map(|section| Section {
            name: section.name().unwrap_or_default().replacen(".zdebug_", ".debug_", 1),
            address: section.address(),
            link: section.elf_section_header().sh_link(LittleEndian) as usize,
            index: section.index().0,
            stored: section.compressed_file_range(),
        });
        let segments = elf.segments().map(|segment| {
            let (offset, size) = segment.file_range();
            (segment.address()..segment.address().saturating_add(size), offset)
        });
        Ok(Self {
            segments: segments.collect(),
            architecture: elf.architecture(),
            build_id: hexadecimal(elf.build_id().ok().flatten().unwrap_or_default()),
            sections: sections.collect(),
            source: Arc::clone(&source),
        })
    }

    pub fn sections(&self) -> impl Iterator<Item = &Section> {
        self.sections.iter()
    }

    pub fn section(&self, name: &str) -> Option<&Section> {
        self.sections().find(|section| section.name == name)
    }

    pub fn linked_to(&self, section: &Section) -> Option<&Section> {
        self.sections().find(|it| it.index == section.link)
    }

    /// All of a section, decompressed.
    pub fn contents(&self, section: &Section) -> io::Result<Vec<u8>> {
        self.decompress(section).map_err(within(section))
    }

    /// A section that is read as far as it is used.
    pub fn pages(&self, section: &Section) -> io::Result<Bytes> {
        match section.stored {
            Ok(stored) if stored.format == CompressionFormat::None => {
                let size = stored.compressed_size;
                self.source.check_range(stored.offset, size).map_err(within(section))?;
                Ok(Bytes::in_file(&self.source, stored.offset, size as usize))
            }
            _ => self.contents(section).map(Bytes::from),
        }
    }

    fn decompress(&self, section: &Section) -> io::Result<Vec<u8>> {
        let CompressedFileRange { format, offset, compressed_size, uncompressed_size } =
            section.stored.map_err(io::Error::other)?;
        if uncompressed_size.max(compressed_size) > MAX_SECTION_BYTES {
            return Err(too_large());
        }
        let data = self.source.read(offset, compressed_size)?;
        if format == CompressionFormat::None {
            return Ok(data);
        }
        let compressed = CompressedData { format, data: &data, uncompressed_size };
        Ok(compressed.decompress().map_err(io::Error::other)?.into_owned())
    }
}

pub fn too_large() -> io::Error {
    io::Error::other(format!("it is larger than {} GiB", MAX_SECTION_BYTES >> 30))
}

pub fn within(section: &Section) -> impl Fn(io::Error) -> io::Error {
    |cause| io::Error::other(format!("{}: {cause}", section.name))
}

/// A build id as [`Symbols`](crate::Symbols) and profiles give it.
pub fn hexadecimal(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Variables, macros and types are not worth decompressing.
pub fn is_needed(id: SectionId) -> bool {
    use SectionId::{DebugLoc, DebugLocLists, DebugMacinfo, DebugMacro, DebugNames, DebugTypes};
    !matches!(id, DebugLoc | DebugLocLists | DebugMacinfo | DebugMacro | DebugNames | DebugTypes)
}
