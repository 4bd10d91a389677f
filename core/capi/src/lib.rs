//! The C interface to `sigring-core`. The comments on public items become `sigring.h`.
//!
//! # Safety
//!
//! Every function has the same contract, *the header's rules*, which `cbindgen.toml` puts at the
//! top of `sigring.h`. Each one first turns its pointers into checked values, with `argument` and
//! `object`, so that nothing changes before an argument is refused.
#![no_std]
#![expect(non_camel_case_types, reason = "types have the names that C sees")]

mod argument;
mod memory;
mod object;
mod status;

mod ring;

mod consumer;
mod lane;

mod spsc_ring;

mod spsc_consumer;
mod spsc_producer;

mod mpsc;

mod wakeup;

mod flight;

mod counter;
mod registry;

mod tally;

mod stack_table;

mod intervals;

mod range_table;

mod publisher;
mod snapshot;

#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod eh_frame;
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod rule;
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod walk;

mod event_set;
mod passes;

mod instruction;
mod tracker;

#[link(name = "c")]
unsafe extern "C" {
    safe fn abort() -> !;
}

/// Only a fault in the library leads here, and it must not unwind into C.
#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    abort()
}
