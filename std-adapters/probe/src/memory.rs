//! Reading memory where it may not be mapped.

use core::ops::Range;

use sigring_core::stack::{LiveMemory, Memory};

use super::sys::{self, syscall};

/// No page is smaller.
pub const PAGE: u64 = 4096;

/// The kernel reads the new mask before it looks at `how`, so a bad `how` tells a readable address
/// (`EINVAL`) from another (`EFAULT`) and changes nothing. No sandbox refuses this call.
pub fn is_readable(address: u64) -> bool {
    // SAFETY: the call always fails, and the kernel checks the address.
    let result = unsafe { syscall!(SYS_rt_sigprocmask, -1isize, address, 0, 8) };
    address != 0 && result == Err(libc::EINVAL)
}

/// Any memory, copied by the kernel. That takes about a microsecond, and cannot fault.
#[derive(Clone, Copy)]
pub struct Copied {
    /// A thread of the process, or zero for the calling one until the first read.
    pub tid: u32,
    /// Whether nothing may be read directly.
    pub is_foreign: bool,
}

impl Copied {
    pub const CALLER: Self = Self::own(0);

    /// `tid` is the calling thread.
    pub const fn own(tid: u32) -> Self {
        Self { tid, is_foreign: false }
    }

    /// `tid` is a thread of any process.
    pub const fn foreign(tid: u32) -> Self {
        Self { tid, is_foreign: true }
    }

    /// Reads as far as the memory goes, and returns how many bytes that was.
    pub fn read_some(&self, address: u64, into: &mut [u8]) -> Result<usize, sys::Errno> {
        let local = libc::iovec { iov_base: into.as_mut_ptr().cast(), iov_len: into.len() };
        let remote = libc::iovec { iov_base: address as *mut _, iov_len: into.len() };
        // SAFETY: `local` is our buffer, and the kernel checks `remote`.
        unsafe {
            syscall!(SYS_process_vm_readv, self.tid, &raw const local, 1, &raw const remote, 1, 0)
        }
    }
}

impl Memory for Copied {
    fn read(&mut self, address: u64, into: &mut [u8]) -> bool {
        if self.tid == 0 {
            self.tid = sys::thread_id();
        }
        match self.read_some(address, into) {
            Ok(len) => len == into.len(),
            Err(libc::EPERM | libc::ENOSYS) if !self.is_foreign => read_probed(address, into),
            Err(_) => false,
        }
    }
}

/// For old containers and emulators, which refuse the copy.
#[cold]
fn read_probed(address: u64, into: &mut [u8]) -> bool {
    let Some(end) = address.checked_add(into.len() as u64) else { return false };
    // SAFETY: each page was readable a moment ago. Only another thread that unmaps the stack or the
    // code which this one is running on could change that.
    (address / PAGE..end.div_ceil(PAGE)).all(|page| is_readable(page * PAGE))
        && unsafe { LiveMemory::new(address..end) }.read(address, into)
}

/// Memory of which one range is read directly.
pub struct PartlyKnown {
    known: LiveMemory,
    rest: Copied,
}

impl PartlyKnown {
    /// # Safety
    ///
    /// `known` stays mapped and readable.
    pub unsafe fn new(known: Range<u64>, rest: Copied) -> Self {
        // SAFETY: the caller's promise.
        Self { known: unsafe { LiveMemory::new(known) }, rest }
    }
}

impl Memory for PartlyKnown {
    #[inline]
    fn read(&mut self, address: u64, into: &mut [u8]) -> bool {
        self.known.read(address, into) || self.rest.read(address, into)
    }

    #[inline]
    fn mapped_around(&mut self, _address: u64) -> Option<LiveMemory> {
        Some(self.known)
    }
}
