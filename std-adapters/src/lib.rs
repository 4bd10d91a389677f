//! Tools for profilers, built on the signal-safe structures of [`sigring_core`], which this crate
//! re-exports.
#![warn(missing_debug_implementations)]

pub use sigring_core::*;

#[cfg(all(sampler, feature = "causal"))]
pub mod causal;
#[cfg(feature = "counters")]
pub mod counters;
#[cfg(feature = "futex")]
pub mod futex;
#[cfg(feature = "progress")]
mod mark;
#[cfg(feature = "profile")]
pub mod profile;
#[cfg(any(feature = "counters", feature = "waits"))]
mod rocm;
#[cfg(sampler)]
pub mod sampler;
#[cfg(feature = "store")]
pub mod store;
#[cfg(sampler)]
mod symbols;
#[cfg(feature = "waits")]
pub mod waits;

#[cfg(feature = "progress")]
#[doc(hidden)]
pub use mark::Mark;
