//! `sigring record` on real programs: on both clocks, and as an unprivileged user too.
#![cfg(sampler)]

mod accuracy;
mod harmless;
mod lab;
mod outputs;
mod preload;
mod readme;
mod recorder;
mod refusals;
mod run;
mod stacks;
#[path = "../support/mod.rs"]
mod support;
