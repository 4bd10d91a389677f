//! Finding LLVM's tools, which distributions install as `clang` or as `clang-19`.

use std::{
    env,
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use crate::{search_path, skip};

/// Debian 13's. Older ones lack GPU targets that the tests compile for.
const MIN_VERSION: u32 = 19;

/// The newest LLVM tool of this name, or `None` after saying that the test is skipped.
pub fn llvm(name: &str) -> Option<PathBuf> {
    let found = newest(name);
    if found.is_none() {
        skip(&format!("{name} of LLVM {MIN_VERSION} or later is not installed"));
    }
    found
}

/// A `PATH` on which a script finds the newest LLVM's tools with no version suffix.
pub fn llvm_path() -> OsString {
    let tools = ["clang", "llvm-mc", "ld.lld"].into_iter().filter_map(newest);
    let folders = tools.filter_map(|tool| Some(tool.canonicalize().ok()?.parent()?.to_owned()));
    env::join_paths(folders.chain(search_path())).unwrap()
}

fn newest(name: &str) -> Option<PathBuf> {
    let entries = search_path().into_iter().filter_map(|folder| fs::read_dir(folder).ok());
    let versions = entries.flatten().flatten().filter_map(|entry| {
        let version = match entry.file_name().to_str()?.strip_prefix(name)? {
            "" => reported_version(&entry.path())?,
            suffix => suffix.strip_prefix('-')?.parse().ok()?,
        };
        Some((version, entry.path()))
    });
    versions.filter(|(version, _)| *version >= MIN_VERSION).max().map(|(_, path)| path)
}

fn reported_version(tool: &Path) -> Option<u32> {
    let output = Command::new(tool).arg("--version").output().ok()?;
    let text = String::from_utf8_lossy(&output.stdout);
    text.split_whitespace().find_map(|word| word.split_once('.')?.0.parse().ok())
}
