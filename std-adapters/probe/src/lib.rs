//! What runs inside the measured threads: the clocks, and the handler that walks their stacks.
//!
//! The preload library is built on it, so it does without `std`. It is for Linux with glibc on x86-64
//! and aarch64, and empty elsewhere.
#![cfg_attr(not(test), no_std)]
#![cfg(all(
    target_os = "linux",
    target_env = "gnu",
    any(target_arch = "x86_64", target_arch = "aarch64")
))]
#![allow(missing_docs)]

pub mod clock;
pub mod code;
pub mod config;
pub mod fd_passing;
pub mod handler;
pub mod maps;
mod memory;
pub mod own_glibc;
pub mod perf;
pub mod script;
pub mod shm;
mod stack;
pub mod sys;
pub mod threads;

/// The signal that the clocks send. It is ignored by default and debuggers pass it on, so one that
/// is still pending after a stop or an exec harms nothing.
pub const SIGNAL: libc::c_int = libc::SIGURG;
