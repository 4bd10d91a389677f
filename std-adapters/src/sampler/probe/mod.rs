//! What runs inside the measured threads: the clocks and the signal handler.
//!
//! The preload library compiles this folder too, so it uses only `core`, `libc` and the core crate.

pub mod clock;
pub mod handler;
pub mod invitation;
mod perf;
pub mod registers;
mod stack;
pub mod sys;
pub mod threads;
pub mod wire;

/// The signal that both clocks send. It is ignored by default and debuggers pass it on, so one that
/// is still pending after a stop or an exec harms nothing.
pub const SIGNAL: libc::c_int = libc::SIGURG;
