//! Reading a growing file without a system call or a lock.

use std::{fs::File, ops::Range, slice, sync::OnceLock};

use memmap2::{MmapOptions, MmapRaw};

const MIN_SIZE_BITS: u32 = 20;
/// Whether a mapping sees what `write` adds to its file later, and address space is plentiful.
const SUPPORTED: bool = cfg!(all(target_os = "linux", target_pointer_width = "64"));

/// Mappings of 1 MiB, 2 MiB, 4 MiB and so on, each from the start of the file and made when first
/// needed. An outgrown one stays, since a reader may be inside it.
#[derive(Default)]
pub(super) struct Mapping(Box<[OnceLock<Option<MmapRaw>>; 28]>);

impl Mapping {
    /// A `range` of `file`, unless it is backwards or cannot be mapped.
    ///
    /// # Safety
    ///
    /// `file` is the same in every call and holds all of `range`, whose bytes do not change.
    #[inline]
    pub unsafe fn bytes(&self, file: &File, range: Range<u64>) -> Option<&[u8]> {
        let len = range.end.checked_sub(range.start)? as usize;
        let bits = (u64::BITS - range.end.leading_zeros()).max(MIN_SIZE_BITS);
        let slot = self.0.get((bits - MIN_SIZE_BITS) as usize).filter(|_| SUPPORTED)?;
        let map =
            slot.get_or_init(|| MmapOptions::new().len(1 << bits).map_raw_read_only(file).ok());
        // SAFETY: the mapping reaches past `range` and lives as long as `self`. The caller vouches
        // that the file backs those bytes.
        Some(unsafe {
            slice::from_raw_parts(map.as_ref()?.as_ptr().add(range.start as usize), len)
        })
    }
}
