//! Finds the code objects inside a file.
//!
//! Offload bundles, LLVM's offload binaries, archives and arrays in programs all hold a code object
//! as it is, so its own header is looked for. Only a compressed bundle has to be opened first.

use std::io::Read;

use memchr::memmem;

use crate::waits::{
    Error,
    elf::{self, damaged, field},
    error::within_limit,
};

pub(super) const BUNDLE: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
pub(super) const COMPRESSED: &[u8] = b"CCOB";
const ZSTD: &[u8] = b"\x28\xb5\x2f\xfd";
const MAX_BUNDLE_BYTES: usize = u32::MAX as usize;

/// Calls `found` with each code object, or with what is wrong with its bundle, and with its place in
/// `bytes`. A code object whose end cannot be found comes with all that follows it.
pub(super) fn each(
    bytes: &[u8],
    found: &mut impl FnMut(usize, Result<&[u8], Error>) -> Result<(), Error>,
) -> Result<(), Error> {
    each_plain(bytes, found)?;
    if elf::is_for_amdgpu(bytes) {
        return Ok(());
    }
    for start in memmem::find_iter(bytes, COMPRESSED) {
        match decompress(&bytes[start..]) {
            Some(Ok(bundle)) => each_plain(&bundle, &mut |_, object| found(start, object))?,
            Some(Err(error)) => found(start, Err(error))?,
            None => {}
        }
    }
    Ok(())
}

fn each_plain(
    bytes: &[u8],
    found: &mut impl FnMut(usize, Result<&[u8], Error>) -> Result<(), Error>,
) -> Result<(), Error> {
    let mut end = 0;
    for start in memmem::find_iter(bytes, elf::MAGIC) {
        let rest = &bytes[start..];
        if start >= end && elf::is_for_amdgpu(rest) {
            let length = elf::length(rest).ok();
            end = start + length.unwrap_or(0);
            found(start, Ok(&rest[..length.unwrap_or(rest.len())]))?;
        }
    }
    Ok(())
}

/// Fails if the file's own header shows that it is cut off, which may have taken code objects.
pub(super) fn check_length(bytes: &[u8]) -> Result<(), Error> {
    if bytes.starts_with(elf::MAGIC) {
        return elf::length(bytes).map(drop);
    }
    let number = |bytes, offset| field(bytes, offset).map(u64::from_le_bytes);
    let header = bytes.strip_prefix(BUNDLE).unwrap_or_default();
    let mut rest = header.get(8..).unwrap_or_default();
    let entries = (0..number(header, 0).unwrap_or(0)).map_while(|_| {
        let end = number(rest, 0)?.saturating_add(number(rest, 8)?);
        let id;
        (id, rest) = rest.get(24..)?.split_at_checked(number(rest, 16)?.try_into().ok()?)?;
        Some((String::from_utf8_lossy(id), end))
    });
    let mut lost = entries.filter(|(id, end)| id.contains("amdgcn") && *end > bytes.len() as u64);
    lost.next().map_or(Ok(()), |(id, _)| Err(damaged(format!("`{id:.80}` is past the end"))))
}

/// `None` if `bytes` do not start a compressed bundle.
fn decompress(bytes: &[u8]) -> Option<Result<Vec<u8>, Error>> {
    let short = |offset| field(bytes, offset).map(u16::from_le_bytes);
    let word = |offset| field(bytes, offset).map(u32::from_le_bytes).map(u64::from);
    let (size, stream) = match short(4)? {
        1 => (word(8)?, bytes.get(20..)?),
        2 => (word(12)?, bytes.get(24..)?),
        3 => (u64::from_le_bytes(field(bytes, 16)?), bytes.get(32..)?),
        _ => return None,
    };
    let is_zstd = match short(6)? {
        0 if stream.starts_with(b"\x78") => false,
        1 if stream.starts_with(ZSTD) => true,
        _ => return None,
    };
    let read = || {
        within_limit(
            size.try_into().unwrap_or(usize::MAX),
            MAX_BUNDLE_BYTES,
            "bytes in one bundle",
        )?;
        let mut bundle = Vec::new();
        let read = if is_zstd {
            let decoder = ruzstd::decoding::StreamingDecoder::new_with_max_window_size(
                stream,
                MAX_BUNDLE_BYTES as u64,
            );
            decoder.map_err(damaged)?.take(size).read_to_end(&mut bundle)
        } else {
            flate2::bufread::ZlibDecoder::new(stream).take(size).read_to_end(&mut bundle)
        };
        let is_whole = read.map_err(damaged)? as u64 == size;
        if is_whole { Ok(bundle) } else { Err(damaged("the compressed bundle ends early")) }
    };
    Some(read())
}
