//! The first bytes of a store. `docs/store-format.md` has the layout.

use super::Error;

pub(super) const LEN: usize = 64;
const MAGIC: &[u8; 8] = b"\x89SIGRNG\n";
const VERSION: u32 = 1;

pub(super) enum Header {
    /// The file was `synced` bytes long at its last sync, so a shorter one has been cut.
    Sound {
        synced: u64,
        bytes: [u8; LEN],
    },
    Damaged,
    /// The file ends inside its header.
    Cut,
}

pub(super) fn fresh() -> [u8; LEN] {
    let mut bytes = [0; LEN];
    bytes[..8].copy_from_slice(MAGIC);
    bytes[8..12].copy_from_slice(&VERSION.to_le_bytes());
    with_synced(bytes, LEN as u64)
}

/// Leaves the reserved bytes alone: a later release may have put something there.
pub(super) fn with_synced(mut bytes: [u8; LEN], synced: u64) -> [u8; LEN] {
    bytes[16..24].copy_from_slice(&synced.to_le_bytes());
    let checksum = crc32fast::hash(&bytes[..LEN - 4]);
    bytes[LEN - 4..].copy_from_slice(&checksum.to_le_bytes());
    bytes
}

/// Reads the first [`LEN`] bytes of a file, or all of a shorter one.
pub(super) fn parse(start: &[u8]) -> Result<Header, Error> {
    if !MAGIC.starts_with(&start[..start.len().min(MAGIC.len())]) {
        return Err(Error::NotAStore);
    }
    let Ok(bytes) = <[u8; LEN]>::try_from(start) else { return Ok(Header::Cut) };
    let version = u32::from_le_bytes(bytes.as_chunks().0[2]);
    let synced = u64::from_le_bytes(bytes.as_chunks().0[2]);
    if version > VERSION {
        Err(Error::NewerVersion(version))
    } else if version == VERSION && with_synced(bytes, synced) == bytes {
        Ok(Header::Sound { synced, bytes })
    } else {
        Ok(Header::Damaged)
    }
}
