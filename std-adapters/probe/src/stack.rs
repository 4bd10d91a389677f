//! Reading the interrupted stack without ever faulting.
//!
//! A thread's own stack is read directly, once its pages have been seen to be readable all the way
//! up to its top. Any other stack, such as a coroutine's, ends at an unknown place, so the kernel
//! copies that one block by block.

use core::{
    cell::Cell,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use sigring_core::stack::{LiveMemory, Memory};

use super::{
    memory::{Copied, PAGE, is_readable},
    signal::context::RED_ZONE,
    sys,
};

/// Bounds the handler's time. A deeper stack is verified over several samples.
const PROBES_PER_SAMPLE: usize = 64;
const BLOCK: u64 = 256;

/// How far below a thread's descriptor readable memory can be taken for its stack.
#[derive(Clone, Copy)]
pub struct StackExtent(pub u64);

impl StackExtent {
    /// An unreadable page ends the stack. Probing below the main thread's would grow it, so a
    /// far-off stack is not pursued.
    pub const GUARDED: Self = Self(8 << 20);
    /// What every thread of libc's has: `PTHREAD_STACK_MIN`, less a page. What lies below may be
    /// another's, which can be unmapped later.
    pub const SMALLEST: Self = Self(12 << 10);
    /// For a thread that may have no descriptor.
    pub const NONE: Self = Self(0);
}

/// The part of a thread's own stack that is known to be readable. Only its handler uses it.
pub struct KnownStack {
    /// Zero until the first sample.
    top: AtomicU64,
    low: AtomicU64,
    /// The highest address below `low` that was found unreadable, or zero.
    guard: AtomicU64,
    extent: AtomicU64,
}

impl KnownStack {
    /// Call before the clock starts.
    pub fn reset(&self, extent: StackExtent) {
        self.top.store(0, Relaxed);
        self.extent.store(extent.0, Relaxed);
    }

    pub fn has_descriptor(&self) -> bool {
        self.extent.load(Relaxed) != 0
    }

    /// The memory for a walk from `sp`, on the calling thread.
    #[inline]
    pub fn memory<'a>(&self, sp: u64, tid: u32, walk_state: &'a WalkState) -> StackMemory<'a> {
        let start = sp.saturating_sub(RED_ZONE as u64);
        let top = self.top_above(start, tid);
        StackMemory {
            // SAFETY: these pages were readable, and a thread's stack stays mapped while it lives.
            own: unsafe { LiveMemory::new(start..top.unwrap_or(start)) },
            is_on_own: top.is_some(),
            walk_state,
            kernel: Copied { tid },
            block: (0, [0; BLOCK as usize]),
        }
    }

    /// The top of the calling thread's own stack, if `start` is in there.
    #[inline]
    fn top_above(&self, start: u64, tid: u32) -> Option<u64> {
        if !self.has_descriptor() {
            return None;
        }
        if self.top.load(Relaxed) == 0 {
            self.find_top(tid);
        }
        if start < self.low.load(Relaxed) {
            self.verify_down_to(start);
        }
        let top = self.top.load(Relaxed);
        (self.low.load(Relaxed)..top).contains(&start).then_some(top)
    }

    #[cold]
    fn find_top(&self, tid: u32) {
        // SAFETY: both calls only read a value. The kernel puts its random bytes above the main
        // thread's first frame, and libc puts any other thread's descriptor above its stack.
        let top = unsafe {
            let is_main = tid == sys::process_id();
            if is_main { libc::getauxval(libc::AT_RANDOM) } else { libc::pthread_self() }
        };
        self.low.store(top, Relaxed);
        self.guard.store(0, Relaxed);
        self.top.store(top, Relaxed);
    }

    #[cold]
    fn verify_down_to(&self, start: u64) {
        let mut low = self.low.load(Relaxed);
        let depth = self.top.load(Relaxed) - start;
        if start <= self.guard.load(Relaxed) || depth > self.extent.load(Relaxed) {
            return;
        }
        for _ in 0..PROBES_PER_SAMPLE {
            let page = (low - 1) & !(PAGE - 1);
            if !is_readable(page) {
                self.guard.store(low - 1, Relaxed);
                break;
            }
            low = page;
            if low <= start {
                break;
            }
        }
        self.low.store(low, Relaxed);
    }
}

/// What the code and the stack learn from each other during one walk.
#[derive(Default)]
pub struct WalkState {
    /// The current frame's stack pointer on x86-64: the end of the highest word that was read.
    pub sp: Cell<u64>,
    /// The interrupted value of that register.
    pub rbx: u64,
    /// Whether some frame's rule could lead to another stack.
    pub may_leave_stack: Cell<bool>,
    /// Whether a null frame pointer was followed.
    pub met_null: Cell<bool>,
}

pub struct StackMemory<'a> {
    own: LiveMemory,
    is_on_own: bool,
    walk_state: &'a WalkState,
    kernel: Copied,
    /// The last block copied, and its address or zero.
    block: (u64, [u8; BLOCK as usize]),
}

impl StackMemory<'_> {
    #[inline(never)]
    fn word_elsewhere(&mut self, address: u64) -> Option<u64> {
        self.walk_state.met_null.set(address == 0);
        if address < PAGE || self.is_on_own && !self.walk_state.may_leave_stack.get() {
            return None;
        }
        let start = address & !(BLOCK - 1);
        if self.block.0 != start {
            self.block.0 = 0;
            self.kernel.read(start, &mut self.block.1).then_some(())?;
            self.block.0 = start;
        }
        let word = self.block.1.get((address - start) as usize..)?.first_chunk()?;
        Some(u64::from_le_bytes(*word))
    }
}

impl Memory for StackMemory<'_> {
    fn read(&mut self, address: u64, into: &mut [u8]) -> bool {
        self.own.read(address, into) || self.kernel.read(address, into)
    }

    #[inline(always)]
    fn word(&mut self, address: u64) -> Option<u64> {
        self.walk_state.sp.set(self.walk_state.sp.get().max(address.wrapping_add(8)));
        self.own.word(address).or_else(|| self.word_elsewhere(address))
    }
}
