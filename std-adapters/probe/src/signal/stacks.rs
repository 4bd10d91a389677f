//! Our alternate signal stacks, one for each sampled thread.
//!
//! They lie in a few chunks, each twice as large as the one before, so an address shows whose stack
//! it is in. No stack is unmapped, and one is used again only after its thread is gone: only a thread
//! itself can take its alternate stack down, and it may get a signal up to its last instruction.

use core::{
    arch::naked_asm,
    ffi::c_int,
    mem::{self, ManuallyDrop},
    ops::Range,
    ptr,
    sync::atomic::{AtomicI32, AtomicU32, AtomicU64, AtomicUsize, Ordering},
};

use super::{alt_stack::AltStack, wait::MaskedWait};
use crate::sys::{self, Errno, syscall};

pub const CHUNKS: usize = 15;
const MAX_STACKS: usize = (1 << CHUNKS) - 1;
/// Before Linux 6.13 each guard page takes two of the 65,530 mappings that a process may have.
const MAX_STACKS_WITH_MAPPED_GUARDS: usize = (1 << 13) - 1;
/// A sample takes 4 KB, or 30 with Python's frames. The rest is for handlers that stay on our stack, such
/// as Go's and the sanitizers', which ask for 32 KB.
const HANDLER_BYTES: usize = 64 << 10;
const NESTED_FRAMES: usize = 3;
/// For kernels that do not tell: AVX-512's, rounded up.
const USUAL_FRAME_BYTES: usize = 5 << 10;
const MADV_GUARD_INSTALL: c_int = 102;

/// The owner of a stack whose thread has yet to start.
const STARTING: u32 = u32::MAX;

/// Each chunk's address, or zero.
static CHUNK_STARTS: [AtomicUsize; CHUNKS] = [const { AtomicUsize::new(0) }; CHUNKS];
/// The bytes of a stack with its guard page and header. Set before the first chunk is.
static SLOT_BYTES: AtomicUsize = AtomicUsize::new(0);
/// How many stacks have been handed out at least once.
static USED: AtomicUsize = AtomicUsize::new(0);
/// A bit for each stack that has a header.
static READY: [AtomicU64; MAX_STACKS.div_ceil(64)] = [const { AtomicU64::new(0) }; _];
/// A bit for each stack that is free once its owner is gone.
static RETIRED: [AtomicU64; MAX_STACKS.div_ceil(64)] = [const { AtomicU64::new(0) }; _];

/// The header at the top of one of our stacks. Apart from `owner`, only that stack's thread and its
/// handlers use it, so it orders nothing.
#[repr(C, align(64))]
pub struct SignalStack {
    index: usize,
    bottom: usize,
    owner: AtomicU32,
    /// The alternate stack that the program believes this thread to have.
    program_start: AtomicUsize,
    program_flags: AtomicI32,
    program_size: AtomicUsize,
    pub wait: MaskedWait,
}

