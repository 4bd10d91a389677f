//! The sampler's names, on files as real tools write them. The module is private, so it is compiled here.
#![cfg(sampler)]

mod debug_data;
mod faults;
mod perf_map;
mod referee;
mod shop;
mod stubs;
#[path = "../support/mod.rs"]
mod support;
#[path = "../../std-adapters/src/symbols/mod.rs"]
mod symbols;
