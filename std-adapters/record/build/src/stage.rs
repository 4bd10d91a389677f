//! The package that the nested build compiles: the agent's manifest and lock file, pointed at the
//! sources that the outer build uses.
//!
//! Cargo leaves a folder with a `Cargo.toml` out of a package. So this crate's `agent/` has symbolic
//! links, under other names, to the agent's files, and `cargo package` turns them into copies.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use crate::{Job, Result, run};

pub fn agent_folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("agent")
}

/// Writes the manifest and the lock file into the job's folder, and has cargo get what they name.
pub fn prepare(job: &Job, cargo: &impl Fn() -> Command) -> Result<()> {
    let lock = fs::read_to_string(agent_folder().join("lock.toml"))?;
    fs::write(job.folder.join("Cargo.toml"), manifest(job)?)?;
    fs::write(job.folder.join("Cargo.lock"), &lock)?;

    let fetch = || {
        let mut fetch = cargo();
        fetch.current_dir(&job.folder).args(["fetch", "--target", &job.target]);
        fetch
    };
    // The outer build has fetched these versions, unless its own lock file chose others.
    if !fetch().arg("--offline").output().is_ok_and(|output| output.status.success()) {
        run(&mut fetch()).map_err(|cause| {
            let lock = agent_folder().join("lock.toml");
            format!("cannot get the crates that {} lists: {cause}", lock.display())
        })?;
    }

    // `--locked` would also refuse an unrelated `[patch]` in the user's configuration.
    let resolved = fs::read_to_string(job.folder.join("Cargo.lock"))?;
    if resolved.lines().any(|line| line.starts_with("checksum") && !lock.contains(line)) {
        return Err("its lock file is out of date: run `cargo check` in std-adapters/agent".into());
    }
    Ok(())
}

fn manifest(job: &Job) -> Result<String> {
    let mut manifest = fs::read_to_string(agent_folder().join("manifest.toml"))?;
    let source = fs::canonicalize(agent_folder().join("src/lib.rs"))?;
    let paths = [("src/lib.rs", &source), ("../../core", &job.core), ("../probe", &job.probe)];
    for (relative, absolute) in paths {
        manifest =
            manifest.replace(&format!("path = {relative:?}"), &format!("path = {absolute:?}"));
    }
    // A packaged probe names the core by its version alone.
    Ok(format!("{manifest}\n[patch.crates-io]\nsigring-core = {{ path = {:?} }}\n", job.core))
}