impl SignalStack {
    /// A stack for a thread that is named later, by [`set_owner`](Self::set_owner).
    pub fn claim() -> Result<&'static Self, Errno> {
        let stack = Self::reuse().map_or_else(Self::create, Ok)?;
        stack.set_owner(STARTING);
        stack.set_program_stack(AltStack::DISABLED);
        stack.wait.end();
        Ok(stack)
    }

    fn reuse() -> Option<&'static Self> {
        indices(&RETIRED).find_map(|index| {
            let (stack, (word, bit)) = (Self::at(index)?, place_in(&RETIRED, index));
            // Acquire: pairs with the Release in `retire`.
            (word.fetch_and(!bit, Ordering::Acquire) & bit != 0).then_some(())?;
            let owner = stack.owner();
            if owner == 0 || owner != STARTING && sys::has_ended(owner) {
                return Some(stack);
            }
            stack.retire();
            None
        })
    }

    #[cold]
    fn create() -> Result<&'static Self, Errno> {
        let (page, slot_bytes) = (sys::page_size(), slot_bytes());
        let next = |used| (used < MAX_STACKS).then_some(used + 1);
        let index = USED.fetch_update(Ordering::Relaxed, Ordering::Relaxed, next);
        let index = index.map_err(|_| libc::ENOSPC)?;
        let (chunk, offset) = chunk_of(index);
        let slot = map_chunk(chunk, slot_bytes)? + offset * slot_bytes;
        // SAFETY: the slot is ours alone, and inaccessible until now. Zeros are a valid header.
        unsafe {
            let writable = match syscall!(SYS_madvise, slot, page, MADV_GUARD_INSTALL) {
                Ok(_) => slot,
                Err(_) if index < MAX_STACKS_WITH_MAPPED_GUARDS => slot + page,
                Err(_) => return Err(libc::ENOSPC),
            };
            let end = slot + slot_bytes;
            syscall!(SYS_mprotect, writable, end - writable, libc::PROT_READ | libc::PROT_WRITE)?;
            let header = ptr::with_exposed_provenance_mut::<Self>(end - size_of::<Self>());
            header.write(Self { index, bottom: slot + page, ..mem::zeroed() });
            let (word, bit) = place_in(&READY, index);
            // Release: pairs with the Acquire in `at`.
            word.fetch_or(bit, Ordering::Release);
            Ok(&*header)
        }
    }

    #[inline]
    fn at(index: usize) -> Option<&'static Self> {
        let ((chunk, offset), (word, bit)) = (chunk_of(index), place_in(&READY, index));
        // Acquire: pairs with the Release in `create`, for the header and for the loads below.
        (word.load(Ordering::Acquire) & bit != 0).then_some(())?;
        let start = CHUNK_STARTS.get(chunk)?.load(Ordering::Relaxed);
        let end = start + (offset + 1) * SLOT_BYTES.load(Ordering::Relaxed);
        // SAFETY: a ready slot has a header at its end, and is never unmapped.
        unsafe { ptr::with_exposed_provenance::<Self>(end - size_of::<Self>()).as_ref() }
    }

    /// The stack of ours that `address` is in.
    #[inline]
    pub fn containing(address: usize) -> Option<&'static Self> {
        let (chunk, addresses) = chunks().enumerate().find(|(_, it)| it.contains(&address))?;
        let offset = (address - addresses.start).checked_div(SLOT_BYTES.load(Ordering::Relaxed))?;
        Self::at((1 << chunk) - 1 + offset)
    }

    /// The one that the kernel has for the calling thread, if that is ours.
    pub fn installed() -> Option<&'static Self> {
        Self::containing(AltStack::current().start)
    }

    pub fn all() -> impl Iterator<Item = &'static Self> {
        indices(&READY).filter_map(Self::at)
    }

    /// Frees the stacks of the threads that a fork has left behind.
    pub fn retire_all_but(own: Option<&Self>) {
        let words = READY.iter().zip(&RETIRED).take(USED.load(Ordering::Relaxed).div_ceil(64));
        // The process has one thread.
        words.for_each(|(all, to)| to.store(all.load(Ordering::Relaxed), Ordering::Relaxed));
        own.inspect(|own| own.keep());
    }

    #[inline]
    pub fn owner(&self) -> u32 {
        self.owner.load(Ordering::Relaxed)
    }

    pub fn set_owner(&self, tid: u32) {
        self.owner.store(tid, Ordering::Relaxed);
    }

    /// Lets another thread have it, once its owner is gone.
    pub fn retire(&self) {
        let (word, bit) = place_in(&RETIRED, self.index);
        // Release: pairs with the Acquire in `reuse`, for `owner`.
        word.fetch_or(bit, Ordering::Release);
    }

    /// Frees one that no thread has installed.
    pub fn give_back(&self) {
        self.set_owner(0);
        self.retire();
    }

    /// Undoes [`retire`](Self::retire), while the owner lives.
    pub fn keep(&self) {
        let (word, bit) = place_in(&RETIRED, self.index);
        word.fetch_and(!bit, Ordering::Relaxed);
    }

    #[inline]
    pub fn bounds(&self) -> AltStack {
        let top = ptr::from_ref(self).expose_provenance();
        AltStack { start: self.bottom, flags: 0, size: top - self.bottom }
    }

    /// Makes it the calling thread's alternate stack, and notes the one before as the program's.
    ///
    /// # Safety
    ///
    /// All signals are blocked, and no other thread has this stack.
    pub unsafe fn install(&self) -> bool {
        // SAFETY: the caller's promise.
        let old = unsafe { self.bounds().replace_current() };
        old.filter(|old| Self::containing(old.start).is_none())
            .inspect(|old| self.set_program_stack(*old));
        old.is_some()
    }

    pub fn program_stack(&self) -> AltStack {
        AltStack {
            // Acquire: pairs with the last store in `set_program_stack`.
            size: self.program_size.load(Ordering::Acquire),
            start: self.program_start.load(Ordering::Relaxed),
            flags: self.program_flags.load(Ordering::Relaxed),
        }
    }

    pub fn set_program_stack(&self, stack: AltStack) {
        // The size comes last, so that a handler in between finds no stack, and not half of one.
        self.program_size.store(0, Ordering::Relaxed);
        self.program_start.store(stack.start, Ordering::Release);
        self.program_flags.store(stack.flags, Ordering::Release);
        // Release, all three: for this thread's own handlers, which load them in `program_stack`.
        self.program_size.store(stack.size, Ordering::Release);
    }

    /// Runs `work` on this stack, and switches to it first if need be.
    ///
    /// # Safety
    ///
    /// It is the calling thread's, and no signal can arrive meanwhile.
    #[inline]
    pub unsafe fn run<F: FnOnce()>(&self, work: F) {
        /// Apart, so that only our stack needs room for its locals.
        #[inline(never)]
        unsafe extern "C" fn call<F: FnOnce()>(work: *mut u8) {
            // SAFETY: `run` passes an `F` that it does not use again.
            unsafe { work.cast::<F>().read()() }
        }
        let mut work = ManuallyDrop::new(work);
        let (work, bounds) = ((&raw mut work).cast::<u8>(), self.bounds());
        // SAFETY: a stack that its thread is not on holds nothing.
        unsafe {
            if bounds.contains(work.addr()) {
                call::<F>(work)
            } else {
                call_on(work, call::<F>, bounds.top())
            }
        }
    }
}

