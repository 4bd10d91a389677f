//! What identifies a module. Its words are a stack in the channel's stack table, so every process
//! that maps the same file gets the same id, and the collector can read the words back.

/// Longer paths are cut.
const PATH_BYTES: usize = 4096;
pub const BUILD_ID_BYTES: usize = 32;
const FIXED_WORDS: usize = 3;
pub const MAX_WORDS: usize = FIXED_WORDS + (BUILD_ID_BYTES + PATH_BYTES) / 8;

pub struct Description<'a> {
    pub inode: u64,
    /// For a file with no build id, the nanoseconds of its last change. Otherwise zero.
    pub modified: u64,
    pub is_go: bool,
    pub build_id: &'a [u8],
    pub path: &'a [u8],
}

/// A file's time of change, as a [`Description`] holds it.
pub fn change_stamp(seconds: i64, nanos: i64) -> u64 {
    seconds.wrapping_mul(1_000_000_000).wrapping_add(nanos) as u64
}

impl<'a> Description<'a> {
    pub fn write<'w>(&self, words: &'w mut [u64; MAX_WORDS]) -> &'w [u64] {
        let build_id = &self.build_id[..self.build_id.len().min(BUILD_ID_BYTES)];
        let path = &self.path[..self.path.len().min(PATH_BYTES)];
        let lengths = path.len() << 16 | build_id.len() << 8 | usize::from(self.is_go);
        let words = &mut words[..FIXED_WORDS + (build_id.len() + path.len()).div_ceil(8)];
        words.fill(0);
        words[..FIXED_WORDS].copy_from_slice(&[self.inode, self.modified, lengths as u64]);
        for (index, byte) in build_id.iter().chain(path).enumerate() {
            words[FIXED_WORDS + index / 8] |= u64::from(*byte) << (index % 8 * 8);
        }
        words
    }

    /// `bytes` are the words, little-endian.
    pub fn read(bytes: &'a [u8]) -> Option<Self> {
        let (fixed, text) = bytes.split_at_checked(8 * FIXED_WORDS)?;
        let [inode, modified, lengths] = fixed.as_chunks().0.first_chunk()?.map(u64::from_le_bytes);
        let (build_id, path) = text.split_at_checked(usize::from((lengths >> 8) as u8))?;
        let path = path.get(..(lengths >> 16) as usize)?;
        Some(Self { inode, modified, is_go: lengths & 1 != 0, build_id, path })
    }
}
