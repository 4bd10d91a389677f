//! What a process remembers of one mapped module.

use core::{
    ops::Range,
    sync::atomic::{AtomicBool, AtomicU16, AtomicU32, AtomicU64, Ordering::Relaxed},
};

use sigring_core::stack::Memory;

use super::elf::Headers;

/// The loader's entry code has no unwind data, and is no longer than this.
const ENTRY_CODE_BYTES: u64 = 128;

/// How long a range can be taken for what it was.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Validity {
    /// It was there at the start, so the loader never unloads it.
    Permanent,
    /// For as long as its build id is in its place.
    Checked,
    /// Until the map expires, or its file's header changes.
    Expiring,
}

/// All-zero is a free slot. It is written before its range is published, and the range table orders
/// that. A walk that outlives the range may read the next module's values, so only those of a
/// permanent module, whose slot is never reused, lead to direct reads.
pub struct Slot {
    is_used: AtomicBool,
    is_go: AtomicBool,
    /// Its id in the channel.
    module: AtomicU32,
    /// What the scan's observer gave it.
    mark: AtomicU16,
    /// The file's inode, and where it starts.
    file: [AtomicU64; 2],
    bias: AtomicU64,
    rules_bias: AtomicU64,
    eh_frame_header: AtomicU64,
    rules_segment: [AtomicU64; 2],
    /// The entry point, if it is the loader. Otherwise zero.
    loader_entry: AtomicU64,
    /// As in [`Headers`].
    identity: [AtomicU64; 2],
}

impl Slot {
    pub fn is_used(&self) -> bool {
        self.is_used.load(Relaxed)
    }

    pub fn free(&self) {
        self.is_used.store(false, Relaxed);
    }

    pub fn fill(&self, module: u32, mark: u16, inode: u64, headers: &Headers, is_loader: bool) {
        self.is_used.store(true, Relaxed);
        self.is_go.store(headers.is_go, Relaxed);
        self.module.store(module, Relaxed);
        self.mark.store(mark, Relaxed);
        for (field, value) in [
            (&self.file[0], inode),
            (&self.file[1], headers.base),
            (&self.bias, headers.bias),
            (&self.rules_bias, headers.rules_bias),
            (&self.eh_frame_header, headers.eh_frame_header),
            (&self.rules_segment[0], headers.rules_segment.start),
            (&self.rules_segment[1], headers.rules_segment.end),
            (&self.loader_entry, if is_loader { headers.entry } else { 0 }),
            (&self.identity[0], headers.identity.0),
            (&self.identity[1], headers.identity.1),
        ] {
            field.store(value, Relaxed);
        }
    }

    #[inline]
    pub fn module(&self) -> u32 {
        self.module.load(Relaxed)
    }

    #[inline]
    pub fn bias(&self) -> u64 {
        self.bias.load(Relaxed)
    }

    pub fn rules_bias(&self) -> u64 {
        self.rules_bias.load(Relaxed)
    }

    #[inline]
    pub fn mark(&self) -> u16 {
        self.mark.load(Relaxed)
    }

    /// Where the file starts, if it is the one with this inode.
    pub fn base_of(&self, inode: u64) -> Option<u64> {
        (self.is_used() && self.file[0].load(Relaxed) == inode).then(|| self.file[1].load(Relaxed))
    }

    pub fn is_go(&self) -> bool {
        self.is_go.load(Relaxed)
    }

    pub fn eh_frame_header(&self) -> u64 {
        self.eh_frame_header.load(Relaxed)
    }

    pub fn rules_segment(&self) -> Range<u64> {
        self.rules_segment[0].load(Relaxed)..self.rules_segment[1].load(Relaxed)
    }

    pub fn is_loader_entry(&self, address: u64) -> bool {
        let entry = self.loader_entry.load(Relaxed);
        entry != 0 && address.wrapping_sub(entry) < ENTRY_CODE_BYTES
    }

    pub fn is_still_mapped(&self, memory: &mut impl Memory) -> bool {
        memory.word(self.identity[0].load(Relaxed)) == Some(self.identity[1].load(Relaxed))
    }
}

/// A range's id in the range table.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Tag {
    /// `None` for code with no ELF file behind it.
    pub slot: Option<u16>,
    pub validity: Validity,
}

impl Tag {
    pub const JIT: Self = Self { slot: None, validity: Validity::Expiring };

    pub fn to_id(self) -> u64 {
        self.slot.map_or(0, |slot| u64::from(slot) + 1) << 8 | self.validity as u64
    }

    #[inline]
    pub fn from_id(id: u64) -> Self {
        let validity = match id as u8 {
            0 => Validity::Permanent,
            1 => Validity::Checked,
            _ => Validity::Expiring,
        };
        Self { slot: (id >> 8).checked_sub(1).map(|slot| slot as u16), validity }
    }
}
