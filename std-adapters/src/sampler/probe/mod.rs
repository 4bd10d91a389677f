//! What runs inside the measured threads: the clocks, and the handler that walks their stacks.
//!
//! The preload library compiles this folder too, so it uses only `core`, `libc` and the core crate.

pub mod clock;
pub mod code;
pub mod handler;
pub mod invitation;
pub mod maps;
mod memory;
pub mod own_glibc;
pub mod parcel;
pub mod perf;
pub mod script;
mod stack;
pub mod sys;
pub mod threads;
pub mod wire;

/// The signal that the clocks send. It is ignored by default and debuggers pass it on, so one that
/// is still pending after a stop or an exec harms nothing.
pub const SIGNAL: libc::c_int = libc::SIGURG;
