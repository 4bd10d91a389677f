//! Reading a thread's stack without ever faulting.
//!
//! Its own stack is read directly, from the stack pointer up. Any other, such as a coroutine's, ends at
//! an unknown place, so the kernel copies that one block by block.

use core::{
    cell::Cell,
    ops::Range,
    sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
};

use sigring_core::stack::{LiveMemory, Memory};

use super::{
    memory::{Copied, PAGE, is_readable},
    python::{Gather, OwnProcess, Span},
    signal::context::RED_ZONE,
};

const BLOCK: u64 = 256;
/// Bounds the time of a walk. A deeper stack of the main thread's is verified over several.
const PROBES_PER_WALK: usize = 64;
/// Probing below the main thread's stack would grow it, so a stack pointer further off is not pursued.
const MAIN_STACK_BYTES: u64 = 8 << 20;
/// No thread descriptor of glibc's is smaller.
const DESCRIPTOR_WORDS: usize = 1536 / 8 + if cfg!(target_arch = "x86_64") { 96 } else { 0 };
const SMALLEST_STACK: u64 = 16 << 10;
/// The most that lies above a descriptor in its stack's block. On aarch64 that is thread-local storage.
const MAX_ABOVE_DESCRIPTOR: u64 = if cfg!(target_arch = "x86_64") { 64 << 10 } else { 1 << 20 };

// All of these hold for the whole process once they are known, so they order nothing.
static MAIN_TOP: AtomicU64 = AtomicU64::new(0);
/// The main thread's stack is readable from here to its top.
static MAIN_LOW: AtomicU64 = AtomicU64::new(u64::MAX);
/// The highest address below that which was found unreadable.
static MAIN_GUARD: AtomicU64 = AtomicU64::new(0);
/// The word of a thread's descriptor at which glibc keeps its stack's address, size and guard size.
static BOUNDS_AT: AtomicUsize = AtomicUsize::new(0);

/// The top of the calling thread's own stack, if `start` is in it.
#[inline]
fn own_top(start: u64, has_descriptor: bool) -> Option<u64> {
    let top = MAIN_TOP.load(Relaxed);
    if (MAIN_LOW.load(Relaxed)..top).contains(&start) {
        return Some(top);
    }
    let bounds = has_descriptor.then(|| bounds_in_descriptor(start)).flatten();
    bounds.map(|bounds| bounds.end).or_else(|| verify_main_stack(start))
}

/// `pthread_getattr_np` is not safe in a handler, and the descriptor's layout is private. But the three
/// words can be told by their values: they lie around both the stack pointer and the descriptor itself.
#[inline]
fn bounds_in_descriptor(start: u64) -> Option<Range<u64>> {
    // SAFETY: the call only reads a register.
    let descriptor = unsafe { libc::pthread_self() };
    // SAFETY: a thread's descriptor is at least that long.
    let mut memory =
        unsafe { LiveMemory::new(descriptor..descriptor + 8 * DESCRIPTOR_WORDS as u64) };
    let mut bounds_at = |index: usize| {
        let mut word = |offset: usize| memory.word(descriptor + 8 * (index + offset) as u64);
        let (block, size, guard) = (word(0)?, word(1)?, word(2)?);
        let (low, end) = (block.checked_add(guard)?, block.checked_add(size)?);
        let is_plausible = block >= SMALLEST_STACK && size >= SMALLEST_STACK && guard % PAGE == 0;
        let is_around = (low..descriptor).contains(&start)
            && (descriptor + 1..descriptor + MAX_ABOVE_DESCRIPTOR).contains(&end)
            && size < 1 << 40;
        (is_plausible && is_around).then_some(low..descriptor)
    };
    match BOUNDS_AT.load(Relaxed) {
        0 if start < descriptor => (1..DESCRIPTOR_WORDS)
            .find_map(|index| bounds_at(index).inspect(|_| BOUNDS_AT.store(index, Relaxed))),
        0 => None,
        index => bounds_at(index),
    }
}

#[cold]
fn verify_main_stack(start: u64) -> Option<u64> {
    // SAFETY: the call only reads a value. The kernel puts these bytes above the first frame.
    let top = unsafe { libc::getauxval(libc::AT_RANDOM) };
    MAIN_TOP.store(top, Relaxed);
    let mut low = MAIN_LOW.load(Relaxed).min(top);
    if start <= MAIN_GUARD.load(Relaxed) || top.wrapping_sub(start) > MAIN_STACK_BYTES {
        return None;
    }
    for _ in 0..PROBES_PER_WALK {
        let page = low.wrapping_sub(1) & !(PAGE - 1);
        if low <= start {
            break;
        } else if !is_readable(page) {
            MAIN_GUARD.store(low - 1, Relaxed);
            break;
        }
        low = page;
    }
    MAIN_LOW.fetch_min(low, Relaxed);
    (low <= start).then_some(top)
}

