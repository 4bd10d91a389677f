//! A blocked thread's Python frames.

use std::sync::{LazyLock, atomic::AtomicU64};

use sigring_core::stack::Memory;
use sigring_probe::{
    memory::Copied,
    python::{self, Gather, Span},
    shm::{
        Channel,
        python::{PythonThread, Walked},
        record::MAX_FRAMES,
    },
};

use super::{stack_copy::StackCopy, task::Task};
use crate::collector::event::{Ending, Frame};

/// The arrays of a walk.
pub struct Arrays {
    pub addresses: [u64; MAX_FRAMES],
    pub stack_pointers: [u64; MAX_FRAMES],
    words: [u64; MAX_FRAMES],
    python_frames: [python::Frame; MAX_FRAMES],
}

impl Default for Arrays {
    fn default() -> Self {
        let python_frames = [python::Frame::default(); _];
        Self { addresses: [0; _], stack_pointers: [0; _], words: [0; _], python_frames }
    }
}

impl Arrays {
    /// Puts the Python frames among those just walked, and returns the new ending. `last_seen` is as
    /// in a [`PythonThread`].
    pub fn add_python_frames(
        &mut self,
        channel: &Channel<'_>,
        (task, stack, last_seen): (&Task, &mut StackCopy<'_>, &AtomicU64),
        frames: &mut Vec<Frame>,
        ending: Ending,
    ) -> Ending {
        let Self { addresses, stack_pointers, words, python_frames } = self;
        words.iter_mut().zip(&*frames).for_each(|(word, frame)| *word = frame.to_word());
        let walked = Walked {
            frames: words,
            addresses,
            stack_pointers,
            python_frames,
            len: frames.len(),
            ending,
        };
        let mut is_python = false;
        let id = |_| pthread_of(task.tid).inspect(|_| is_python = true);
        let memory = &mut Process { stack, kernel: Copied::foreign(task.tid) };
        let (len, ending) = channel.add_python_frames(
            memory,
            PythonThread { pid: task.pid, id, last_seen },
            walked,
        );
        stack.has_read_more |= is_python;
        *frames = words[..len].iter().copied().map(Frame::from_word).collect();
        ending
    }
}

/// glibc registers a list of robust futexes that lies in the thread's descriptor, at the same place in
/// every thread. That also finds the threads which never ran any code of ours.
fn pthread_of(tid: u32) -> Option<u64> {
    fn robust_list(tid: u32) -> Option<u64> {
        let (mut list, mut len) = (0u64, 0usize);
        // SAFETY: the call only fills the two.
        unsafe { libc::syscall(libc::SYS_get_robust_list, tid, &raw mut list, &raw mut len) };
        (list != 0).then_some(list)
    }
    // SAFETY: the call takes no arguments.
    static OFFSET: LazyLock<Option<u64>> =
        LazyLock::new(|| robust_list(0)?.checked_sub(unsafe { libc::pthread_self() }));
    robust_list(tid)?.checked_sub((*OFFSET)?)
}

/// The copy of the stack, in front of the rest of the process.
struct Process<'a, 'b> {
    stack: &'a StackCopy<'b>,
    kernel: Copied,
}

impl Memory for Process<'_, '_> {
    fn read(&mut self, address: u64, into: &mut [u8]) -> bool {
        self.read_directly(address, into) || self.kernel.read(address, into)
    }
}

impl Gather for Process<'_, '_> {
    fn gather(&mut self, spans: &[Span], into: &mut [u8]) -> usize {
        self.kernel.gather(spans, into)
    }

    fn read_directly(&mut self, address: u64, into: &mut [u8]) -> bool {
        self.stack.so_far().read(address, into)
    }
}
