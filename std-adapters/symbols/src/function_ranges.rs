//! Where functions start and end, which the unwind data knows even in a stripped file.

use std::{collections::BTreeMap, ops::Range};

use gimli::{BaseAddresses, EhFrame, EhFrameHdr, ParsedEhFrameHdr, UnwindSection};

use super::{bytes::Bytes, elf::Elf};

struct UnwindData {
    index: ParsedEhFrameHdr<Bytes>,
    frames: EhFrame<Bytes>,
    bases: BaseAddresses,
}

impl UnwindData {
    fn read(elf: &Elf) -> Option<Self> {
        let (index, frames) = (elf.section(".eh_frame_hdr")?, elf.section(".eh_frame")?);
        let bases =
            BaseAddresses::default().set_eh_frame_hdr(index.address).set_eh_frame(frames.address);
        let index = EhFrameHdr::from(elf.pages(index).ok()?).parse(&bases, 8).ok()?;
        Some(Self { index, frames: elf.pages(frames).ok()?.into(), bases })
    }

    fn function(&self, address: u64) -> Option<Range<u64>> {
        let Self { index, frames, bases } = self;
        let entry =
            index.table()?.fde_for_address(frames, bases, address, EhFrame::cie_from_offset);
        entry.ok().map(|it| it.initial_address()..it.end_address())
    }
}

#[derive(Default)]
pub struct FunctionRanges {
    /// `None` until it is wanted.
    data: Option<Option<UnwindData>>,
    /// The end of each function that was found, by its start.
    found: BTreeMap<u64, u64>,
}

impl FunctionRanges {
    pub fn of(&mut self, elf: &Elf, address: u64) -> Option<u64> {
        if let Some((start, _)) =
            self.found.range(..=address).next_back().filter(|it| address < *it.1)
        {
            return Some(*start);
        }
        let data = self.data.get_or_insert_with(|| UnwindData::read(elf));
        let function = data.as_ref()?.function(address)?;
        self.found.insert(function.start, function.end);
        Some(function.start)
    }
}