/// What the code and the stack learn from each other during one walk.
#[derive(Default)]
pub struct WalkState {
    pub is_on_own_stack: Cell<bool>,
    /// Whether some frame's rule could lead to another stack.
    pub may_leave_stack: Cell<bool>,
    /// Whether a null frame pointer was followed.
    pub met_null: Cell<bool>,
}

/// What may be assumed of the thread whose stack is walked.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Trust {
    /// It has a descriptor of glibc's.
    LibcThread,
    /// It may have none.
    AnyThread,
    /// It has faulted next to its stack pointer, which may be in a guard page.
    Overflowed,
}

pub struct StackMemory<'a> {
    own: LiveMemory,
    state: &'a WalkState,
    kernel: Copied,
    /// The address of the last block copied, or zero.
    block_start: u64,
    block: Option<[u8; BLOCK as usize]>,
}

impl<'a> StackMemory<'a> {
    /// The memory for a walk from `sp`, on the calling thread.
    #[inline]
    pub fn new(sp: u64, trust: Trust, kernel: Copied, state: &'a WalkState) -> Self {
        let start = sp.saturating_sub(RED_ZONE as u64);
        let top = (trust != Trust::Overflowed)
            .then(|| own_top(start, trust == Trust::LibcThread))
            .flatten();
        state.is_on_own_stack.set(top.is_some());
        // SAFETY: a thread's stack stays mapped while it lives, and is readable above its pointer.
        let own = unsafe { LiveMemory::new(start..top.unwrap_or(start)) };
        Self { own, state, kernel, block_start: 0, block: None }
    }

    #[cold]
    #[inline(never)]
    fn word_elsewhere(&mut self, address: u64) -> Option<u64> {
        self.state.met_null.set(address == 0);
        if address < PAGE || self.state.is_on_own_stack.get() && !self.state.may_leave_stack.get() {
            return None;
        }
        let (start, block) = (address & !(BLOCK - 1), self.block.get_or_insert([0; _]));
        if self.block_start != start {
            self.block_start = 0;
            self.kernel.read(start, block).then_some(())?;
            self.block_start = start;
        }
        let word = block.get((address - start) as usize..)?.first_chunk()?;
        Some(u64::from_le_bytes(*word))
    }
}

impl Memory for StackMemory<'_> {
    fn read(&mut self, address: u64, into: &mut [u8]) -> bool {
        self.own.read(address, into) || self.kernel.read(address, into)
    }

    #[inline(always)]
    fn word(&mut self, address: u64) -> Option<u64> {
        // Not `or_else`, after which the walk's loop tests the result a second time.
        Some(match self.own.word(address) {
            Some(word) => word,
            None => self.word_elsewhere(address)?,
        })
    }
}

/// The calling thread's stack, and the rest of its process.
pub struct ThreadMemory<'a>(pub StackMemory<'a>, pub OwnProcess);

impl Memory for ThreadMemory<'_> {
    #[inline]
    fn read(&mut self, address: u64, into: &mut [u8]) -> bool {
        self.0.own.read(address, into) || self.1.read(address, into)
    }
}

impl Gather for ThreadMemory<'_> {
    fn gather(&mut self, spans: &[Span], into: &mut [u8]) -> usize {
        self.1.gather(spans, into)
    }

    #[inline]
    fn read_directly(&mut self, address: u64, into: &mut [u8]) -> bool {
        self.0.own.read(address, into)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_threads_bounds_are_those_that_libc_gives() {
        for size in [64 << 10, 3 << 20] {
            let check = || {
                let (mut start, mut size) = (core::ptr::null_mut(), 0);
                // SAFETY: the calls only fill these.
                unsafe {
                    let mut attributes = core::mem::zeroed();
                    libc::pthread_getattr_np(libc::pthread_self(), &raw mut attributes);
                    libc::pthread_attr_getstack(&attributes, &raw mut start, &raw mut size);
                }
                let (low, here) = (start as u64, (&raw const size).addr() as u64);
                let bounds = bounds_in_descriptor(here).unwrap();
                assert!(bounds.start == low && bounds.end <= low + size as u64, "{bounds:x?}");
                assert_eq!(own_top(low - 8, true), None);
            };
            std::thread::Builder::new().stack_size(size).spawn(check).unwrap().join().unwrap();
        }
    }
}
