//! AMD GPU performance counters and PC samples, and the analysis of `s_waitcnt` waits.
#![cfg_attr(docsrs, feature(doc_cfg))]
#![warn(missing_debug_implementations)]

#[cfg(feature = "counters")]
pub mod counters;
#[cfg(feature = "pc-samples")]
pub mod pc_samples;
#[cfg(any(feature = "counters", feature = "waits"))]
mod rocm;
#[cfg(any(feature = "pc-samples", feature = "waits"))]
mod viewer;
#[cfg(feature = "waits")]
pub mod waits;

#[cfg(feature = "waits")]
use sigring_core::waitcnt;
#[cfg(feature = "counters")]
use sigring_store as store;
