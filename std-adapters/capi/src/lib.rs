//! The C interface to the adapters. The comments on public items become `sigring_std.h`.
//!
//! # Safety
//!
//! Every function has the same contract, *the header's rules*, which are at the top of `sigring.h`
//! and `sigring_std.h`. Each one first turns its pointers into checked values, so that nothing
//! changes before an argument is refused.
#![cfg(all(
    target_os = "linux",
    target_env = "gnu",
    any(target_arch = "x86_64", target_arch = "aarch64")
))]
#![expect(non_camel_case_types, reason = "types have the names that C sees")]

mod argument;
mod error;
mod object;

mod backtrace;
mod symbolizer;

mod labels;
mod sampler;

mod futex;

mod record;
mod store;

mod drain;
