//! The code that a process has mapped at one moment.

use std::{
    cell::{Cell, OnceCell},
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::Path,
    rc::Rc,
};

use sigring_core::range::{Range, RangeTableView};

use super::boxed::Boxed;

/// An executable line of `/proc/PID/maps`.
#[derive(Clone, Debug)]
pub struct Mapping {
    pub start: u64,
    pub end: u64,
    pub file_offset: u64,
    pub inode: u64,
    /// Empty for anonymous memory.
    pub path: Rc<Path>,
    /// The module, once a sample has needed it.
    pub module: Cell<Option<u32>>,
}

impl Mapping {
    fn parse(line: &[u8]) -> Option<Self> {
        let mut fields = line.splitn(6, |byte| *byte == b' ');
        let mut field = || str::from_utf8(fields.next()?).ok();
        let (range, permissions, offset, _device, inode) =
            (field()?, field()?, field()?, field()?, field()?);
        if !permissions.contains('x') {
            return None;
        }
        let hex = |text| u64::from_str_radix(text, 16).ok();
        let (start, end) = range.split_once('-')?;
        let path = fields.next().unwrap_or_default().trim_ascii_start();
        let path = path.strip_suffix(b" (deleted)").unwrap_or(path);
        let mapping = Self {
            start: hex(start)?,
            end: hex(end)?,
            file_offset: hex(offset)?,
            inode: inode.parse().ok()?,
            path: Path::new(OsStr::from_bytes(path)).into(),
            module: Cell::new(None),
        };
        (mapping.start < mapping.end).then_some(mapping)
    }

    fn is_same(&self, other: &Self) -> bool {
        let key = |it: &Self| (it.start, it.end, it.file_offset, it.inode);
        key(self) == key(other) && self.path == other.path
    }
}

/// Disjoint mappings, in address order.
#[derive(Default)]
pub struct Maps {
    mappings: Vec<Mapping>,
    /// Built on first use: most processes of a build are never sampled.
    table: OnceCell<Option<Boxed<RangeTableView>>>,
}

impl Maps {
    /// Skips lines that make no sense.
    pub fn parse(text: &[u8]) -> Self {
        Self::new(text.split(|byte| *byte == b'\n').filter_map(Mapping::parse).collect())
    }

    fn new(mut mappings: Vec<Mapping>) -> Self {
        mappings.sort_by_key(|mapping| mapping.start);
        mappings.dedup_by(|next, kept| next.start < kept.end);
        Self { mappings, table: OnceCell::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.mappings.is_empty()
    }

    fn overlapping(&self, other: &Mapping) -> Option<&Mapping> {
        let index = self.mappings.partition_point(|mapping| mapping.end <= other.start);
        self.mappings.get(index).filter(|mapping| mapping.start < other.end)
    }

    fn has(&self, other: &Mapping) -> bool {
        self.overlapping(other).is_some_and(|mapping| mapping.is_same(other))
    }

    /// Whether `other` is of the same run of a program, going by its lowest file.
    pub fn has_program_of(&self, other: &Self) -> bool {
        other.mappings.iter().find(|mapping| mapping.inode != 0).is_none_or(|file| self.has(file))
    }

    /// The mappings of both, and `newer`'s where they clash. `None` if that is what `self` holds.
    pub fn updated(&self, newer: &Self) -> Option<Self> {
        let added = newer.mappings.iter().filter(|mapping| !self.has(mapping));
        let kept = self
            .mappings
            .iter()
            .filter(|old| newer.overlapping(old).is_none_or(|new| new.is_same(old)));
        added.clone().next()?;
        Some(Self::new(added.chain(kept).cloned().collect()))
    }

    pub fn shared_with(&self, other: &Self) -> Self {
        Self::new(self.mappings.iter().filter(|mapping| other.has(mapping)).cloned().collect())
    }

    pub fn find(&self, address: u64) -> Option<&Mapping> {
        let range = self.table.get_or_init(|| self.build_table()).as_ref()?.pin().find(address)?;
        self.mappings.get(range.id as usize)
    }

    /// `None` if there are no mappings.
    fn build_table(&self) -> Option<Boxed<RangeTableView>> {
        let range =
            |(id, it): (u64, &Mapping)| Range { start: it.start, size: it.end - it.start, id };
        let mut ranges: Vec<Range> = (0..).zip(&self.mappings).map(range).collect();
        let table = Boxed::range_table(ranges.len()).ok()?;
        let mut publisher = table.publisher().expect("a new table has no publisher");
        publisher.build(&mut ranges).expect("mappings are disjoint and not empty");
        publisher.publish().expect("a new table has no pins");
        drop(publisher);
        Some(table)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BEFORE: &[u8] = b"1000-2000 r-xp 00003000 fe:00 7    /bin/my program (deleted)
2000-3000 rw-p 00000000 fe:00 7    /bin/my program
5000-6000 r-xp 00000000 fe:00 8    /lib/a.so
6000-6000 r-xp 00000000 fe:00 9    /lib/empty.so
garbage
7000-8000 rwxp 00000000 00:00 0 \n";
    const AFTER: &[u8] = b"1000-2000 r-xp 00003000 fe:00 7 /bin/my program
5000-6000 r-xp 00000000 fe:00 9 /lib/b.so";

    fn paths(maps: &Maps) -> [Option<&str>; 4] {
        [0x1fff, 0x2000, 0x5000, 0x7000].map(|address| maps.find(address)?.path.to_str())
    }

    #[test]
    fn only_code_is_found() {
        assert_eq!(
            paths(&Maps::parse(BEFORE)),
            [Some("/bin/my program"), None, Some("/lib/a.so"), Some("")]
        );
        assert_eq!(paths(&Maps::parse(b"")), [None; 4]);
    }

    #[test]
    fn a_reused_address_goes_to_the_newer_file_or_to_neither() {
        let (before, after) = (Maps::parse(BEFORE), Maps::parse(AFTER));
        let updated = before.updated(&after).unwrap();
        assert_eq!(paths(&updated), [Some("/bin/my program"), None, Some("/lib/b.so"), Some("")]);
        assert!(updated.updated(&after).is_none());
        assert_eq!(paths(&before.shared_with(&after)), [Some("/bin/my program"), None, None, None]);
    }
}
