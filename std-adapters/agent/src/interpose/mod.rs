//! The libc calls that we wrap, one family to a file. Each wrapper has its original's contract.

mod actions;
mod alt_stack;
pub mod environment;
mod exec;
mod labels;
mod loading;
mod locking;
mod masks;
#[cfg(feature = "causal")]
mod progress;
mod sanitizers;
mod seccomp;
#[cfg(feature = "causal")]
pub mod synchronization;
pub mod syscall;
mod threads;
mod timers;
mod users;
mod waits;