#[unsafe(naked)]
unsafe extern "C" fn call_on(argument: *mut u8, call: unsafe extern "C" fn(*mut u8), top: usize) {
    #[cfg(target_arch = "x86_64")]
    naked_asm!(
        ".cfi_startproc",
        "push rbp",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        "mov rsp, rdx",
        "call rsi",
        "leave",
        ".cfi_def_cfa rsp, 8",
        "ret",
        ".cfi_endproc",
    );
    #[cfg(target_arch = "aarch64")]
    naked_asm!(
        ".cfi_startproc",
        "stp x29, x30, [sp, -16]!",
        "mov x29, sp",
        ".cfi_def_cfa x29, 16",
        ".cfi_offset x29, -16",
        ".cfi_offset x30, -8",
        "mov sp, x2",
        "blr x1",
        "mov sp, x29",
        "ldp x29, x30, [sp], 16",
        "ret",
        ".cfi_endproc",
    );
}

/// The addresses of each chunk, which are none for one that is not mapped.
#[inline]
pub fn chunks() -> impl Iterator<Item = Range<usize>> {
    CHUNK_STARTS.iter().enumerate().map(|(chunk, start)| {
        // Acquire: pairs with the Release in `map_chunk`, for `SLOT_BYTES`.
        match start.load(Ordering::Acquire) {
            0 => 0..0,
            start => start..start + (SLOT_BYTES.load(Ordering::Relaxed) << chunk),
        }
    })
}

