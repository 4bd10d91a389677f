//! A thread's Python frames, read from CPython's memory and placed among its native frames.
//!
//! It reads CPython 3.9 to 3.15, free-threaded builds included. It calls no function of the
//! interpreter's, takes no lock and does not allocate. All that it reads goes through a [`Gather`]
//! memory, and whatever that holds, a read ends after a bounded number of steps. The thread must hold
//! still meanwhile: call it from that thread's signal handler, or while the thread is blocked.
//!
//! 1. Once, outside any handler, get an [`Interpreter`] from the symbols of the module that holds it.
//! 2. For each sample, walk the native stack through a [`Tracker`], which notes the stack pointers.
//! 3. [`Reader::read`] then gives the Python frames, each with the native frame that evaluates it.
//! 4. Later, [`Name::of`] gives a frame's function and file, even if its code has been freed.
//!
//! ```
//! use sigring_core::stack::{Arch, Code, Registers, StackTable, walk};
//! use sigring_probe::python::{Cache, Frame, Gather, Interpreter, NativeStack, Reader, Tracker};
//!
//! static NAMES: StackTable<{ 1 << 18 }> = StackTable::new();
//! static CACHE: Cache = Cache::new();
//!
//! fn python_frames(
//!     interpreter: &Interpreter,
//!     (thread, registers): (libc::pthread_t, Registers),
//!     memory: &mut impl Gather,
//!     code: &mut impl Code,
//!     frames: &mut [Frame],
//! ) -> usize {
//!     let reader = Reader { interpreter, names: &NAMES, cache: &CACHE, process: 0 };
//!     let (mut addresses, mut stack_pointers) = ([0; 256], [0; 256]);
//!     let code = &mut Tracker::new(code, &mut stack_pointers, &CACHE, 0);
//!     let walk = walk(Arch::NATIVE, registers, memory, code, &mut addresses);
//!     let native = NativeStack {
//!         addresses: &addresses[..walk.len],
//!         stack_pointers: &stack_pointers[..walk.len],
//!         is_whole: walk.stop == sigring_core::stack::Stop::Root,
//!     };
//!     reader.read(memory, thread, &native, frames)
//! }
//! ```

mod cache;
mod chain;
mod frames;
mod gather;
mod interpreter;
mod layout;
mod lines;
mod names;
mod placement;
mod sites;
mod thread_state;
mod tracker;

pub use cache::Cache;
pub use frames::{Frame, Reader};
pub use gather::{Gather, OwnProcess, Span};
pub use interpreter::{Interpreter, Unknown};
pub use names::{Name, Text};
pub use placement::NativeStack;
pub use tracker::{Tracker, is_trampoline};

/// The little-endian number of `N` bytes at `offset`.
#[inline]
fn field<const N: usize>(bytes: &[u8], offset: u32) -> Option<u64> {
    let mut word = [0; 8];
    word[..N].copy_from_slice(bytes.get(offset as usize..)?.first_chunk::<N>()?);
    Some(u64::from_le_bytes(word))
}

#[inline]
fn at(address: u64, offset: u32) -> u64 {
    address.wrapping_add(offset.into())
}
