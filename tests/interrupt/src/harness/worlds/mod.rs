//! Each structure's states, operations and checks.

pub mod controls;
pub mod counter;
pub mod delay;
pub mod flight;
pub mod interval;
mod ledger;
pub mod mpsc;
pub mod progress;
pub mod range;
pub mod record;
pub mod registry;
pub mod rules;
pub mod spsc;
pub mod stack_table;
pub mod stopped_reader;
pub mod tally;
pub mod wakeup;

use std::{
    alloc::{self, Layout},
    mem::MaybeUninit,
    slice,
};

/// Memory that lasts as long as the trial.
pub fn memory(layout: Layout) -> &'static mut [MaybeUninit<u8>] {
    // SAFETY: no structure's layout is empty.
    let start = unsafe { alloc::alloc(layout) };
    assert!(!start.is_null());
    // SAFETY: that many bytes were just allocated, and are never freed.
    unsafe { slice::from_raw_parts_mut(start.cast(), layout.size()) }
}
