//! Naming the recorder's socket, and removing those that killed recorders have left.

use std::{
    fs, io,
    os::unix::{fs::FileTypeExt, net::UnixDatagram},
    path::{Path, PathBuf},
    process,
    time::Duration,
};

/// Machines may share the folder, and another's socket looks dead from here. So one from any other
/// boot stays for this long.
const OTHER_BOOTS_STAY: Duration = Duration::from_secs(30 * 24 * 3600);

/// A new path in `folder`, from which dead sockets are removed. `inode` is the shared memory's, and
/// tells apart recorders with one id in different namespaces.
pub fn prepare(folder: &Path, inode: u64) -> PathBuf {
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    let prefix = format!("{boot:.4}-");
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let is_old = || {
            let age = entry.metadata().and_then(|it| it.created().or_else(|_| it.modified()));
            age.is_ok_and(|it| it.elapsed().is_ok_and(|age| age > OTHER_BOOTS_STAY))
        };
        if entry.file_type().is_ok_and(|it| it.is_socket())
            && (entry.file_name().to_string_lossy().starts_with(&prefix) || is_old())
            && is_dead(&entry.path())
        {
            // Another recorder may have been quicker.
            let _ = fs::remove_file(entry.path());
        }
    }
    // Short, since a socket's whole path has only 107 bytes.
    folder.join(format!("{prefix}{:x}-{:x}", process::id(), inode % (1 << 20)))
}

/// A live stream socket answers a datagram socket with another error, at once, and whether or not its
/// recorder is listening yet, or is stopped.
fn is_dead(socket: &Path) -> bool {
    let connected = UnixDatagram::unbound().and_then(|probe| probe.connect(socket));
    connected.is_err_and(|cause| cause.kind() == io::ErrorKind::ConnectionRefused)
}
