//! Data structures that work inside a signal or interrupt handler.
//!
//! Every operation marked **Handler-safe**
//!
//! 1. allocates nothing, takes no lock, makes no system call and cannot panic;
//! 2. finishes in a bounded number of its own steps, whatever any other caller does;
//! 3. stays correct when a handler interrupts it at any instruction and uses the same structure;
//! 4. leaves the structure usable when it is never resumed, at a stated cost;
//! 5. counts whatever it has to drop;
//! 6. has a worst case that grows no faster than the logarithm of the capacity, unless it says
//!    that it visits everything.
//!
//! Constructors are `const`, so each structure can be a `static`. For a size chosen at run time,
//! ask its view type for a `layout` and `init` it in memory of your own.
//!
//! Items hidden from this reference are there for sigring's own crates and tests, and may change.
#![no_std]
#![warn(missing_debug_implementations)]

#[cfg(any(test, loom))]
extern crate std;

#[cfg(target_has_atomic = "64")]
pub mod delay;
pub mod event;
pub mod handle;
pub mod interval;
#[cfg(target_has_atomic = "64")]
pub mod progress;
pub mod range;
pub mod ring;
pub mod stack;
pub mod tally;
pub mod waitcnt;

mod memory;
mod prefault;
mod sync;

pub use memory::MemoryError;
pub use prefault::prefault;
pub use sync::ClaimError;

/// Keeps what follows out of the way of the usual path.
#[cold]
#[inline]
fn seldom() {}
