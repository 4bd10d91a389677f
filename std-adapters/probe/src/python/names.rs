//! Functions' names and files, kept in a stack table because the interpreter may free them.
//!
//! An entry is a word of lengths, and then the string's code points as CPython stores them. A function's
//! entry has the id of its file's.

use core::fmt::{self, Write};

use sigring_core::stack::{Entry, Memory, StackTableView};

use super::{Frame, Span, at, field, layout::Layout};

/// A longer string is cut.
pub(super) const MAX_TEXT_BYTES: usize = 1024;

/// Where a `str` has its code points and the zero after them, and the bytes that each takes.
pub(super) fn locate(
    memory: &mut impl Memory,
    layout: &Layout,
    string: u64,
) -> Option<(Span, usize)> {
    let header = &mut [0; 64];
    let header = header.get_mut(..layout.string_state as usize + 4)?;
    memory.read(string, header).then_some(())?;
    let state = field::<4>(header, layout.string_state)?.checked_shr(layout.string_kind_bit)?;
    let (width, is_compact, is_ascii) = (state & 7, state & 8 != 0, state & 16 != 0);
    width.is_power_of_two().then_some(())?;
    let address = match (is_compact, is_ascii) {
        (true, true) => at(string, layout.ascii_size),
        (true, false) => at(string, layout.compact_size),
        (false, _) => memory.word(at(string, layout.compact_size))?,
    };
    let len = field::<8>(header, layout.string_len)?.saturating_add(1).saturating_mul(width);
    Some((Span { address, len: len.min(MAX_TEXT_BYTES as u64) as usize }, width as usize))
}

/// The id of the function with this name and file, each as [`locate`] found it.
pub(super) fn add(names: &StackTableView, [name, file]: [(&[u8], usize); 2]) -> Option<u32> {
    let add = |(text, width): (&[u8], usize), file: u64| {
        let (text, mut words) = (&text[..text.len() - width], [0; 1 + MAX_TEXT_BYTES / 8]);
        words[0] = file << 32 | (text.len() << 8 | width) as u64;
        for (index, byte) in text.iter().enumerate() {
            words[1 + index / 8] |= u64::from(*byte) << (index % 8 * 8);
        }
        Some(names.add_weighted(&words[..1 + text.len().div_ceil(8)], 0)?.id)
    };
    add(name, u64::from(add(file, 0)?) + 1).filter(|id| *id <= Frame::MAX_FUNCTION)
}

/// What a function is called. It displays as `QUALIFIED_NAME (FILE)`.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Name<'a> {
    /// Its qualified name, such as `Order.total`. Before 3.11, code has only the last part.
    pub function: Text<'a>,
    /// The file that it was compiled from, or a stand-in such as `<string>`.
    pub file: Text<'a>,
}

impl<'a> Name<'a> {
    /// That of a [`Frame::function`], from the table that its reader had. **Handler-safe.**
    pub fn of(names: &'a StackTableView, function: u32) -> Option<Self> {
        let function = names.get(function)?;
        let file = names.get(((function.frames().next()? >> 32) as u32).checked_sub(1)?)?;
        Some(Self { function: Text(function), file: Text(file) })
    }
}

impl fmt::Display for Name<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.function, self.file)
    }
}

/// A string of Python's, of up to 1 KiB. A lone surrogate displays as U+FFFD.
#[derive(Clone, Copy, Debug)]
pub struct Text<'a>(Entry<'a>);

impl fmt::Display for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut words = self.0.frames();
        let lengths = words.next().unwrap_or(0) as u32;
        let (len, width) = ((lengths as usize >> 8).min(MAX_TEXT_BYTES), (lengths & 7).clamp(1, 4));
        let points = words.flat_map(|word| {
            (0..8 / width)
                .map(move |index| (word >> (8 * width * index)) as u32 & !0 >> (32 - 8 * width))
        });
        let mut text = points.take(len / width as usize).map(char::from_u32);
        text.try_for_each(|it| f.write_char(it.unwrap_or(char::REPLACEMENT_CHARACTER)))
    }
}
