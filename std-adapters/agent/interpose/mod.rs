//! The libc calls that we wrap, one family to a file. Each wrapper has its original's contract.

pub mod actions;
pub mod environment;
mod exec;
mod masks;
mod sanitizers;
pub mod threads;
mod unload;
mod users;
