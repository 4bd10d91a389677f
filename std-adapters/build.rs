//! Says whether the sampler exists on this target, and compiles the preload library for the crate to
//! carry: `cargo install` installs nothing but binaries.

#[cfg(feature = "record")]
#[path = "build/mod.rs"]
mod agent;

use std::env;

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
}

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(sampler)");
    let is_supported = variable("CARGO_CFG_TARGET_OS") == "linux"
        && variable("CARGO_CFG_TARGET_ENV") == "gnu"
        && matches!(&*variable("CARGO_CFG_TARGET_ARCH"), "x86_64" | "aarch64");
    if is_supported && env::var_os("CARGO_FEATURE_SAMPLER").is_some() {
        println!("cargo::rustc-cfg=sampler");
        #[cfg(feature = "record")]
        build_agent();
    }
}

#[cfg(feature = "record")]
fn build_agent() {
    let job = agent::Job {
        package: variable("CARGO_MANIFEST_DIR").into(),
        core: variable("DEP_SIGRING_CORE_ROOT").into(),
        folder: std::path::Path::new(&variable("OUT_DIR")).join("agent"),
        target: variable("TARGET"),
        linker: env::var_os("RUSTC_LINKER").map(Into::into),
    };
    for input in ["agent".into(), "build".into(), "src/sampler/probe".into(), job.core.join("src")]
    {
        println!("cargo::rerun-if-changed={}", input.display());
    }
    let causal = cfg!(feature = "causal").then_some(("SIGRING_CAUSAL_AGENT", "causal"));
    for (name, features) in [("SIGRING_AGENT", "")].into_iter().chain(causal) {
        match job.build(std::process::Command::new(variable("CARGO")), features) {
            Ok(library) => println!("cargo::rustc-env={name}={}", library.display()),
            Err(cause) => {
                eprintln!("cannot build the preload library: {cause}");
                std::process::exit(1);
            }
        }
    }
}
