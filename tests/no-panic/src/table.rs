use core::ptr::NonNull;

use sigring_core::stack::{Entry, StackTable, StackTableView};

use crate::keep;

pub fn link() {
    link! {
        | | StackTable::<16>::new();
        |capacity: usize| StackTableView::layout(capacity);
        // SAFETY: it is never run.
        |memory: NonNull<[u8]>, words: usize| unsafe { StackTableView::attach(memory, words) };
        |table: &StackTableView| (table.capacity(), table.len(), table.is_empty(), table.dropped());
        |table: &StackTableView, frames: &[u64]| table.add(frames);
        |table: &StackTableView, frames: &[u64], weight: u64| table.add_weighted(frames, weight);
        |table: &StackTableView, id: u32| table.get(id);
        |table: &StackTableView| table.iter().for_each(keep);
        |entry: Entry| entry.frames().for_each(keep);
    }
}
