//! The libc calls that we wrap, one family to a file. Each wrapper has its original's contract.

mod actions;
pub mod environment;
mod exec;
#[cfg(feature = "causal")]
pub mod hand_overs;
mod loading;
mod locking;
mod masks;
#[cfg(feature = "causal")]
mod progress;
mod sanitizers;
mod threads;
mod timers;
mod users;
