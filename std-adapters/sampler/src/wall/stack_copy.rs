//! A blocked thread's stack, copied in one go, so that even a short wait outlasts the copying.

use sigring_core::stack::{Memory, SliceMemory};
use sigring_probe::{memory::Copied, signal::context::RED_ZONE, sys::Errno};

/// What is copied first of a thread, and then at a time.
const STEP: usize = 4096;
/// More than this is copied only as a walk needs it.
const MAX_AT_ONCE: usize = 256 << 10;

pub struct StackCopy<'a> {
    kernel: Copied,
    start: u64,
    bytes: &'a mut Vec<u8>,
    /// How many of them were read.
    used: usize,
    /// Whether something was read later than the first copy.
    pub has_read_more: bool,
}

impl<'a> StackCopy<'a> {
    /// `expected` is the [`extent`](Self::extent) of an earlier copy, or zero.
    pub fn take(
        kernel: Copied,
        sp: u64,
        expected: usize,
        bytes: &'a mut Vec<u8>,
    ) -> Result<Self, Errno> {
        let start = sp.saturating_sub(RED_ZONE as u64);
        bytes.resize(if expected == 0 { STEP } else { expected.min(MAX_AT_ONCE) }, 0);
        let len = match kernel.read_some(start, bytes) {
            Err(libc::EFAULT) => 0,
            read => read?,
        };
        bytes.truncate(len);
        Ok(Self { kernel, start, bytes, used: 0, has_read_more: false })
    }

    /// What has been copied.
    pub fn so_far(&self) -> SliceMemory<'_> {
        SliceMemory::new(self.start, self.bytes)
    }

    /// How many bytes would have been enough.
    pub fn extent(&self) -> usize {
        self.used
    }
}

impl Memory for StackCopy<'_> {
    fn read(&mut self, address: u64, into: &mut [u8]) -> bool {
        let offset = address.checked_sub(self.start).filter(|it| *it < MAX_AT_ONCE as u64);
        let wanted = offset.map(|it| it as usize..it as usize + into.len());
        if let Some(wanted) = wanted.clone().filter(|it| it.end > self.bytes.len()) {
            let len = self.bytes.len();
            self.bytes.resize(wanted.end + STEP, 0);
            let read = self.kernel.read_some(self.start + len as u64, &mut self.bytes[len..]);
            self.bytes.truncate(len + read.unwrap_or(0));
            self.has_read_more |= self.bytes.len() > len;
        }
        match wanted.and_then(|it| Some((it.end, self.bytes.get(it)?))) {
            Some((end, bytes)) => {
                into.copy_from_slice(bytes);
                self.used = self.used.max(end);
                true
            }
            // Another stack, as under a coroutine or a signal handler.
            None => {
                let is_read = self.kernel.read(address, into);
                self.has_read_more |= is_read;
                is_read
            }
        }
    }
}
