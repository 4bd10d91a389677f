//! Compiles the preload library for this crate to embed: `cargo install` installs nothing but binaries.

use std::{
    env,
    path::Path,
    process::{self, Command},
};

use sigring_agent_build::Job;

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
}

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let is_supported = variable("CARGO_CFG_TARGET_OS") == "linux"
        && variable("CARGO_CFG_TARGET_ENV") == "gnu"
        && matches!(&*variable("CARGO_CFG_TARGET_ARCH"), "x86_64" | "aarch64");
    if !is_supported {
        return;
    }
    // docs.rs has no network for the nested build, and runs nothing.
    println!("cargo::rerun-if-env-changed=DOCS_RS");
    if env::var_os("DOCS_RS").is_some() {
        println!("cargo::rustc-env=SIGRING_AGENT=/dev/null");
        println!("cargo::rustc-env=SIGRING_CAUSAL_AGENT=/dev/null");
        return;
    }
    let job = Job {
        core: variable("DEP_SIGRING_CORE_ROOT").into(),
        probe: variable("DEP_SIGRING_PROBE_ROOT").into(),
        folder: Path::new(&variable("OUT_DIR")).join("agent"),
        target: variable("TARGET"),
        linker: env::var_os("RUSTC_LINKER").map(Into::into),
    };
    for input in job.inputs() {
        println!("cargo::rerun-if-changed={}", input.display());
    }
    let causal = cfg!(feature = "causal").then_some(("SIGRING_CAUSAL_AGENT", "causal"));
    for (name, features) in [("SIGRING_AGENT", "")].into_iter().chain(causal) {
        match job.build(|| Command::new(variable("CARGO")), features) {
            Ok(library) => println!("cargo::rustc-env={name}={}", library.display()),
            Err(cause) => {
                eprintln!("cannot build the preload library: {cause}");
                process::exit(1);
            }
        }
    }
}
