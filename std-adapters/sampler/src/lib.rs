//! A sampling CPU profiler, for Linux with glibc on x86-64 and aarch64.
//!
//! [`Sampler`] profiles the calling process, and the crate `sigring-record` another
//! program. Both feed one pipeline:
//!
//! ```text
//! clock → handler: range table → rule cache → walk → record ring → collector → events → Profile
//! ```
//!
//! ```
//! # fn work() { let start = std::time::Instant::now(); while start.elapsed().as_millis() < 20 {} }
//! let sampler = sigring_sampler::Sampler::start()?;
//! work();
//! let profile = sampler.stop()?;
//!
//! for function in profile.functions().iter().take(5) {
//!     println!("{:?} in {}", function.self_time, function.name);
//! }
//! # Ok::<(), sigring_sampler::Error>(())
//! ```
#![cfg(all(
    target_os = "linux",
    target_env = "gnu",
    any(target_arch = "x86_64", target_arch = "aarch64")
))]

// The hidden modules are for `sigring-record`, and are no stable interface.
#[doc(hidden)]
pub mod aggregator;
#[doc(hidden)]
pub mod clock_choice;
#[doc(hidden)]
pub mod collector;
mod error;
mod in_process;
mod labels;
#[doc(hidden)]
pub mod memory;
mod options;
#[doc(hidden)]
pub mod procfs;
mod signal;
#[doc(hidden)]
pub mod throttle;
mod timer_trial;
#[doc(hidden)]
pub mod usage;
#[doc(hidden)]
pub mod wall;

pub use error::Error;
#[doc(hidden)]
pub use error::remedy;
pub use in_process::Sampler;
pub use labels::{LabelScope, Labels};
pub use options::Options;
pub use sigring_profile::Clock;
