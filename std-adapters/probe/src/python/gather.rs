//! Reading many small pieces of memory at once.

use sigring_core::stack::{Memory, SliceMemory};

use crate::{
    memory::Copied,
    sys::{self, syscall},
};

/// A piece of memory. It has the layout of an `iovec`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Span {
    /// Of its first byte.
    pub address: u64,
    /// In bytes.
    pub len: usize,
}

/// A memory that may have cheaper ways to read than [`Memory::read`]. An empty `impl` will do.
pub trait Gather: Memory {
    /// Copies `spans` into `into`, one after another, up to the first that cannot be read or finds no
    /// room. Returns how many it copied.
    fn gather(&mut self, spans: &[Span], into: &mut [u8]) -> usize {
        one_by_one(self, spans, into)
    }

    /// As [`Memory::read`], if that costs no system call, as on the calling thread's own stack.
    fn read_directly(&mut self, _address: u64, _into: &mut [u8]) -> bool {
        false
    }
}

impl Gather for SliceMemory<'_> {}

fn one_by_one<M: Memory + ?Sized>(memory: &mut M, spans: &[Span], mut into: &mut [u8]) -> usize {
    let mut copy = |span: &&Span| {
        into.split_off_mut(..span.len).is_some_and(|room| memory.read(span.address, room))
    };
    spans.iter().take_while(&mut copy).count()
}

/// How many spans the first `left` bytes hold.
fn whole_spans(spans: &[Span], mut left: usize) -> usize {
    spans.iter().take_while(|it| left.checked_sub(it.len).map(|rest| left = rest).is_some()).count()
}

#[doc(hidden)]
impl Gather for Copied {
    fn gather(&mut self, spans: &[Span], into: &mut [u8]) -> usize {
        let to = Span { address: into.as_mut_ptr().expose_provenance() as u64, len: into.len() };
        // SAFETY: `to` is our buffer, and the kernel checks the spans.
        match unsafe {
            syscall!(
                SYS_process_vm_readv,
                self.tid,
                &raw const to,
                1,
                spans.as_ptr(),
                spans.len(),
                0
            )
        } {
            Ok(len) => whole_spans(spans, len),
            Err(_) => one_by_one(self, spans, into),
        }
    }
}

/// The calling process's memory, copied by the kernel so that no read can fault. Make one for each
/// sample: it remembers the calling thread's id. **Handler-safe.**
#[derive(Debug, Default)]
pub struct OwnProcess {
    /// Zero until the first read.
    tid: u32,
}

impl OwnProcess {
    fn kernel(&mut self) -> Copied {
        if self.tid == 0 {
            self.tid = sys::thread_id();
        }
        // Another thread may unmap what the reader asks for, so nothing is read directly.
        Copied::foreign(self.tid)
    }
}

impl Memory for OwnProcess {
    fn read(&mut self, address: u64, into: &mut [u8]) -> bool {
        self.kernel().read(address, into)
    }
}

impl Gather for OwnProcess {
    /// The kernel looks up and pins the pages of each remote span, but copies a local one as it does any
    /// argument, which is many times cheaper. So the spans are the local side of a write to `into`.
    fn gather(&mut self, spans: &[Span], into: &mut [u8]) -> usize {
        let (tid, buffer) = (self.kernel().tid, into.as_mut_ptr().expose_provenance() as u64);
        let to = Span { address: buffer, len: into.len() };
        // SAFETY: `tid` is of this process, so the kernel writes only to `into`. It checks the spans.
        match unsafe {
            syscall!(SYS_process_vm_writev, tid, spans.as_ptr(), spans.len(), &raw const to, 1, 0)
        } {
            Ok(len) => whole_spans(spans, len),
            // A sandbox refuses the call, or one address outside user space has failed all of it.
            Err(_) => one_by_one(self, spans, into),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gather_stops_at_the_first_span_that_cannot_be_read() {
        let text = *b"abcdefgh";
        let part = |from: u64, len| Span { address: text.as_ptr() as u64 + from, len };
        for bad in [8, u64::MAX - 1] {
            let spans =
                [part(5, 3), part(0, 0), part(0, 2), Span { address: bad, len: 1 }, part(0, 1)];
            let mut into = [0; 16];
            assert_eq!(OwnProcess::default().gather(&spans, &mut into), 3);
            assert_eq!(&into[..5], b"fghab");
            assert_eq!(OwnProcess::default().gather(&spans, &mut into[..4]), 2);
        }
    }
}
