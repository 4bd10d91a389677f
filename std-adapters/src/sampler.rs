//! A sampling CPU profiler, for Linux with glibc on x86-64 and aarch64.
//!
//! [`Sampler`] profiles the calling process, and `record` (with the feature of that name) another
//! program.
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

#[cfg(feature = "causal")]
pub use sigring_record::causal::{Findings, causal};
#[cfg(feature = "record")]
pub use sigring_record::{IntervalFiles, Recording, Schedule, Update, record, record_with};
pub use sigring_sampler::{Clock, Error, LabelScope, Labels, Options, Sampler};