/// The most that the kernel may write for one signal.
pub fn frame_bytes() -> usize {
    // SAFETY: the call only reads a value.
    USUAL_FRAME_BYTES.max(unsafe { libc::getauxval(libc::AT_MINSIGSTKSZ) } as usize)
}

fn slot_bytes() -> usize {
    let page = sys::page_size();
    let bytes = page + (HANDLER_BYTES + NESTED_FRAMES * frame_bytes()).next_multiple_of(page);
    SLOT_BYTES.store(bytes, Ordering::Relaxed);
    bytes
}

#[inline]
fn chunk_of(index: usize) -> (usize, usize) {
    let chunk = (index + 1).ilog2() as usize;
    (chunk, index + 1 - (1 << chunk))
}

fn map_chunk(chunk: usize, slot_bytes: usize) -> Result<usize, Errno> {
    let (start, page, len) = (&CHUNK_STARTS[chunk % CHUNKS], sys::page_size(), slot_bytes << chunk);
    if let known @ 1.. = start.load(Ordering::Relaxed) {
        return Ok(known);
    }
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE | libc::MAP_STACK;
    // SAFETY: the mapping is new, and ours alone.
    unsafe {
        // One page is unlocked and then grown, so that `mlockall` neither locks nor counts the chunk.
        let first = syscall!(SYS_mmap, 0, page, libc::PROT_NONE, flags, -1isize, 0)?;
        let _ = syscall!(SYS_munlock, first, page);
        let grown = syscall!(SYS_mremap, first, page, len, libc::MREMAP_MAYMOVE)
            .inspect_err(|_| sys::unmap(first as *mut u8, page))?;
        // Release: pairs with the Acquire in `chunks`.
        let swapped = start.compare_exchange(0, grown, Ordering::Release, Ordering::Relaxed);
        Ok(swapped.inspect_err(|_| sys::unmap(grown as *mut u8, len)).err().unwrap_or(grown))
    }
}

#[inline]
fn place_in(bits: &[AtomicU64], index: usize) -> (&AtomicU64, u64) {
    (&bits[index / 64 % bits.len()], 1 << (index % 64))
}

fn indices(bits: &'static [AtomicU64]) -> impl Iterator<Item = usize> {
    let words = bits.iter().take(USED.load(Ordering::Relaxed).div_ceil(64)).enumerate();
    words.flat_map(|(at, word)| {
        let mut left = word.load(Ordering::Relaxed);
        core::iter::from_fn(move || {
            let lowest = (left != 0).then(|| 64 * at + left.trailing_zeros() as usize);
            left &= left.wrapping_sub(1);
            lowest
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::memory::is_readable;

    #[test]
    fn a_stack_has_a_guard_and_is_reused_only_after_its_thread() {
        let stacks = Vec::from_iter((0..20).map(|_| SignalStack::claim().unwrap()));
        for stack in &stacks {
            let bounds = stack.bounds();
            assert!(bounds.size >= HANDLER_BYTES + frame_bytes());
            assert!(is_readable(bounds.start as u64) && !is_readable(bounds.start as u64 - 8));
            assert!(ptr::eq(SignalStack::containing(bounds.top() - 1).unwrap(), *stack));
        }
        assert!(SignalStack::containing((&raw const stacks).addr()).is_none());

        let gone = std::thread::spawn(sys::thread_id).join().unwrap();
        while !sys::has_ended(gone) {}
        for (stack, owner) in [(stacks[3], sys::thread_id()), (stacks[7], gone)] {
            stack.set_owner(owner);
            stack.retire();
        }
        assert!(ptr::eq(SignalStack::claim().unwrap(), stacks[7]));
        assert!(SignalStack::claim().unwrap().index >= stacks.len());
    }
}
