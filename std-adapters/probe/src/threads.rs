//! Per-thread state, found by thread id: a handler cannot rely on thread-local storage.

use core::{
    ptr::NonNull,
    sync::atomic::{AtomicBool, AtomicU32, Ordering},
};

use super::{
    clock::ThreadClock,
    stack::KnownStack,
    sys::{self, Errno, syscall},
};

const SLOTS: usize = 1 << 15;
const PROBES: usize = 256;

/// All-zero is a free slot.
pub struct Thread {
    tid: AtomicU32,
    pub clock: ThreadClock,
    pub stack: KnownStack,
}

struct Table {
    /// The id under which this process writes records, or zero.
    image: AtomicU32,
    is_claimed: AtomicBool,
    slots: [Thread; SLOTS],
}

/// A table in a mapping of its own, which a forked child finds empty, however it was forked.
pub struct Threads(NonNull<Table>);

// SAFETY: the table owns its mapping, which holds only atomics.
unsafe impl Send for Threads {}
// SAFETY: as for `Send`.
unsafe impl Sync for Threads {}

impl Threads {
    pub fn new() -> Result<Self, Errno> {
        let len = size_of::<Table>();
        let table = Self(sys::map(len, libc::PROT_READ | libc::PROT_WRITE, None)?.cast());
        // SAFETY: the advice covers our own mapping.
        unsafe { syscall!(SYS_madvise, table.0.as_ptr(), len, libc::MADV_WIPEONFORK) }?;
        Ok(table)
    }

    pub fn memory(&self) -> NonNull<[u8]> {
        NonNull::slice_from_raw_parts(self.0.cast(), size_of::<Table>())
    }

    #[inline]
    fn table(&self) -> &Table {
        // SAFETY: the mapping lives as long as `self`, and started as zeros.
        unsafe { self.0.as_ref() }
    }

    /// A flag that every fork clears, and `vfork` does not.
    pub fn is_claimed(&self) -> &AtomicBool {
        &self.table().is_claimed
    }

    /// Set before the first thread is inserted, so it orders nothing.
    #[inline]
    pub fn image(&self) -> &AtomicU32 {
        &self.table().image
    }

    #[inline]
    fn candidates(&self, tid: u32) -> impl Iterator<Item = &Thread> {
        let slots = &self.table().slots;
        (0..PROBES).map(move |probe| &slots[(tid as usize + probe) % SLOTS])
    }

    #[inline]
    pub fn find(&self, tid: u32) -> Option<&Thread> {
        // Acquire: pairs with the Release in `remove`, through the exchange in `insert`.
        self.candidates(tid).find(|slot| slot.tid.load(Ordering::Acquire) == tid)
    }

    /// A slot with a stopped clock, or `None` if the table is too full.
    pub fn insert(&self, tid: u32) -> Option<&Thread> {
        // A thread that left by a raw exit call may have had this id.
        self.remove(tid);
        self.candidates(tid).find(|slot| {
            // Acquire: pairs with the Release in `remove`.
            slot.tid.compare_exchange(0, tid, Ordering::Acquire, Ordering::Relaxed).is_ok()
        })
    }

    /// Stops the thread's clock and frees its slot. Its handler must not run meanwhile.
    pub fn remove(&self, tid: u32) {
        if let Some(slot) = self.find(tid) {
            slot.clock.stop();
            // Release: pairs with the Acquire in `insert`, handing over the cleared slot.
            slot.tid.store(0, Ordering::Release);
        }
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and nothing borrows it any more.
        unsafe { sys::unmap(self.0.as_ptr().cast(), size_of::<Table>()) };
    }
}
