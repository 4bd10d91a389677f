//! Copying a record into cells, as near as atomics come to `memcpy`.

use super::{
    layout::{CELL, Cell},
    view::LaneView,
};

const BLOCK: usize = 8;

impl LaneView<'_> {
    /// Copies `record` to `position`, and may spoil the cell after it, which costs less than a branch.
    #[inline(always)]
    pub(super) fn store(&self, position: u32, record: &[u8]) {
        let (whole, rest) = record.as_chunks();
        let cells = self.cells_from(position);
        match cells[0].get(..whole.len()) {
            Some(cells) => store_blocks(cells, whole),
            None => store_round_the_end(cells, whole),
        }
        self.cell(position.wrapping_add(whole.len() as u32)).store(last_cell(record, rest));
    }
}

/// The last block may overlap the one before. A loop over the remainder would be one more branch
/// that depends on the length.
#[inline(always)]
fn store_blocks(cells: &[Cell], whole: &[[u8; CELL]]) {
    let (Some(last_cells), Some(last)) = (cells.last_chunk(), whole.last_chunk()) else {
        return store_each(cells, whole);
    };
    let before_last = whole.split_last().map_or(whole, |(_, before)| before);
    for (cells, block) in cells.as_chunks().0.iter().zip(before_last.as_chunks().0) {
        store_block(cells, block);
    }
    store_block(last_cells, last);
}

#[cold]
fn store_round_the_end([last, first]: [&[Cell]; 2], whole: &[[u8; CELL]]) {
    let (before, after) = whole.split_at(last.len().min(whole.len()));
    store_each(last, before);
    store_each(first, after);
}

#[inline(always)]
fn store_each(cells: &[Cell], whole: &[[u8; CELL]]) {
    cells.iter().zip(whole).for_each(|(cell, bytes)| cell.store(*bytes));
}

#[cfg(not(all(target_arch = "x86_64", target_feature = "sse2", not(loom), not(miri))))]
#[inline(always)]
fn store_block(cells: &[Cell; BLOCK], block: &[[u8; CELL]; BLOCK]) {
    store_each(cells, block);
}

/// Two cells to a store, which the compiler never does with atomics.
#[cfg(all(target_arch = "x86_64", target_feature = "sse2", not(loom), not(miri)))]
#[inline(always)]
fn store_block(cells: &[Cell; BLOCK], block: &[[u8; CELL]; BLOCK]) {
    // SAFETY: both are 64 bytes long. To a racing reader this is relaxed stores to the cells, of
    // any values before the right ones, and it discards a cell that it has raced with.
    unsafe {
        core::arch::asm!(
            ".irp at, 0, 16, 32, 48",
            r"movups {pair}, [{from} + \at]",
            r"movups [{to} + \at], {pair}",
            ".endr",
            from = in(reg) block.as_ptr(),
            to = in(reg) cells.as_ptr(),
            pair = out(xmm_reg) _,
            options(nostack, preserves_flags),
        );
    }
}

/// A cell that starts with `rest`, which is the end of `record` and shorter than a cell.
#[inline(always)]
fn last_cell(record: &[u8], rest: &[u8]) -> [u8; CELL] {
    match record.last_chunk() {
        Some(last) => u64::from_le_bytes(*last).unbounded_shr(64 - 8 * rest.len() as u32),
        None => rest.iter().rfold(0, |cell, byte| cell << 8 | u64::from(*byte)),
    }
    .to_le_bytes()
}
