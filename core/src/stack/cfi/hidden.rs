//! Finding a function that an empty one hides.
//!
//! A function of no instructions has the next one's address, and a linker may list it in the next one's
//! place. The real entry follows it in the section, unless the two have different common entries: lld
//! groups entries by those. It then follows the entry of an earlier function of its own group.

use super::{
    entry::{Format, Head},
    index::Table,
    reader::{Reader, Result},
};

/// How many entries after the empty one are tried first, and how many when all else has failed.
const NEAR_ENTRIES: u32 = 64;
const FAR_ENTRIES: u32 = 2048;
const EARLIER_FUNCTIONS: u64 = 256;

/// The entry of a function that starts at `start` and is not empty. `row` lists the empty one, whose
/// addresses are in `encoding`.
#[cold]
pub(super) fn find(
    reader: &mut Reader,
    table: &Table,
    row: u64,
    (start, encoding): (u64, u8),
) -> Result<Option<u64>> {
    let earlier = (row.saturating_sub(EARLIER_FUNCTIONS)..row).rev().map(|row| (row, 1));
    for (row, following) in
        [(row, NEAR_ENTRIES)].into_iter().chain(earlier).chain([(row, FAR_ENTRIES)])
    {
        let mut entry = table.entry(reader, row)?;
        for _ in 0..=following {
            let Ok(head) = Head::read(reader, Format::EhFrame, entry) else { break };
            if head.common.is_none() && head.body.is_empty() {
                break;
            }
            let mut pointer = |encoding| reader.pointer(encoding).ok();
            if head.common.is_some()
                && pointer(encoding) == Some(start)
                && pointer(encoding & super::reader::encoding::FORMAT).is_some_and(|len| len != 0)
            {
                return Ok(Some(entry));
            }
            entry = head.body.end;
        }
    }
    Ok(None)
}
