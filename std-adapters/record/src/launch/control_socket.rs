//! The recorder's socket. Processes hand their modules' files in through it, and those that cannot
//! see the recorder in `/proc` ask there for the shared memory.

use std::{
    collections::VecDeque,
    ffi::CString,
    fs::{self, File},
    io::{self, PipeReader, PipeWriter, Write},
    mem,
    os::{
        fd::{AsRawFd, FromRawFd},
        unix::{
            ffi::OsStrExt,
            fs::MetadataExt,
            net::{UnixListener, UnixStream},
        },
    },
    path::PathBuf,
    sync::Mutex,
    thread,
    time::Duration,
};

use sigring_probe::{
    config::{REQUEST_SHM, SEND_MODULE},
    fd_passing,
};
use sigring_sampler::collector::max_held_files;

/// A caller sends its word straight after it has connected.
const TIMEOUT: Duration = Duration::from_millis(200);

/// It lies in a folder that only this user can enter, and is removed on drop.
pub struct ControlSocket {
    pub path: PathBuf,
    listener: UnixListener,
    /// Written by `shut`. Under gVisor, shutting the listener down does not end a wait on it.
    stop: (PipeReader, PipeWriter),
    /// A path that opens the shared memory.
    memory: String,
    /// Locked while callers are served, so that whoever takes the files has all that came before.
    files: Mutex<VecDeque<(u32, File)>>,
}

impl ControlSocket {
    pub fn open(path: PathBuf, memory: String) -> io::Result<Self> {
        let (stop, listener) = (io::pipe()?, UnixListener::bind(&path)?);
        let socket = Self { path, listener, stop, memory, files: Mutex::default() };
        socket.listener.set_nonblocking(true).map(|()| socket)
    }

    /// Serves callers until [`shut`](Self::shut).
    pub fn serve_until_shut(&self) {
        let mut entries = [self.stop.0.as_raw_fd(), self.listener.as_raw_fd()]
            .map(|fd| libc::pollfd { fd, events: libc::POLLIN, revents: 0 });
        while entries[0].revents == 0 {
            // SAFETY: these are two writable entries.
            unsafe { libc::poll(entries.as_mut_ptr(), 2, -1) };
            if self.serve(&mut self.files.lock().expect("serving does not panic")).is_err() {
                // Descriptors are short, until the collector lets some go.
                thread::sleep(Duration::from_millis(20));
            }
        }
    }

    pub fn shut(&self) {
        let _ = (&self.stop.1).write(&[0]);
        // SAFETY: the descriptor is ours.
        unsafe { libc::shutdown(self.listener.as_raw_fd(), libc::SHUT_RD) };
    }

    /// The files that were handed in since the last call, each with its process's id.
    pub fn take_files(&self) -> Vec<(u32, File)> {
        let mut files = self.files.lock().expect("serving does not panic");
        let _ = self.serve(&mut files);
        mem::take(&mut *files).into()
    }

    fn serve(&self, files: &mut VecDeque<(u32, File)>) -> io::Result<()> {
        // A program that loads libraries without end must not keep the collector here.
        for _ in 0..1024 {
            match self.listener.accept() {
                Ok((caller, _)) => {
                    files.extend(self.answer(&caller));
                    make_room(files);
                }
                Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => break,
                Err(cause) => return Err(cause),
            }
        }
        Ok(())
    }

    fn answer(&self, caller: &UnixStream) -> Option<(u32, File)> {
        let pid = process_of(caller)?;
        caller.set_read_timeout(Some(TIMEOUT)).ok()?;
        match fd_passing::receive(caller.as_raw_fd()).ok()? {
            (SEND_MODULE, Some(file)) => {
                // SAFETY: the descriptor is new, and its other owner is forgotten.
                Some((pid, unsafe { File::from_raw_fd(mem::ManuallyDrop::new(file).0) }))
            }
            (REQUEST_SHM, _) => {
                // The caller may have given up, and marked us as stopped.
                let path = CString::new(self.path.as_os_str().as_bytes()).ok()?;
                // SAFETY: the path ends in a zero byte, and null means the present time.
                unsafe { libc::utimensat(libc::AT_FDCWD, path.as_ptr(), std::ptr::null(), 0) };
                // Opened anew, so that the caller's lock on it is not ours.
                let memory = File::options().read(true).write(true).open(&self.memory).ok()?;
                fd_passing::send(caller.as_raw_fd(), pid, Some(memory.as_raw_fd())).ok().and(None)
            }
            _ => None,
        }
    }
}

impl Drop for ControlSocket {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

/// Keeps the files within their share of the descriptors. One that still has a path can be found by that.
fn make_room(files: &mut VecDeque<(u32, File)>) {
    if files.len() > max_held_files() {
        let has_path = |(_, file): &(u32, File)| file.metadata().is_ok_and(|it| it.nlink() > 0);
        files.remove(files.iter().position(has_path).unwrap_or(0));
    }
}

/// The caller's id, in our namespace.
fn process_of(caller: &UnixStream) -> Option<u32> {
    let mut peer = libc::ucred { pid: 0, uid: 0, gid: 0 };
    let mut len = size_of_val(&peer) as libc::socklen_t;
    // SAFETY: `peer` is as long as stated.
    unsafe {
        let (level, option) = (libc::SOL_SOCKET, libc::SO_PEERCRED);
        libc::getsockopt(caller.as_raw_fd(), level, option, (&raw mut peer).cast(), &raw mut len);
    }
    u32::try_from(peer.pid).ok().filter(|pid| *pid != 0)
}
