//! Tools for profilers, built on the signal-safe structures of [`sigring_core`], which this crate
//! re-exports.
#![cfg_attr(docsrs, feature(doc_cfg), doc(auto_cfg(hide(sampler))))]
#![warn(missing_debug_implementations)]

pub use sigring_core::*;

#[cfg(all(sampler, feature = "sampler"))]
pub mod backtrace;
pub mod channel;

#[cfg(feature = "counters")]
#[doc(inline)]
pub use sigring_amdgpu::counters;
#[cfg(feature = "futex")]
#[doc(inline)]
pub use sigring_futex as futex;
#[cfg(all(sampler, feature = "causal"))]
#[doc(inline)]
pub use sigring_record::causal;
#[cfg(feature = "progress")]
mod mark;
#[cfg(feature = "progress")]
pub mod marks;
#[cfg(feature = "profile")]
pub mod profile;
#[cfg(all(sampler, feature = "sampler"))]
pub mod sampler;
#[cfg(feature = "pc-samples")]
#[doc(inline)]
pub use sigring_amdgpu::pc_samples;
#[cfg(feature = "waits")]
#[doc(inline)]
pub use sigring_amdgpu::waits;
#[cfg(all(sampler, feature = "sampler"))]
#[doc(inline)]
pub use sigring_probe::python;
#[cfg(feature = "store")]
#[doc(inline)]
pub use sigring_store as store;
#[cfg(sampler)]
use sigring_symbols as symbols;

#[cfg(feature = "progress")]
#[doc(hidden)]
pub use mark::Mark;
