//! The allocator, which catches stepped calls that use it and knows where every structure lies.

use std::{
    alloc::{GlobalAlloc, Layout, System},
    cell::Cell,
    ptr,
};

use super::{
    process::{self, Verdict},
    step,
};

thread_local! {
    /// The lowest address that was ever given out.
    static START: Cell<usize> = const { Cell::new(usize::MAX) };
}

/// Keeps even large allocations below the program break.
pub fn keep_in_one_piece() {
    // SAFETY: this program has one thread.
    assert_eq!(unsafe { libc::mallopt(libc::M_MMAP_MAX, 0) }, 1);
}

/// A hash of the statics and the heap. A change to one word always changes it.
pub fn fingerprint() -> u64 {
    unsafe extern "C" {
        static __data_start: u8;
        static _end: u8;
    }
    let statics = (&raw const __data_start).addr()..(&raw const _end).addr();
    // SAFETY: an increment of zero only asks.
    let heap = START.get()..unsafe { libc::sbrk(0) }.addr();
    statics.step_by(8).chain(heap.step_by(8)).fold(0u64, |hash, address| {
        // SAFETY: both ranges are mapped and aligned. Volatile, since the words are others'.
        let word = unsafe { ptr::with_exposed_provenance::<u64>(address).read_volatile() };
        (hash ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29)
    })
}

struct Watchful;

#[global_allocator]
static ALLOCATOR: Watchful = Watchful;

fn forbid_while_stepping() {
    if step::is_stepping() {
        process::exit(Verdict::Allocation);
    }
}

// SAFETY: it is the system's allocator.
unsafe impl GlobalAlloc for Watchful {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        forbid_while_stepping();
        // SAFETY: passed on to the caller.
        let memory = unsafe { System.alloc(layout) };
        START.set(START.get().min(memory.addr()));
        memory
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        forbid_while_stepping();
        // SAFETY: passed on to the caller.
        unsafe { System.dealloc(memory, layout) }
    }
}
