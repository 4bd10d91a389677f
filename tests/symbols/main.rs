//! The sampler's names, on files as real tools write them.
#![cfg(sampler)]

mod debug_data;
mod faults;
mod perf_map;
mod referee;
mod shop;
mod stubs;
#[path = "../support/mod.rs"]
mod support;

use sigring_symbols as symbols;
