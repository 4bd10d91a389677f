//! Putting the preload library where the loader can find it, and only this user can change it.

use std::{
    env,
    ffi::CString,
    fs::{self, DirBuilder},
    hash::{DefaultHasher, Hasher},
    io::{self, Read, Write},
    os::unix::{
        ffi::OsStrExt,
        fs::{DirBuilderExt, MetadataExt},
    },
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use sigring_sampler::Error;

/// The library's path in the user's cache, or else in a folder of theirs among the temporary files.
/// It stays there, because a child that outlives the recorder may still exec.
pub fn extract(library: &[u8]) -> Result<PathBuf, Error> {
    let absolute = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let cache = absolute("XDG_CACHE_HOME").or_else(|| Some(absolute("HOME")?.join(".cache")));
    cache.and_then(|cache| extract_into(&cache.join("sigring"), library).ok()).map_or_else(
        || {
            let folder = env::temp_dir().join(format!("sigring-{}", user()));
            let action =
                format!("put the preload library in $XDG_CACHE_HOME or in {}", folder.display());
            std::path::absolute(folder)
                .and_then(|folder| extract_into(&folder, library))
                .map_err(Error::during(action))
        },
        Ok,
    )
}

fn extract_into(folder: &Path, library: &[u8]) -> io::Result<PathBuf> {
    if folder.as_os_str().as_bytes().iter().any(|byte| b" :$".contains(byte)) {
        return Err(io::Error::other(
            "LD_PRELOAD cannot name a path with a space, colon or dollar sign",
        ));
    }
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let metadata = fs::symlink_metadata(folder)?;
    if !metadata.is_dir() || metadata.uid() != user() || metadata.mode() & 0o077 != 0 {
        return Err(io::Error::other("the folder is not private to this user"));
    }
    if forbids_code(folder)? {
        return Err(io::Error::other("its file system is mounted noexec"));
    }

    let mut hasher = DefaultHasher::new();
    hasher.write(library);
    let path = folder.join(format!("agent-{:016x}.so", hasher.finish()));
    if !fs::read(&path).is_ok_and(|cached| cached == library) {
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(library)?;
        file.persist(&path)?;
    }
    try_loading(&path)?;
    Ok(path)
}

/// Whether a module is the preload library, and not a program with a name like it.
pub fn is_library(path: &Path) -> bool {
    let name = path.file_name().and_then(|name| name.to_str());
    let hash = name.and_then(|name| name.strip_prefix("agent-")?.strip_suffix(".so"));
    hash.is_some_and(|hash| hash.len() == 16 && u64::from_str_radix(hash, 16).is_ok())
}

/// Preloads the library into a shell first, so that no program of the user's is the one to find out
/// that a security policy forbids it, or that the system lacks a library.
fn try_loading(library: &Path) -> io::Result<()> {
    let (mut reader, writer) = io::pipe()?;
    let shell = Command::new("/bin/sh")
        .args(["-c", "echo loaded"])
        .env_clear()
        .env("LD_PRELOAD", library)
        .stdin(Stdio::null())
        .stdout(writer.try_clone()?)
        .stderr(writer)
        .spawn();
    // A container may have no shell, and then the build's checks have to do.
    let Ok(mut shell) = shell else { return Ok(()) };
    let mut said = Vec::new();
    reader.read_to_end(&mut said)?;
    // With SIGCHLD ignored there is no status.
    let ending = shell.wait().map_or_else(|_| "it ended".into(), |status| status.to_string());
    let said = String::from_utf8_lossy(&said);
    // The loader may also complain of what /etc/ld.so.preload names.
    if said.ends_with("loaded\n") && !said.contains(&*library.to_string_lossy()) {
        return Ok(());
    }
    let cause = said.lines().next().unwrap_or(&ending);
    Err(io::Error::other(format!("the library does not load: {cause}")))
}

fn user() -> u32 {
    // SAFETY: geteuid takes no arguments.
    unsafe { libc::geteuid() }
}

fn forbids_code(folder: &Path) -> io::Result<bool> {
    let folder = CString::new(folder.as_os_str().as_bytes())?;
    // SAFETY: `statvfs` is plain data, and `folder` ends in a zero byte.
    unsafe {
        let mut status: libc::statvfs = std::mem::zeroed();
        Ok(libc::statvfs(folder.as_ptr(), &raw mut status) == 0
            && status.f_flag & libc::ST_NOEXEC != 0)
    }
}
