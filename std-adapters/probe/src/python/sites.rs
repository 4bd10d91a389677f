//! From a code object and an instruction to a function and a line.
//!
//! Code that is compiled in a loop gets the addresses of the code before it, and so do its strings. So a
//! cached answer counts only if the bytes that it was made from are still there. Those of many frames
//! are gathered at once.

use core::sync::atomic::Ordering::Relaxed;

use sigring_core::stack::StackTableView;

use super::{
    Frame, Gather, Reader, Span, at, field,
    lines::{self, TableBytes},
    names::{self, MAX_TEXT_BYTES},
};

const MAX_PENDING: usize = 32;
/// The code object's fields, its name, its file and its line table.
const SPANS: usize = 4;
const MAX_FIELD_BYTES: usize = 128;
/// Code that also agrees in its fields, name and file is told apart by this much of its line table.
const COMPARED_TABLE_BYTES: usize = 256;
/// Bounds the time of a sample. It is about 8,000 lines of one function.
const MAX_TABLE_BYTES: u64 = 128 << 10;
const MAX_TABLE_BYTES_PER_READ: u64 = 8 * MAX_TABLE_BYTES;

/// Where a frame is.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Site {
    pub(super) code: u64,
    pub(super) instruction: u64,
    /// The thread's copy of the bytecode.
    pub(super) copy: u64,
}

impl Site {
    fn key(&self) -> u64 {
        StackTableView::hash(&[self.code, self.instruction])
    }
}

/// A site, and what the cache says about it.
#[derive(Clone, Copy, Default)]
struct Pending {
    site: Site,
    /// The frame and its checksum, if there is an entry.
    cached: Option<(Frame, u64)>,
}

/// The frames that wait for their names.
pub(super) struct Batch<'a> {
    reader: &'a Reader<'a>,
    pending: [Pending; MAX_PENDING],
    len: usize,
    /// How many frames came before those.
    named: usize,
    /// Those of the pending sites that have an entry.
    spans: [Span; SPANS * MAX_PENDING],
    spans_len: usize,
    bytes: [u8; 12 << 10],
    bytes_len: usize,
    table_budget: u64,
}

impl<'a> Batch<'a> {
    #[inline]
    pub(super) fn new(reader: &'a Reader<'a>) -> Self {
        Self {
            reader,
            pending: [Pending::default(); _],
            len: 0,
            named: 0,
            spans: [Span::default(); _],
            spans_len: 0,
            bytes: [0; _],
            bytes_len: 0,
            table_budget: MAX_TABLE_BYTES_PER_READ,
        }
    }

    /// Adds the next of `frames`. Fails as [`flush`](Self::flush) does.
    pub(super) fn push(
        &mut self,
        memory: &mut impl Gather,
        site: Site,
        frames: &mut [Frame],
    ) -> Option<()> {
        let wanted = site.key();
        let entry = self.reader.cache.site(wanted);
        let [key, name, file, table, frame, checksum] = entry.each_ref().map(|it| it.load(Relaxed));
        let spans = [self.fields_of(site.code), unpack(name), unpack(file), unpack(table)];
        let len = total(&spans);
        if self.len == MAX_PENDING || self.bytes_len + len > self.bytes.len() {
            self.flush(memory, frames)?;
        }
        let is_cached = key == wanted && len <= self.bytes.len();
        if is_cached {
            self.spans[self.spans_len..][..SPANS].copy_from_slice(&spans);
            (self.spans_len, self.bytes_len) = (self.spans_len + SPANS, self.bytes_len + len);
        }
        self.pending[self.len] =
            Pending { site, cached: is_cached.then_some((Frame(frame), checksum)) };
        self.len += 1;
        Some(())
    }

    /// Gives the pending frames their functions and lines. `None` if one has no code object.
    pub(super) fn flush(&mut self, memory: &mut impl Gather, frames: &mut [Frame]) -> Option<()> {
        let (spans, bytes) = (&self.spans[..self.spans_len], &mut self.bytes[..self.bytes_len]);
        let copied = if spans.is_empty() { 0 } else { memory.gather(spans, bytes) };
        let (mut copied, mut bytes) = (spans.get(..copied)?.as_chunks::<SPANS>().0.iter(), &*bytes);
        for Pending { site, cached } in &mut self.pending[..self.len] {
            *cached = cached.filter(|(frame, expected)| {
                let own = copied.next().and_then(|spans| bytes.split_off(..total(spans)));
                own.is_some_and(|own| checksum(site, *frame, own) == *expected)
            });
        }
        for index in 0..self.len {
            let Pending { site, cached } = self.pending[index];
            // A recursive function is looked up once.
            let repeated = || self.pending[..index].last().filter(|it| it.site == site)?.cached;
            let known = cached.or_else(repeated).map(|(frame, _)| frame);
            let found = known.or_else(|| self.look_up(memory, site))?;
            self.pending[index].cached = Some((found, 0));
            let frame = frames.get_mut(self.named + index)?;
            *frame = found.with_native(frame.native());
        }
        (self.named, self.len, self.spans_len, self.bytes_len) = (self.named + self.len, 0, 0, 0);
        Some(())
    }

