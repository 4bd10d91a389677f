//! A sampling CPU profiler, for Linux with glibc on x86-64 and aarch64.
//!
//! [`Sampler`] profiles the calling process, and `record` (with the feature of that name) another
//! program. Both feed one pipeline:
//!
//! ```text
//! clock → handler: range table → rule cache → walk → record ring → collector → events → Profile
//! ```
//!
//! ```
//! # fn work() { let start = std::time::Instant::now(); while start.elapsed().as_millis() < 20 {} }
//! let sampler = sigring::sampler::Sampler::start()?;
//! work();
//! let profile = sampler.stop()?;
//!
//! for function in profile.functions().iter().take(5) {
//!     println!("{:?} in {}", function.self_time, function.name);
//! }
//! # Ok::<(), sigring::sampler::Error>(())
//! ```

mod assembly;
mod collector;
mod error;
#[cfg(feature = "causal")]
mod experiments;
mod in_process;
#[cfg(feature = "record")]
mod launch;
mod memory;
mod options;
mod pace;
mod plan;
#[allow(dead_code, reason = "the rest is for the preload library")]
mod probe;
mod procfs;
#[cfg(feature = "record")]
mod record;
mod usage;

pub use crate::profile::Clock;
pub use error::Error;
#[cfg(feature = "causal")]
pub use experiments::{Findings, causal};
pub use in_process::Sampler;
pub use options::Options;
#[cfg(feature = "record")]
pub use record::{Recording, Schedule, Update, record, record_with};
