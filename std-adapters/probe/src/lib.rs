//! What runs inside the measured threads: the [`backtrace`], the reader of [`python`] frames, and the
//! clocks and handler that sample them.
//!
//! The preload library is built on it, so it does without `std`. It is for Linux with glibc on x86-64
//! and aarch64, and empty elsewhere.
#![cfg_attr(not(test), no_std)]
#![cfg(all(
    target_os = "linux",
    target_env = "gnu",
    any(target_arch = "x86_64", target_arch = "aarch64")
))]

pub mod backtrace;
pub mod python;

// The hidden modules are for the sampler and the preload library, and are no stable interface.
#[doc(hidden)]
pub mod causal;
#[doc(hidden)]
pub mod clock;
#[doc(hidden)]
pub mod code;
#[doc(hidden)]
pub mod config;
#[doc(hidden)]
pub mod fd_passing;
#[doc(hidden)]
pub mod handler;
mod io_uring;
#[doc(hidden)]
pub mod labels;
#[doc(hidden)]
pub mod maps;
#[doc(hidden)]
pub mod memory;
#[doc(hidden)]
pub mod own_glibc;
#[doc(hidden)]
pub mod perf;
#[doc(hidden)]
pub mod perf_map;
#[doc(hidden)]
pub mod schedstat;
#[doc(hidden)]
pub mod script;
#[doc(hidden)]
pub mod seccomp;
#[doc(hidden)]
pub mod shm;
#[doc(hidden)]
pub mod signal;
#[doc(hidden)]
pub mod stack;
#[doc(hidden)]
pub mod sys;
#[doc(hidden)]
pub mod thread_name;
#[doc(hidden)]
pub mod threads;
#[doc(hidden)]
pub mod vdso;