    fn fields_of(&self, code: u64) -> Span {
        let layout = &self.reader.interpreter.layout;
        let len = layout.code_line_table.wrapping_sub(layout.code_first_line) as usize + 8;
        Span { address: at(code, layout.code_first_line), len: len.min(MAX_FIELD_BYTES) }
    }

    #[cold]
    #[inline(never)]
    fn look_up(&mut self, memory: &mut impl Gather, site: Site) -> Option<Frame> {
        let (layout, code) = (&self.reader.interpreter.layout, &mut [0; 256]);
        let code = code.get_mut(..layout.code_line_table as usize + 8)?;
        memory.read(site.code, code).then_some(())?;
        // Not by the type's address: a copy relocation can move that into the executable.
        let type_name = memory.word(at(field::<8>(code, layout.object_type)?, layout.type_name))?;
        let text = &mut [0; 5];
        (memory.read(type_name, text) && text == b"code\0").then_some(())?;

        let [name, file] = [layout.code_name, layout.code_file].map(|it| field::<8>(code, it));
        let first_line = field::<4>(code, layout.code_first_line)? as i32;
        // The frame that checks what `__init__` returns, from 3.13 on.
        let is_hidden = name == file && first_line == 0;
        let (name, name_width) = names::locate(memory, layout, name?)?;
        let (file, file_width) = names::locate(memory, layout, file?)?;

        let table = field::<8>(code, layout.code_line_table)?;
        let table_len = memory.word(at(table, layout.bytes_len))?.min(MAX_TABLE_BYTES);
        let is_affordable = table_len <= self.table_budget;
        let table = at(table, layout.bytes_data);
        let offset = self.offset_of(memory, site)?;
        let mut bytes = TableBytes::new(memory, table, if is_affordable { table_len } else { 0 });
        let line = lines::line_at(layout.minor, &mut bytes, first_line, offset);
        self.table_budget -= bytes.consumed();
        let table =
            Span { address: table, len: (bytes.consumed() as usize).min(COMPARED_TABLE_BYTES) };

        let spans = [self.fields_of(site.code), name, file, table];
        const { assert!(MAX_FIELD_BYTES + 2 * MAX_TEXT_BYTES + COMPARED_TABLE_BYTES <= 12 << 10) };
        let bytes = &mut self.bytes[..total(&spans)];
        (memory.gather(&spans, bytes) == SPANS).then_some(())?;
        let (name_text, rest) = bytes[spans[0].len..].split_at(name.len);
        let texts = [(name_text, name_width), (&rest[..file.len], file_width)];
        let line = line.filter(|_| is_affordable).unwrap_or(0);
        let frame = match is_hidden {
            true => Frame::HIDDEN,
            false => Frame::new(names::add(self.reader.names, texts), line),
        };
        if is_affordable {
            let words = [
                site.key(),
                pack(name),
                pack(file),
                pack(table),
                frame.0,
                checksum(&site, frame, bytes),
            ];
            let entry = self.reader.cache.site(site.key());
            entry.iter().zip(words).for_each(|(to, word)| to.store(word, Relaxed));
        }
        Some(frame)
    }

    /// How many bytes into the bytecode the instruction is. Before the first, that is negative.
    fn offset_of(&self, memory: &mut impl Gather, site: Site) -> Option<i64> {
        let layout = &self.reader.interpreter.layout;
        let start = match layout.minor {
            ..10 => return Some((site.instruction as i32).into()),
            10 => return Some(2 * i64::from(site.instruction as i32)),
            _ if site.copy == 0 => at(site.code, layout.code_size),
            _ => {
                // The array of copies starts with its length.
                let copies = memory.word(at(site.code, layout.code_copies))?;
                memory.word(copies.wrapping_add(8 + 8 * site.copy))?
            }
        };
        Some(site.instruction.wrapping_sub(start) as i64)
    }
}

fn total(spans: &[Span; SPANS]) -> usize {
    spans.iter().map(|span| span.len).sum()
}

/// An address of more than 48 bits comes back as another, and its entry is then a miss.
fn pack(span: Span) -> u64 {
    span.address << 16 | span.len as u64
}

fn unpack(word: u64) -> Span {
    Span { address: word >> 16, len: usize::from(word as u16) }
}

/// Covers the answer too, since another thread may be halfway through replacing the entry.
#[inline]
fn checksum(site: &Site, frame: Frame, bytes: &[u8]) -> u64 {
    const STEP: u64 = 0x9e37_79b9_7f4a_7c15;
    let (mut sum, mut key) = (0u64, site.key());
    let mut add = |pair: &[u8; 16]| {
        let pair = u128::from_le_bytes(*pair);
        let product =
            u128::from(pair as u64 ^ key) * u128::from((pair >> 64) as u64 ^ key.rotate_left(32));
        (sum, key) =
            (sum.wrapping_add(product as u64 ^ (product >> 64) as u64), key.wrapping_add(STEP));
    };
    // The last pair overlaps the one before it. The fields alone are longer than a pair.
    bytes.as_chunks().0.iter().chain(bytes.last_chunk()).for_each(&mut add);
    StackTableView::hash(&[sum, frame.0, bytes.len() as u64])
}
