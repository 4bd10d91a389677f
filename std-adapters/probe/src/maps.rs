//! The lines of `/proc/PID/maps`, read with no allocation and little stack.

use core::{
    ffi::CStr,
    ops::{ControlFlow, Range},
};

use super::sys::{Errno, Fd};

pub struct Mapping<'a> {
    pub addresses: Range<u64>,
    pub is_executable: bool,
    pub file_offset: u64,
    pub inode: u64,
    /// Empty for anonymous memory. The kernel writes a newline as `\012`.
    pub path: &'a [u8],
}

impl<'a> Mapping<'a> {
    pub fn parse(line: &'a [u8]) -> Option<Self> {
        let mut fields = line.splitn(6, |byte| *byte == b' ');
        let mut field = || str::from_utf8(fields.next()?).ok();
        let (range, permissions, offset, _device, inode) =
            (field()?, field()?, field()?, field()?, field()?);
        let hex = |text| u64::from_str_radix(text, 16).ok();
        let (start, end) = range.split_once('-')?;
        let path = fields.next().unwrap_or_default().trim_ascii_start();
        Some(Self {
            addresses: Some(hex(start)?..hex(end)?).filter(|range| !range.is_empty())?,
            is_executable: permissions.contains('x'),
            file_offset: hex(offset)?,
            inode: inode.parse().ok()?,
            path: without_deleted(path),
        })
    }
}

/// A path from `/proc`, as it was before its file was deleted.
pub fn without_deleted(path: &[u8]) -> &[u8] {
    path.strip_suffix(b" (deleted)").unwrap_or(path)
}

/// Visits this process's mappings in order. A line longer than `buffer` loses the end of its path.
pub fn visit_own(buffer: &mut [u8], visit: impl FnMut(Mapping<'_>)) -> Result<(), Errno> {
    visit_up_to(None, u64::MAX, buffer, visit)
}

/// The same for the process of any thread, and for the mappings that start at or below `address`.
pub fn visit_up_to(
    thread: Option<u32>,
    address: u64,
    buffer: &mut [u8],
    mut visit: impl FnMut(Mapping<'_>),
) -> Result<(), Errno> {
    // Leading zeros would make it no id, so the spare digits are slashes.
    let mut text = *b"/proc///////////maps\0";
    let mut rest = thread.unwrap_or(0);
    for digit in text[5..15].iter_mut().rev() {
        (*digit, rest) = (if rest == 0 { b'/' } else { b'0' + (rest % 10) as u8 }, rest / 10);
    }
    let path = CStr::from_bytes_until_nul(&text).ok().filter(|_| thread.is_some());
    // The process's own file is empty once its main thread has ended.
    visit_lines(path.unwrap_or(c"/proc/thread-self/maps"), buffer, |line| {
        match Mapping::parse(line) {
            Some(mapping) if mapping.addresses.start > address => ControlFlow::Break(()),
            mapping => {
                mapping.map(&mut visit);
                ControlFlow::Continue(())
            }
        }
    })
}

/// Visits the lines of a file, each cut to the length of `buffer`.
pub fn visit_lines(
    path: &CStr,
    buffer: &mut [u8],
    mut visit: impl FnMut(&[u8]) -> ControlFlow<()>,
) -> Result<(), Errno> {
    let file = Fd::open(path, libc::O_RDONLY)?;
    let (mut filled, mut is_in_long_line) = (0, false);
    loop {
        match file.read(&mut buffer[filled..])? {
            0 => return Ok(()),
            read => filled += read,
        }
        let mut next = 0;
        while next < filled {
            let newline = buffer[next..filled].iter().position(|byte| *byte == b'\n');
            let Some(len) = newline.or((filled - next == buffer.len()).then_some(filled)) else {
                break;
            };
            if !is_in_long_line && visit(&buffer[next..][..len]).is_break() {
                return Ok(());
            }
            is_in_long_line = newline.is_none();
            next = filled.min(next + len + 1);
        }
        buffer.copy_within(next..filled, 0);
        filled -= next;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_is_read_or_refused() {
        let line = b"1000-2000 r-xp 00003000 fe:00 7    /bin/my program (deleted)";
        let Mapping { addresses, is_executable, file_offset, inode, path } =
            Mapping::parse(line).unwrap();
        assert_eq!((addresses, is_executable, file_offset), (0x1000..0x2000, true, 0x3000));
        assert_eq!((inode, path), (7, &b"/bin/my program"[..]));
        assert_eq!(Mapping::parse(b"7000-8000 rw-p 00000000 00:00 0 ").unwrap().path, b"");
        for bad in [&b"garbage"[..], b"6000-6000 r-xp 00000000 fe:00 9 /lib/empty.so", b""] {
            assert!(Mapping::parse(bad).is_none());
        }
    }

    #[test]
    fn a_buffer_shorter_than_a_line_loses_no_mapping() {
        let code = |buffer: &mut [u8]| {
            let mut found = Vec::new();
            visit_own(buffer, |it| found.extend(it.is_executable.then_some(it.addresses))).unwrap();
            found
        };
        let whole = code(&mut [0; 8192]);
        assert!(whole.len() >= 3);
        assert_eq!(code(&mut [0; 80]), whole);
    }
}
