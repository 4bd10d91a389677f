//! The library that `sigring record` preloads. The build script compiles it, and the binary
//! carries it.
//!
//! Each file below `interpose` wraps one family of libc calls. Without a recorder to attach to,
//! they pass everything through. Imports point from `start` and `interpose` to `handler` and
//! `lifecycle`, from those to `signals` and `door`, and from those to `state`, `next` and `probe`.
#![no_std]

#[cfg(feature = "causal")]
mod causal;
mod door;
mod errno;
mod handler;
mod interpose;
mod lifecycle;
mod next;
#[path = "../src/sampler/probe/mod.rs"]
#[allow(dead_code, reason = "the rest is for the collector's side")]
mod probe;
mod signals;
mod start;
mod state;

#[link(name = "c")]
unsafe extern "C" {}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    // SAFETY: abort takes no arguments.
    unsafe { libc::abort() }
}
