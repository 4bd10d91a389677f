//! Per-thread state, found by thread id: a handler cannot rely on thread-local storage.

use core::{
    ptr::{self, NonNull},
    sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, Ordering},
};

use super::{
    clock::ThreadClock,
    signal::stacks::SignalStack,
    sys::{self, Errno, syscall},
    thread_name::NameCache,
};

const SLOTS: usize = 1 << 15;
const PROBES: usize = 256;

/// All-zero is a free slot.
pub struct Thread {
    tid: AtomicU32,
    pub clock: ThreadClock,
    pub name: NameCache,
    /// Whether it is known to be libc's, so that it has a descriptor and thread-specific data.
    pub is_libcs: AtomicBool,
    /// Null until the thread can be sampled.
    signal_stack: AtomicPtr<SignalStack>,
}

impl Thread {
    #[inline]
    pub fn tid(&self) -> u32 {
        self.tid.load(Ordering::Relaxed)
    }

    #[inline]
    pub fn signal_stack(&self) -> Option<&'static SignalStack> {
        // SAFETY: it is null or static. Acquire: pairs with the Release in `Threads::insert`.
        unsafe { self.signal_stack.load(Ordering::Acquire).as_ref() }
    }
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
        let _ = unsafe { syscall!(SYS_madvise, table.0.as_ptr(), len, libc::MADV_WIPEONFORK) };
        Ok(table)
    }

    /// Empties the table, where the kernel has not done so. gVisor does not.
    ///
    /// # Safety
    ///
    /// The process has just been forked: it has one thread, which is not using the table.
    pub unsafe fn wipe_after_fork(&self) {
        if self.is_claimed().load(Ordering::Relaxed) {
            // SAFETY: the caller's promise, and zeros are an empty table.
            let _ = unsafe {
                syscall!(SYS_madvise, self.0.as_ptr(), size_of::<Table>(), libc::MADV_DONTNEED)
            };
        }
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
        self.candidates(tid)
            .find(|slot| slot.tid.load(Ordering::Acquire) == tid)
            .filter(|_| tid != 0)
    }

    /// The calling thread, given an address on the stack that it runs on. On a stack of ours that takes
    /// no system call.
    #[inline]
    pub fn find_own(&self, address: usize) -> Option<&Thread> {
        let by_stack = SignalStack::containing(address).and_then(|stack| {
            // After a fork the stack still names the parent's thread.
            self.find(stack.owner())
                .filter(|it| it.signal_stack().is_some_and(|it| ptr::eq(it, stack)))
        });
        by_stack.or_else(|| self.find(sys::thread_id()))
    }

    /// A slot with a stopped clock, or `None` if the table is too full.
    pub fn insert(&self, tid: u32, stack: &'static SignalStack) -> Option<&Thread> {
        // A thread that left by a raw exit call may have had this id.
        self.remove(tid);
        stack.set_owner(tid);
        stack.keep();
        let slot = self.candidates(tid).find(|slot| {
            // Acquire: pairs with the Release in `remove`.
            slot.tid.compare_exchange(0, tid, Ordering::Acquire, Ordering::Relaxed).is_ok()
        });
        match slot {
            // Release: pairs with the Acquire in `Thread::signal_stack`.
            Some(slot) => {
                slot.signal_stack.store(ptr::from_ref(stack).cast_mut(), Ordering::Release)
            }
            None => stack.retire(),
        }
        slot
    }

    /// Stops the thread's clock and frees its slot. Its handler must not run meanwhile.
    pub fn remove(&self, tid: u32) {
        if let Some(slot) = self.find(tid) {
            slot.clock.stop();
            slot.clock.forget_io_uring();
            slot.name.clear();
            slot.signal_stack().inspect(|stack| stack.retire());
            slot.signal_stack.store(ptr::null_mut(), Ordering::Relaxed);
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
