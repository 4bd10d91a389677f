//! Copying the interrupted stack without ever faulting.
//!
//! A thread's own stack is copied directly, once its pages have been seen to be readable all
//! the way up to its top. Any other stack, such as a coroutine's, ends at an unknown place, so the
//! kernel copies that one, which is slower and cannot fault.

use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::sys;

/// No page is smaller.
const PAGE: usize = 4096;
/// Bounds the handler's time. A deeper stack is verified over several samples.
const PROBES_PER_SAMPLE: usize = 32;
/// Probing below the main thread's stack would grow it, so a far-off stack is not pursued.
const LARGEST_STACK: usize = 8 << 20;
/// What every thread has below its descriptor: `PTHREAD_STACK_MIN`, less a page.
const SMALLEST_STACK: usize = 12 << 10;

/// The part of a thread's own stack that is known to be readable. Only its handler uses it.
pub struct KnownStack {
    /// Zero until the first sample.
    top: AtomicUsize,
    low: AtomicUsize,
    /// The highest address below `low` that was found unreadable, or zero.
    guard: AtomicUsize,
    /// How far below `top` readable memory can be taken for the stack.
    reach: AtomicUsize,
}

impl KnownStack {
    /// Call before the clock starts. Unless an unreadable page is known to end the stack, what lies
    /// below it may be another's, which can be unmapped later.
    pub fn reset(&self, has_guard: bool) {
        self.top.store(0, Relaxed);
        self.reach.store(if has_guard { LARGEST_STACK } else { SMALLEST_STACK }, Relaxed);
    }

    /// How many bytes from `start` belong to the calling thread's own stack, if it is in there.
    #[inline]
    pub fn extent(&self, start: usize, tid: u32) -> Option<usize> {
        if self.top.load(Relaxed) == 0 {
            self.find_top(tid);
        }
        if start < self.low.load(Relaxed) {
            self.verify_down_to(start);
        }
        let top = self.top.load(Relaxed);
        (self.low.load(Relaxed)..top).contains(&start).then(|| top - start)
    }

    #[cold]
    fn find_top(&self, tid: u32) {
        // SAFETY: both calls only read a value. The kernel puts its random bytes above the main
        // thread's first frame, and libc puts any other thread's descriptor above its stack.
        let top = unsafe {
            let is_main = tid == sys::process_id();
            if is_main { libc::getauxval(libc::AT_RANDOM) } else { libc::pthread_self() }
        } as usize;
        self.low.store(top, Relaxed);
        self.guard.store(0, Relaxed);
        self.top.store(top, Relaxed);
    }

    #[cold]
    fn verify_down_to(&self, start: usize) {
        let mut low = self.low.load(Relaxed);
        let depth = self.top.load(Relaxed) - start;
        if start <= self.guard.load(Relaxed) || depth > self.reach.load(Relaxed) {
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

/// The kernel reads the new mask before it looks at `how`, so a bad `how` tells a readable address
/// (`EINVAL`) from another (`EFAULT`) and changes nothing. No sandbox refuses this call.
fn is_readable(address: usize) -> bool {
    // SAFETY: the call always fails, and the kernel checks the address.
    let result = unsafe { libc::syscall(libc::SYS_rt_sigprocmask, -1, address, 0usize, 8usize) };
    address != 0 && sys::check(result) == Err(libc::EINVAL)
}

/// Not `memcpy`, which a sanitizer replaces with one that faults on its red zones.
///
/// # Safety
///
/// [`KnownStack::extent`] gave at least `buffer.len()` for `start`, on this thread.
#[inline]
pub unsafe fn copy_own(start: usize, buffer: &mut [u8]) {
    // A stack pointer is aligned, and no frame ends in a part of a word.
    let words = buffer.as_chunks_mut::<8>().0;
    // The stores bypass the cache. They would otherwise wait for each line that the collector has
    // read, and push the program's own data out.
    #[cfg(target_arch = "x86_64")]
    if !words.is_empty() {
        // SAFETY: the caller's promise, and these bytes stay mapped while their thread lives. The
        // fence puts the stores before the record's commit.
        unsafe {
            core::arch::asm!(
                "2:",
                "mov {word}, [{from} + 8 * {index}]",
                "movnti [{to} + 8 * {index}], {word}",
                "inc {index}",
                "cmp {index}, {count}",
                "jb 2b",
                "sfence",
                from = in(reg) start,
                to = in(reg) words.as_mut_ptr(),
                count = in(reg) words.len(),
                index = inout(reg) 0usize => _,
                word = out(reg) _,
                options(nostack),
            );
        }
    }
    #[cfg(not(target_arch = "x86_64"))]
    for (index, word) in words.iter_mut().enumerate() {
        // SAFETY: the caller's promise, and these bytes stay mapped while their thread lives.
        *word = unsafe { (start as *const u64).add(index).read_volatile() }.to_ne_bytes();
    }
}

/// Copies from `start` up to the first unreadable page, and returns the length.
#[cold]
pub fn copy_foreign(start: usize, buffer: &mut [u8], tid: u32) -> usize {
    let local = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
    let remote = libc::iovec { iov_base: start as *mut _, iov_len: buffer.len() };
    // SAFETY: `local` is our buffer, and the kernel checks `remote`.
    let copied = unsafe {
        libc::syscall(libc::SYS_process_vm_readv, tid, &local, 1usize, &remote, 1usize, 0usize)
    };
    sys::check(copied).unwrap_or(0)
}
