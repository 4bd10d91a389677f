//! Says whether the sampler exists on this target, and compiles the preload library for the crate to
//! carry: `cargo install` installs nothing but binaries.

use std::{env, fs, path::PathBuf, process::Command};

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
        if env::var_os("CARGO_FEATURE_RECORD").is_some() {
            build_agent();
        }
    }
}

fn build_agent() {
    let core = PathBuf::from(variable("DEP_SIGRING_CORE_ROOT"));
    let source = PathBuf::from(variable("CARGO_MANIFEST_DIR")).join("agent/lib.rs");
    for input in ["agent".into(), "src/sampler/probe".into(), core.join("src")] {
        println!("cargo::rerun-if-changed={}", input.display());
    }

    // Written here, because cargo leaves a folder with a manifest out of a package.
    let folder = PathBuf::from(variable("OUT_DIR")).join("agent");
    let manifest = format!(
        r#"
        [package]
        name = "sigring-agent"
        edition = "2024"

        [lib]
        path = {source:?}
        crate-type = ["cdylib"]

        [dependencies]
        libc = {{ version = "0.2", default-features = false }}
        sigring-core = {{ path = {core:?} }}

        [profile.release]
        panic = "abort"
        lto = true
        codegen-units = 1
        strip = "debuginfo"

        [lints.clippy]
        undocumented_unsafe_blocks = "deny"

        [workspace]
        "#
    );
    fs::create_dir_all(&folder).expect("cannot create the preload library's folder");
    fs::write(folder.join("Cargo.toml"), manifest).expect("cannot write its manifest");

    let target = variable("TARGET");
    let mut cargo = Command::new(variable("CARGO"));
    cargo
        .current_dir(&folder)
        .args(["rustc", "--release", "--offline", "--target-dir=target", "--target", &target])
        // Its constructor runs first, so that other libraries' constructors are sampled too.
        .args(["--", "-Clink-arg=-Wl,-z,initfirst"]);
    if let Ok(linker) = env::var("RUSTC_LINKER") {
        cargo.arg(format!("-Clinker={linker}"));
    }
    // The compiler wrapper is inherited, so `cargo clippy` lints the library too.
    // Flags meant for this crate, such as a sanitizer's, must not reach other people's programs.
    cargo.env("CARGO_ENCODED_RUSTFLAGS", "");
    let status = cargo.status().expect("cannot run cargo");
    assert!(status.success(), "cannot build the preload library");

    let library = folder.join("target").join(target).join("release/libsigring_agent.so");
    println!("cargo::rustc-env=SIGRING_AGENT={}", library.display());
}
