//! Where functions start, which the unwind data knows even in a stripped file.

use gimli::{BaseAddresses, EhFrame, EhFrameHdr, ParsedEhFrameHdr, UnwindSection};

use super::{bytes::Bytes, elf::Elf};

pub struct Starts {
    index: ParsedEhFrameHdr<Bytes>,
    frames: EhFrame<Bytes>,
    bases: BaseAddresses,
}

impl Starts {
    pub fn read(elf: &Elf) -> Option<Self> {
        let (index, frames) = (elf.section(".eh_frame_hdr")?, elf.section(".eh_frame")?);
        let bases =
            BaseAddresses::default().set_eh_frame_hdr(index.address).set_eh_frame(frames.address);
        let index = EhFrameHdr::from(elf.pages(index).ok()?).parse(&bases, 8).ok()?;
        Some(Self { index, frames: elf.pages(frames).ok()?.into(), bases })
    }

    pub fn of(&self, address: u64) -> Option<u64> {
        let table = self.index.table()?;
        let entry =
            table.fde_for_address(&self.frames, &self.bases, address, EhFrame::cie_from_offset);
        Some(entry.ok()?.initial_address())
    }
}
