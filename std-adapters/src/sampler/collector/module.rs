//! The files that code is mapped from.

use std::{
    fs::{self, File, Metadata},
    io::{self, Write},
    os::unix::fs::{MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
    rc::Rc,
    slice,
};

use hashbrown::HashMap;
use object::{Object, ObjectSection, ObjectSegment, ReadCache, read::elf::ElfFile64};

use super::{
    maps::{Mapping, Maps},
    unwind::{Section, UnwindData},
};
use crate::sampler::memory::memory_file;

const VDSO: &str = "[vdso]";
/// Larger unwind sections are taken for a damaged file. The largest browsers have a tenth of this.
const LARGEST_SECTION: u64 = 512 << 20;

pub struct Module {
    pub path: Rc<Path>,
    /// `None` for memory with no file behind it, where an address is an offset into its mapping.
    pub elf: Option<io::Result<Elf>>,
}

/// An open file, which stays readable if the program deletes it.
pub struct Elf {
    pub file: File,
    opened_as: Metadata,
    /// File offsets, and the address at which each range starts.
    segments: Vec<(std::ops::Range<u64>, u64)>,
    pub entry: u64,
    /// In hexadecimal.
    pub build_id: String,
    pub unwind_data: Option<UnwindData>,
}

impl Elf {
    /// Reads, and does not map: the file may be cut short while we hold it.
    fn read(file: File) -> io::Result<Self> {
        let cache = ReadCache::new(&file);
        let elf = ElfFile64::<object::Endianness, _>::parse(&cache).map_err(io::Error::other)?;
        let section = |name| {
            let section = elf.section_by_name(name).filter(|it| it.size() <= LARGEST_SECTION)?;
            Some(Section { address: section.address(), bytes: section.data().ok()?.into() })
        };
        let segments = elf.segments().map(|segment| {
            let (offset, size) = segment.file_range();
            (offset..offset.saturating_add(size), segment.address())
        });
        let build_id = elf.build_id().ok().flatten().unwrap_or_default();
        Ok(Self {
            opened_as: file.metadata()?,
            segments: segments.collect(),
            entry: elf.entry(),
            build_id: build_id.iter().map(|byte| format!("{byte:02x}")).collect(),
            unwind_data: section(".eh_frame_hdr")
                .zip(section(".eh_frame"))
                .map(|(index, frames)| UnwindData { index, frames }),
            file: file.try_clone()?,
        })
    }

    /// Whether `metadata` is that of the same file with the same contents.
    pub fn is(&self, metadata: io::Result<Metadata>) -> bool {
        let identity = |it: &Metadata| (it.dev(), it.ino(), it.len(), it.mtime(), it.mtime_nsec());
        metadata.is_ok_and(|now| identity(&now) == identity(&self.opened_as))
    }
}

impl Module {
    pub fn readable(&self) -> Option<&Elf> {
        self.elf.as_ref()?.as_ref().ok()
    }

    pub fn is_loader(&self) -> bool {
        self.path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"ld-"))
    }

    /// The address that the file's own tables use for an offset in it.
    pub fn address(&self, file_offset: u64) -> u64 {
        let mut segments = self.readable().into_iter().flat_map(|elf| &elf.segments);
        let segment = segments.find(|(offsets, _)| offsets.contains(&file_offset));
        segment.map_or(file_offset, |(offsets, address)| {
            address.wrapping_add(file_offset - offsets.start)
        })
    }
}

#[derive(Default)]
pub struct Modules {
    pub all: Vec<Module>,
    by_file: HashMap<(Rc<Path>, u64), u32>,
}

impl Modules {
    /// The id of a mapping's module, which is opened on first use.
    #[inline]
    pub fn of(&mut self, mapping: &Mapping, pid: u32) -> u32 {
        let id = mapping.module.get().unwrap_or_else(|| self.find_or_open(mapping, pid));
        mapping.module.set(Some(id));
        id
    }

    fn find_or_open(&mut self, mapping: &Mapping, pid: u32) -> u32 {
        let key = (Rc::clone(&mapping.path), mapping.inode);
        let is_current = |id: &&u32| {
            self.all[**id as usize].readable().is_none_or(|elf| elf.is(elf.file.metadata()))
        };
        if let Some(id) = self.by_file.get(&key).filter(is_current) {
            return *id;
        }
        let file = if *mapping.path == *Path::new(VDSO) {
            Some(copy_vdso())
        } else {
            (mapping.inode != 0).then(|| open(mapping, pid))
        };
        let is_anonymous = mapping.path.as_os_str().is_empty();
        let path = if is_anonymous { Path::new("[jit]").into() } else { Rc::clone(&mapping.path) };
        let id = self.all.len() as u32;
        self.all.push(Module { path, elf: file.map(|file| file.and_then(Elf::read)) });
        self.by_file.insert(key, id);
        id
    }
}

/// Opens the very file that is mapped, by its path or else through the process.
fn open(mapping: &Mapping, pid: u32) -> io::Result<File> {
    let path = mapping.path.to_path_buf();
    let with_newlines = path.to_str().map(|path| PathBuf::from(path.replace("\\012", "\n")));
    let through_process = [
        Path::new(&format!("/proc/{pid}/root")).join(path.strip_prefix("/").unwrap_or(&path)),
        format!("/proc/{pid}/exe").into(),
        format!("/proc/{pid}/map_files/{:x}-{:x}", mapping.start, mapping.end).into(),
    ];
    // An overlay file system may change the high bits of an inode number.
    let is_mapped_file = |it: Metadata| it.is_file() && it.ino() as u32 == mapping.inode as u32;
    let mut candidates = [path].into_iter().chain(with_newlines).chain(through_process);
    let found = candidates.find(|path| fs::metadata(path).is_ok_and(is_mapped_file));
    let found = found.ok_or_else(|| io::Error::other("it was deleted or replaced"))?;
    File::options().read(true).custom_flags(libc::O_NONBLOCK).open(found)
}

/// Every process has the same vDSO, so ours stands in for theirs.
fn copy_vdso() -> io::Result<File> {
    // SAFETY: the call only reads a value.
    let start = unsafe { libc::getauxval(libc::AT_SYSINFO_EHDR) };
    let maps = Maps::parse(&fs::read("/proc/self/maps")?);
    let end = maps.find(start).ok_or(io::ErrorKind::NotFound)?.end;
    let mut file = memory_file(c"vdso")?;
    // SAFETY: the kernel keeps the vDSO mapped, readable and unchanged.
    file.write_all(unsafe { slice::from_raw_parts(start as *const u8, (end - start) as usize) })?;
    Ok(file)
}
