//! The checksummed envelope around everything after the header.

pub(super) const HEAD_LEN: usize = 16;
const MAX_BODY_LEN: usize = 1 << 24;

pub(super) const RECORD: u16 = 1;
pub(super) const COUNTER_NAME: u16 = 2;
pub(super) const KERNEL_NAME: u16 = 3;
pub(super) const NOTE: u16 = 4;

/// The head of a frame, known to belong at its offset.
#[derive(Clone, Copy)]
pub(super) struct Head {
    pub kind: u16,
    pub body_len: usize,
    seal: u32,
    checksum: u32,
}

impl Head {
    /// The head that `bytes` start with, if one was written at `offset`.
    #[inline]
    pub fn parse(bytes: &[u8], offset: u64) -> Option<Self> {
        let head = u128::from_le_bytes(*bytes.first_chunk()?);
        let (shape, seal) = (head as u64, (head >> 64) as u32);
        let body_len = shape as u32 as usize;
        let sound = shape >> 48 == 0 && body_len <= MAX_BODY_LEN && seal == seal_of(shape, offset);
        let kind = (shape >> 32) as u16;
        (sound && kind != 0).then_some(Self { kind, body_len, seal, checksum: (head >> 96) as u32 })
    }

    /// Whether `bytes` are a head that was written at `offset`, cut off after its seal's first byte or
    /// later. Fewer bytes fit any seal.
    pub fn is_cut_off(bytes: &[u8], offset: u64) -> bool {
        let (Some(shape), 9..HEAD_LEN) = (bytes.first_chunk(), bytes.len()) else { return false };
        let mut head = [0; HEAD_LEN];
        head[8..12].copy_from_slice(&seal_of(u64::from_le_bytes(*shape), offset).to_le_bytes());
        head[..bytes.len()].copy_from_slice(bytes);
        Self::parse(&head, offset).is_some()
    }

    #[inline]
    pub fn frame_len(self) -> usize {
        HEAD_LEN + self.body_len
    }

    #[inline]
    pub fn checksum_matches(self, body: &[u8]) -> bool {
        checksum_of(body, self.seal) == self.checksum
    }
}

/// Fills in the head of `frame`, whose body is in place.
#[inline]
pub(super) fn finish(frame: &mut [u8], kind: u16, offset: u64) {
    let (head, body) = frame.split_at_mut(HEAD_LEN);
    let shape = body.len() as u64 | u64::from(kind) << 32;
    let seal = seal_of(shape, offset);
    head[..8].copy_from_slice(&shape.to_le_bytes());
    head[8..12].copy_from_slice(&seal.to_le_bytes());
    head[12..].copy_from_slice(&checksum_of(body, seal).to_le_bytes());
}

/// Ties a frame's length and kind to its offset. With it a length is trusted before its body is
/// read, a wrong position is told from damage, and the search for the next frame is linear.
#[inline]
fn seal_of(shape: u64, offset: u64) -> u32 {
    const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;
    ((offset.wrapping_mul(GOLDEN) ^ shape).wrapping_mul(GOLDEN) >> 32) as u32
}

#[inline]
fn checksum_of(body: &[u8], seal: u32) -> u32 {
    let mut hasher = crc32fast::Hasher::new_with_initial(seal);
    hasher.update(body);
    hasher.finalize()
}
