//! The walker, its rule cache and its reader of call frame information, on made-up input.
//! `tests/unwind` has real files and real stacks.

#[cfg(target_has_atomic = "64")]
mod cache;
mod cfi;
#[path = "../common/mod.rs"]
mod common;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod loaded;
mod steps;
