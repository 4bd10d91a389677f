//! Values, such as CPU time or bytes, by thread and stack: their tables, their files, and the difference between two.
//!
//! This is [`sigring_profile`], and a [`ProfileBuilder`] that also names addresses in this process.

#[cfg(sampler)]
mod loaded;
mod own;

pub use own::ProfileBuilder;
pub use sigring_profile::*;
