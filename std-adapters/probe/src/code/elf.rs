//! What a handler needs from the headers of a mapped ELF file.

use core::{mem, ops::Range};

use libc::{Elf64_Ehdr, Elf64_Phdr};
use sigring_core::stack::{Memory, SliceMemory};

use super::super::{maps::Mapping, memory::PAGE, shm::module::BUILD_ID_BYTES};

const NOTE_GNU_BUILD_ID: (&[u8; 4], u32) = (b"GNU\0", 3);
const NOTE_GO_BUILD_ID: (&[u8; 4], u32) = (b"Go\0\0", 4);
const MAX_NOTES: usize = 16;
/// No page is larger.
const LARGEST_PAGE: u64 = 64 << 10;

/// All addresses are this process's.
#[derive(Default)]
pub struct Headers {
    /// An address here, less the file's own.
    pub bias: u64,
    /// The same for the file as the loader mapped it, which is where all but the code is read. It differs
    /// for code that the program has mapped a second time, as V8 does with its builtins.
    pub rules_bias: u64,
    /// Where the file starts.
    pub base: u64,
    pub entry: u64,
    /// Zero if it has none.
    pub eh_frame_header: u64,
    /// The segment with the unwind rules, unless it is code too: programs remap their code.
    pub rules_segment: Range<u64>,
    pub is_go: bool,
    /// Whether the mapping ends before the code does.
    pub is_partial: bool,
    /// An address, and a word there that another file is unlikely to have.
    pub identity: (u64, u64),
    build_id: ([u8; BUILD_ID_BYTES], usize),
}

/// The file's first page, which nearly always has all the headers, in front of the rest.
struct FirstPage<'a, M>(SliceMemory<'a>, &'a mut M);

impl<M: Memory> FirstPage<'_, M> {
    fn read(&mut self, address: u64, into: &mut [u8]) -> Option<()> {
        (self.0.read(address, into) || self.1.read(address, into)).then_some(())
    }

    /// # Safety
    ///
    /// Any bytes are a valid `T`, which has no padding.
    unsafe fn plain<T>(&mut self, address: u64) -> Option<T> {
        // SAFETY: the caller's promise.
        unsafe {
            let mut value: T = mem::zeroed();
            let bytes = core::slice::from_raw_parts_mut((&raw mut value).cast(), size_of::<T>());
            self.read(address, bytes).map(|()| value)
        }
    }

    fn segment(&mut self, base: u64, file: &Elf64_Ehdr, index: u16) -> Option<Elf64_Phdr> {
        let offset = file.e_phoff.wrapping_add(u64::from(index) * u64::from(file.e_phentsize));
        // SAFETY: a program header is only integers.
        unsafe { self.plain(base.wrapping_add(offset)) }
    }
}

impl Headers {
    /// Those of the file that starts at `base`, and of which `code` is a part.
    pub fn read(
        memory: &mut impl Memory,
        page: &mut [u8; PAGE as usize],
        base: u64,
        code: &Mapping<'_>,
    ) -> Option<Self> {
        (memory.read(base, page) && page.starts_with(b"\x7fELF\x02")).then_some(())?;
        let memory = &mut FirstPage(SliceMemory::new(base, page), memory);
        // SAFETY: a file header is only integers.
        let file: Elf64_Ehdr = unsafe { memory.plain(base) }?;
        let mut find = |wanted: &dyn Fn(&Elf64_Phdr) -> bool| {
            (0..file.e_phnum).map_while(|index| memory.segment(base, &file, index)).find(wanted)
        };

        let text = find(&|it| {
            let offsets = it.p_offset & !(LARGEST_PAGE - 1)..it.p_offset.wrapping_add(it.p_filesz);
            it.p_type == libc::PT_LOAD
                && it.p_flags & libc::PF_X != 0
                && offsets.contains(&code.file_offset)
        })?;
        let own_start = text.p_vaddr.wrapping_sub(text.p_offset).wrapping_add(code.file_offset);
        let bias = code.addresses.start.wrapping_sub(own_start);
        let first = find(&|it| it.p_type == libc::PT_LOAD)?;
        // Code in the file's first page has the headers in front of it, whichever segment it is.
        let rules_bias = match base == code.addresses.start {
            true => bias,
            false => base.wrapping_sub(first.p_vaddr.wrapping_sub(first.p_offset)),
        };
        let is_partial =
            code.addresses.end < bias.wrapping_add(text.p_vaddr).wrapping_add(text.p_filesz);
        let entry = bias.wrapping_add(file.e_entry);
        let mut headers = Self { bias, rules_bias, base, entry, is_partial, ..Self::default() };
        // Without a build id, where the section headers lie is what tells most files apart.
        headers.identity = (base + mem::offset_of!(Elf64_Ehdr, e_shoff) as u64, file.e_shoff);

        if let Some(index) = find(&|it| it.p_type == libc::PT_GNU_EH_FRAME) {
            headers.eh_frame_header = rules_bias.wrapping_add(index.p_vaddr);
            let around = find(&|it| {
                it.p_type == libc::PT_LOAD && index.p_vaddr.wrapping_sub(it.p_vaddr) < it.p_filesz
            });
            if let Some(segment) = around.filter(|it| it.p_flags == libc::PF_R) {
                headers.rules_segment = headers.addresses(&segment);
            }
        }
        for index in 0..file.e_phnum {
            let segment = memory.segment(base, &file, index)?;
            if segment.p_type == libc::PT_NOTE {
                headers.read_notes(memory, &segment);
            }
        }
        Some(headers)
    }

    pub fn build_id(&self) -> &[u8] {
        &self.build_id.0[..self.build_id.1]
    }

    fn addresses(&self, segment: &Elf64_Phdr) -> Range<u64> {
        let start = self.rules_bias.wrapping_add(segment.p_vaddr);
        start..start.saturating_add(segment.p_filesz)
    }

    fn read_notes(
        &mut self,
        memory: &mut FirstPage<'_, impl Memory>,
        segment: &Elf64_Phdr,
    ) -> Option<()> {
        let mut left = self.addresses(segment);
        let align = if segment.p_align == 8 { 8 } else { 4 };
        for _ in 0..MAX_NOTES {
            (!left.is_empty()).then_some(())?;
            // SAFETY: these are only integers.
            let [name_len, len, kind, name]: [u32; 4] = unsafe { memory.plain(left.start) }?;
            let contents = (left.start + 12 + u64::from(name_len)).next_multiple_of(align);
            let note = (&name.to_le_bytes(), kind);
            self.is_go |= note == NOTE_GO_BUILD_ID;
            if note == NOTE_GNU_BUILD_ID {
                let len = (len as usize).min(BUILD_ID_BYTES);
                memory.read(contents, &mut self.build_id.0[..len])?;
                self.build_id.1 = len;
                if let Some(word) = self.build_id().first_chunk() {
                    self.identity = (contents, u64::from_le_bytes(*word));
                }
            }
            left.start = (contents + u64::from(len)).next_multiple_of(align);
        }
        Some(())
    }
}
