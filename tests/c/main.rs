//! The C interface, as a C or C++ user meets it: installed under a prefix and found by pkg-config.
#![cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]

mod behaviour;
mod examples;
mod header;
mod installed;
mod linking;
mod manual;
mod stacks;

use sigring_test_support as support;
