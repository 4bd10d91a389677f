//! The library that `sigring record` preloads. The build script of `sigring-record` compiles it,
//! and that crate embeds it.
//!
//! Each file below `interpose` wraps one family of libc calls, and `exports.txt` lists them all. Without a recorder to attach to,
//! they pass everything through. Imports point from `start` and `interpose` to `handler` and
//! `lifecycle`, from those to `signals` and `control_socket`, and from those to `state` and `next`.
#![cfg_attr(not(test), no_std)]

#[cfg(feature = "causal")]
mod causal;
mod control_socket;
mod errno;
mod handler;
mod interpose;
mod lifecycle;
mod next;
mod optional_symbols;
mod signals;
mod start;
mod state;

#[cfg(not(test))]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    // SAFETY: abort takes no arguments.
    unsafe { libc::abort() }
}
