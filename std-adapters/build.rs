//! Sets `cfg(sampler)` where the sampler is asked for and exists on the target.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(sampler)");
    let variable = |name| env::var(name).unwrap_or_default();
    let is_supported = variable("CARGO_CFG_TARGET_OS") == "linux"
        && variable("CARGO_CFG_TARGET_ENV") == "gnu"
        && matches!(&*variable("CARGO_CFG_TARGET_ARCH"), "x86_64" | "aarch64");
    if is_supported && cfg!(feature = "sampler") {
        println!("cargo::rustc-cfg=sampler");
    }
}
