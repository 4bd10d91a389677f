//! The first bytes of a store. `docs/store-format.md` has the layout.

use super::Error;

pub(super) const LEN: usize = 64;
const MAGIC: &[u8; 8] = b"\x89SIGRNG\n";
const VERSION: u32 = 1;
/// In the version's place, so that a release that would take half an import for data refuses.
const APPENDING: u32 = VERSION | 1 << 31;

#[derive(PartialEq)]
pub(super) enum Header {
    /// The file was `synced` bytes long at its last sync, so a shorter one has been cut.
    Sound {
        synced: u64,
        /// What follows `synced` belongs to an import that has not finished.
        appending: bool,
        /// As they are when no import is appending.
        bytes: [u8; LEN],
    },
    Damaged,
    /// The file ends inside its header.
    Cut,
}

pub(super) fn fresh() -> [u8; LEN] {
    let mut bytes = [0; LEN];
    bytes[..8].copy_from_slice(MAGIC);
    with_synced(with_version(bytes, VERSION), LEN as u64)
}

/// The header of a store that ends at `end`, whatever is written after that.
pub(super) fn appending(bytes: [u8; LEN], end: u64) -> [u8; LEN] {
    with_synced(with_version(bytes, APPENDING), end)
}

fn with_version(mut bytes: [u8; LEN], version: u32) -> [u8; LEN] {
    bytes[8..12].copy_from_slice(&version.to_le_bytes());
    bytes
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
    if matches!(version, VERSION | APPENDING) && with_synced(bytes, synced) == bytes {
        let bytes = with_synced(with_version(bytes, VERSION), synced);
        Ok(Header::Sound { synced, appending: version == APPENDING, bytes })
    } else if version > VERSION {
        Err(Error::NewerVersion(version))
    } else {
        Ok(Header::Damaged)
    }
}
