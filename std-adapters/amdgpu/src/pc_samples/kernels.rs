//! From an offset in a code object to its kernel, through the core's range table.

use std::mem::MaybeUninit;

use hashbrown::HashMap;
use sigring_core::range::{Range, RangeTableView};

use crate::counters::Error;

/// A process reuses the addresses of code objects that it unloads, so each gets a part of the table's
/// address space, of this many bits, in place of its load address.
const OFFSET_BITS: u32 = 40;

/// A kernel's first instruction.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Entry {
    pub code_object: u64,
    pub offset: u64,
    /// Where the code object ends.
    pub end: u64,
    pub kernel: u64,
}

/// The kernel of each `(code object, offset)`. Symbols come without sizes, so a kernel reaches to
/// the next one.
pub(super) fn find(
    mut entries: Vec<Entry>,
    addresses: impl Iterator<Item = (u64, u64)>,
) -> Result<Vec<Option<u64>>, Error> {
    entries.retain(|entry| entry.offset < entry.end.min(1 << OFFSET_BITS));
    entries.sort_unstable();
    entries.dedup_by_key(|entry| (entry.code_object, entry.offset));
    let (mut bases, mut ranges) = (HashMap::new(), Vec::new());
    for (number, kernels) in (0..).zip(entries.chunk_by(|a, b| a.code_object == b.code_object)) {
        let base: u64 = number << OFFSET_BITS;
        bases.insert(kernels[0].code_object, base);
        for (index, entry) in kernels.iter().enumerate() {
            let end =
                kernels.get(index + 1).map_or(entry.end.min(1 << OFFSET_BITS), |it| it.offset);
            let size = end - entry.offset;
            ranges.push(Range { start: base + entry.offset, size, id: entry.kernel });
        }
    }

    let capacity = ranges.len().max(1);
    let too_many = || Error::Format(format!("{capacity} kernels are too many for a range table"));
    let layout = RangeTableView::layout(capacity).map_err(|_| too_many())?;
    let mut memory = vec![MaybeUninit::uninit(); layout.size() + layout.align()];
    let start = memory.as_ptr().align_offset(layout.align());
    let table = RangeTableView::init(&mut memory[start..], capacity).expect("it has that layout");
    let mut publisher = table.publisher().expect("the table is new");
    publisher.build(&mut ranges).map_err(|_| too_many())?;
    publisher.publish().expect("no snapshot is pinned");
    let snapshot = table.pin();
    let kernel = |(code_object, offset): (u64, u64)| {
        let base = bases.get(&code_object).filter(|_| offset < 1 << OFFSET_BITS)?;
        Some(snapshot.find(base + offset)?.id)
    };
    Ok(addresses.map(kernel).collect())
}
