//! Where ROCm may be installed.

use std::{
    cmp::Reverse,
    env, fs,
    path::{Path, PathBuf},
};

/// Best first: `$ROCM_PATH`, `$ROCM_HOME`, above a `rocprofv3` or `hipcc` on the `PATH`, `/opt/rocm`,
/// and each `/opt/rocm-*` from the newest. They need not exist.
pub fn roots() -> Vec<PathBuf> {
    let named = ["ROCM_PATH", "ROCM_HOME"].into_iter().filter_map(env::var_os);
    let path = env::var_os("PATH").unwrap_or_default();
    let programs = env::split_paths(&path)
        .flat_map(|folder| ["rocprofv3", "hipcc"].map(|name| folder.join(name)))
        .filter_map(|program| Some([program.canonicalize().ok()?, program]))
        .flatten();

    let mut versions: Vec<_> = fs::read_dir("/opt").into_iter().flatten().flatten().collect();
    versions.retain(|entry| entry.file_name().to_string_lossy().starts_with("rocm-"));
    versions.sort_by_key(|entry| {
        let name = entry.file_name().to_string_lossy().into_owned();
        Reverse(Vec::from_iter(name.split(['-', '.']).map(|part| part.parse::<u32>().ok())))
    });

    (named.filter(|root| !root.is_empty()).map(PathBuf::from))
        .chain(programs.filter_map(|program| program.ancestors().nth(2).map(Path::to_owned)))
        .chain(["/opt/rocm".into()])
        .chain(versions.iter().map(fs::DirEntry::path))
        .collect()
}
