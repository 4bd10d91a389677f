//! Profiling another program, for Linux with glibc on x86-64 and aarch64. Elsewhere this crate is empty.
//!
//! It starts the program with a preloaded library, which the build script compiles and the crate
//! embeds.
#![cfg_attr(docsrs, feature(doc_cfg))]
#![cfg(all(
    target_os = "linux",
    target_env = "gnu",
    any(target_arch = "x86_64", target_arch = "aarch64")
))]
#![warn(missing_debug_implementations)]

#[cfg(feature = "causal")]
pub mod causal;
mod launch;
mod record;

#[doc(hidden)]
pub use record::LIBRARY;
pub use record::{IntervalFiles, Recording, Schedule, Update, record, record_with};
pub use sigring_sampler::{Error, Options};
