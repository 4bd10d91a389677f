//! The recorder's socket, which works from any namespace that can load this library.

use core::{
    ffi::{CStr, c_int},
    mem,
};

use sigring_probe::{
    config::{REQUEST_SHM, SEND_MODULE, STOPPED_MTIME},
    fd_passing,
    sys::{self, Fd, syscall},
};

/// A recorder that takes longer to answer is taken for stopped, and the program goes on unsampled.
const TIMEOUT: libc::timeval = libc::timeval { tv_sec: 0, tv_usec: 500_000 };

/// The address is a copy, because programs write over their environment.
pub struct ControlSocket(Option<libc::sockaddr_un>);

impl ControlSocket {
    pub fn new(path: &str) -> Self {
        // SAFETY: `sockaddr_un` is plain data.
        let mut address: libc::sockaddr_un = unsafe { mem::zeroed() };
        address.sun_family = libc::AF_UNIX as _;
        address.sun_path.iter_mut().zip(path.bytes()).for_each(|(to, from)| *to = from as _);
        Self((1..address.sun_path.len()).contains(&path.len()).then_some(address))
    }

    fn call(&self, word: u32, fd: Option<c_int>) -> Option<Fd> {
        let address = self.0.as_ref()?;
        let kind = libc::SOCK_STREAM | libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK;
        // SAFETY: the address is as long as stated.
        let socket = unsafe {
            let socket = Fd(syscall!(SYS_socket, libc::AF_UNIX, kind, 0).ok()? as c_int);
            syscall!(SYS_connect, socket.0, &raw const *address, size_of_val(address)).ok()?;
            socket
        };
        fd_passing::send(socket.0, word, fd).ok().map(|()| socket)
    }

    /// Gives the recorder a module's file, before the program can delete it. It never waits.
    pub fn send_module(&self, path: &CStr) {
        if let Some(file) = Fd::open_plain(path) {
            self.call(SEND_MODULE, Some(file.0));
        }
    }

    /// Our process id as the recorder sees it, and the shared memory.
    pub fn request_shm(&self) -> Option<(u32, Fd)> {
        // SAFETY: the path is shorter than its array, which started as zeros.
        let path = unsafe { CStr::from_ptr(self.0.as_ref()?.sun_path.as_ptr()) };
        sys::status(path).ok().filter(|it| it.st_mtime != STOPPED_MTIME)?;
        let socket = self.call(REQUEST_SHM, None)?;
        let timeout = TIMEOUT;
        // SAFETY: the option is as long as stated.
        unsafe {
            syscall!(SYS_fcntl, socket.0, libc::F_SETFL, 0).ok()?;
            let (level, option, len) = (libc::SOL_SOCKET, libc::SO_RCVTIMEO, size_of_val(&timeout));
            syscall!(SYS_setsockopt, socket.0, level, option, &raw const timeout, len).ok()?;
        }
        loop {
            match fd_passing::receive(socket.0) {
                Err(libc::EINTR) => {}
                Err(libc::EAGAIN) => {
                    let times = [libc::timespec { tv_sec: STOPPED_MTIME, tv_nsec: 0 }; 2];
                    // SAFETY: the call takes a path and two times.
                    let _ = unsafe {
                        syscall!(SYS_utimensat, libc::AT_FDCWD, path.as_ptr(), &raw const times, 0)
                    };
                    return None;
                }
                answer => return answer.ok().and_then(|(pid, memory)| Some((pid, memory?))),
            }
        }
    }
}
