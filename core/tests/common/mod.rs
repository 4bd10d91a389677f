//! What the tests of the core's structures share.
#![allow(dead_code, reason = "each test crate uses a part")]

use std::{
    alloc::Layout,
    mem::MaybeUninit,
    panic::{self, AssertUnwindSafe},
    sync::atomic::{AtomicU32, Ordering},
    thread,
};

use proptest::test_runner::{Config, RngSeed};

/// The same cases on every run. Emulators and sanitizers ask for only the first few.
pub fn seeded(cases: u32) -> Config {
    let most = std::env::var("SIGRING_MAX_CASES").map_or(cases, |most| most.parse().unwrap());
    let cases = cases.min(most);
    Config { cases, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Config::default() }
}

/// Heap memory for one layout, full of bytes that a structure must not rely on or write past.
pub struct Memory {
    bytes: Vec<MaybeUninit<u8>>,
    start: usize,
    len: usize,
}

const DIRT: u8 = 0xa5;

impl Memory {
    pub fn new(layout: Layout) -> Self {
        let bytes = vec![MaybeUninit::new(DIRT); layout.size() + layout.align() + 1024];
        Self { start: bytes.as_ptr().align_offset(layout.align()), len: layout.size(), bytes }
    }

    pub fn exact(&mut self) -> &mut [MaybeUninit<u8>] {
        &mut self.bytes[self.start..][..self.len]
    }

    pub fn short(&mut self) -> &mut [MaybeUninit<u8>] {
        &mut self.bytes[self.start..][..self.len - 1]
    }

    pub fn misaligned(&mut self) -> &mut [MaybeUninit<u8>] {
        &mut self.bytes[self.start + 1..][..self.len]
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        // SAFETY: `new` set these bytes, and they were never lent out.
        let intact = |byte: &MaybeUninit<u8>| unsafe { byte.assume_init() } == DIRT;
        assert!(self.bytes[self.start + self.len..].iter().all(intact), "written past the layout");
    }
}

/// Runs `test` on a stack that a large structure cannot pass through.
pub fn on_small_stack(test: impl FnOnce() + Send + 'static) {
    thread::Builder::new().stack_size(128 << 10).spawn(test).unwrap().join().unwrap();
}

pub fn panics(action: impl FnOnce()) -> bool {
    panic::catch_unwind(AssertUnwindSafe(action)).is_err()
}

/// How often each of `N` items has been dropped.
pub struct Drops<const N: usize>([AtomicU32; N]);

pub struct Tracked<'a> {
    drops: &'a AtomicU32,
    panics: bool,
}

impl<const N: usize> Drops<N> {
    pub fn new() -> Self {
        Self([const { AtomicU32::new(0) }; N])
    }

    pub fn item(&self, number: usize) -> Tracked<'_> {
        Tracked { drops: &self.0[number], panics: false }
    }

    /// Every item in order, of which the `Drop` of number `bad` panics.
    pub fn items_with_panic(&self, bad: usize) -> impl Iterator<Item = Tracked<'_>> {
        (0..N).map(move |number| Tracked { drops: &self.0[number], panics: number == bad })
    }

    pub fn counts(&self) -> [u32; N] {
        self.0.each_ref().map(|drops| drops.load(Ordering::Relaxed))
    }
}

impl Drop for Tracked<'_> {
    fn drop(&mut self) {
        self.drops.fetch_add(1, Ordering::Relaxed);
        if self.panics {
            panic::resume_unwind(Box::new("a planned panic"));
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(align(4096))]
pub struct PageAligned(pub u8);
