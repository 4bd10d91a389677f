//! The sampler's names, on files as real tools write them.
#![cfg(sampler)]

mod debug_data;
mod faults;
mod fixture;
mod perf_map;
mod referee;
mod stubs;

use sigring_test_support as support;

use sigring_symbols as symbols;
