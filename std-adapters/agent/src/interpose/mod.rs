//! The libc calls that we wrap, one family to a file. Each wrapper has its original's contract.

mod actions;
pub mod environment;
mod exec;
mod loading;
mod locking;
mod masks;
#[cfg(feature = "causal")]
mod progress;
mod sanitizers;
#[cfg(feature = "causal")]
pub mod synchronization;
mod threads;
mod timers;
mod users;
