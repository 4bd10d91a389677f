//! The walker against independent unwinders: gimli on real files, and libgcc on real stacks.
#![cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]

mod files;
mod live;
mod oracle;

use sigring_test_support as support;
