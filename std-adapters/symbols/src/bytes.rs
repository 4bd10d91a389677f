//! A section that is read a page at a time, as far as it is looked at. A profile touches little of a
//! large program's debug data.

use std::{
    borrow::Cow,
    fmt,
    sync::{Arc, OnceLock},
};

use gimli::{Error, LittleEndian, ReaderOffsetId, Result};

use super::source::Source;

const PAGE_BITS: u32 = 14;

struct Pages {
    /// The file and the section's offset in it, unless the pages were given.
    origin: Option<(Arc<Source>, u64)>,
    size: usize,
    page_bits: u32,
    pages: Box<[OnceLock<Box<[u8]>>]>,
}

impl Pages {
    /// From `offset`, which is below `size`, to the end of its page.
    #[inline]
    fn at(&self, offset: usize) -> Result<&[u8]> {
        let index = offset >> self.page_bits;
        let page = self.pages[index].get().map_or_else(|| self.load(index), |page| Ok(&**page))?;
        Ok(&page[offset - (index << self.page_bits)..])
    }

    #[cold]
    fn load(&self, index: usize) -> Result<&[u8]> {
        let (source, section) = self.origin.as_ref().ok_or(Error::Io)?;
        let start = index << self.page_bits;
        let size = (self.size - start).min(1 << self.page_bits);
        let page = source.read(section + start as u64, size as u64)?;
        Ok(self.pages[index].get_or_init(|| page.into()))
    }
}

/// A range of a section: `start <= end <= pages.size`.
#[derive(Clone)]
pub struct Bytes {
    pages: Arc<Pages>,
    start: usize,
    end: usize,
}

impl Bytes {
    /// The range must lie inside the file.
    pub fn in_file(source: &Arc<Source>, offset: u64, size: usize) -> Self {
        let pages = (0..size.div_ceil(1 << PAGE_BITS)).map(|_| OnceLock::new()).collect();
        let origin = Some((Arc::clone(source), offset));
        Self::whole(Pages { origin, size, page_bits: PAGE_BITS, pages })
    }

    fn whole(pages: Pages) -> Self {
        Self { start: 0, end: pages.size, pages: Arc::new(pages) }
    }

    /// The text that starts at `offset` and ends at a zero byte. It is wanted once, so no page is kept.
    pub fn string_at(&self, offset: usize, longest: usize) -> Option<Vec<u8>> {
        let start = self.start.checked_add(offset).filter(|start| *start < self.end)?;
        [512, longest].into_iter().find_map(|size| {
            let size = size.min(self.end - start);
            let mut bytes = match &self.pages.origin {
                Some((source, section)) => source.read(section + start as u64, size as u64).ok()?,
                None => self.pages.at(start).ok()?[..size].to_vec(),
            };
            bytes.truncate(bytes.iter().position(|byte| *byte == 0)?);
            Some(bytes)
        })
    }

    /// The offset that lies `size` bytes on.
    #[inline]
    fn after(&self, size: usize) -> Result<usize> {
        if size <= self.end - self.start { Ok(self.start + size) } else { Err(self.past_the_end()) }
    }

    fn past_the_end(&self) -> Error {
        Error::UnexpectedEof(gimli::Reader::offset_id(self))
    }

    #[cold]
    fn copy_across_pages(&self, mut into: &mut [u8]) -> Result<()> {
        let mut offset = self.start;
        while !into.is_empty() {
            let page = self.pages.at(offset)?;
            let (part, rest) = into.split_at_mut(page.len().min(into.len()));
            part.copy_from_slice(&page[..part.len()]);
            (offset, into) = (offset + part.len(), rest);
        }
        Ok(())
    }
}

impl From<Vec<u8>> for Bytes {
    fn from(bytes: Vec<u8>) -> Self {
        let size = bytes.len();
        let pages = Box::new([OnceLock::from(bytes.into_boxed_slice())]);
        Self::whole(Pages { origin: None, size, page_bits: usize::BITS - 1, pages })
    }
}

impl Default for Bytes {
    fn default() -> Self {
        Vec::new().into()
    }
}

impl fmt::Debug for Bytes {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Bytes({}..{})", self.start, self.end)
    }
}

impl gimli::Reader for Bytes {
    type Endian = LittleEndian;
    type Offset = usize;

    fn endian(&self) -> LittleEndian {
        LittleEndian
    }

    #[inline]
    fn len(&self) -> usize {
        self.end - self.start
    }

    fn empty(&mut self) {
        self.start = self.end;
    }

    #[inline]
    fn truncate(&mut self, size: usize) -> Result<()> {
        self.end = self.after(size)?;
        Ok(())
    }

    #[inline]
    fn offset_from(&self, base: &Self) -> usize {
        self.start - base.start
    }

    fn offset_id(&self) -> ReaderOffsetId {
        ReaderOffsetId(self.start as u64)
    }

    /// An id does not say which section it belongs to.
    fn lookup_offset_id(&self, _: ReaderOffsetId) -> Option<usize> {
        None
    }

    fn find(&self, byte: u8) -> Result<usize> {
        let mut offset = self.start;
        while offset < self.end {
            let page = self.pages.at(offset)?;
            if let Some(index) = page.iter().take(self.end - offset).position(|it| *it == byte) {
                return Ok(offset + index - self.start);
            }
            offset += page.len();
        }
        Err(self.past_the_end())
    }

    #[inline]
    fn skip(&mut self, size: usize) -> Result<()> {
        self.start = self.after(size)?;
        Ok(())
    }

    #[inline]
    fn split(&mut self, size: usize) -> Result<Self> {
        let head = Self { end: self.after(size)?, ..self.clone() };
        self.start = head.end;
        Ok(head)
    }

    fn to_slice(&self) -> Result<Cow<'_, [u8]>> {
        if self.is_empty() {
            return Ok(Cow::Borrowed(&[]));
        }
        if let Some(bytes) = self.pages.at(self.start)?.get(..self.len()) {
            return Ok(bytes.into());
        }
        let mut bytes = vec![0; self.len()];
        self.copy_across_pages(&mut bytes)?;
        Ok(bytes.into())
    }

    fn to_string(&self) -> Result<Cow<'_, str>> {
        let text = String::from_utf8(self.to_slice()?.into_owned());
        text.map(Cow::Owned).map_err(|_| Error::BadUtf8)
    }

    fn to_string_lossy(&self) -> Result<Cow<'_, str>> {
        Ok(match self.to_slice()? {
            Cow::Borrowed(bytes) => String::from_utf8_lossy(bytes),
            Cow::Owned(bytes) => String::from_utf8_lossy(&bytes).into_owned().into(),
        })
    }

    /// Inlined, most copies have a constant size and are one load.
    #[inline(always)]
    fn read_slice(&mut self, into: &mut [u8]) -> Result<()> {
        let end = self.after(into.len())?;
        if !into.is_empty() {
            match self.pages.at(self.start)?.get(..into.len()) {
                Some(bytes) => into.copy_from_slice(bytes),
                None => self.copy_across_pages(into)?,
            }
        }
        self.start = end;
        Ok(())
    }
}
