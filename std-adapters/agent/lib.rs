//! The library that `sigring record` preloads. The build script compiles it, and the binary
//! carries it.
//!
//! Each file below `interpose` wraps one family of libc calls. Without a recorder to attach to,
//! they pass everything through.
#![no_std]

mod attach;
mod interpose;
mod next;
mod notes;
#[path = "../src/sampler/probe/mod.rs"]
#[expect(dead_code, reason = "the rest is for the collector's side")]
mod probe;

#[link(name = "c")]
unsafe extern "C" {}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    // SAFETY: abort takes no arguments.
    unsafe { libc::abort() }
}
