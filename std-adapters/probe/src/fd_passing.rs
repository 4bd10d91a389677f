//! A few bytes and perhaps a descriptor, through a Unix socket.

use core::{ffi::c_int, mem};

use super::sys::{self, Errno, Fd, syscall};

#[repr(C)]
struct Rights {
    header: libc::cmsghdr,
    fd: c_int,
}

const RIGHTS_LEN: usize = size_of::<libc::cmsghdr>() + size_of::<c_int>();

fn message(bytes: &mut libc::iovec, rights: Option<&mut Rights>) -> libc::msghdr {
    // SAFETY: `msghdr` is plain data.
    let mut message: libc::msghdr = unsafe { mem::zeroed() };
    (message.msg_iov, message.msg_iovlen) = (bytes, 1);
    if let Some(rights) = rights {
        // Without the padding, so that the kernel has no room for a second descriptor.
        (message.msg_control, message.msg_controllen) = ((&raw mut *rights).cast(), RIGHTS_LEN);
    }
    message
}

/// It never waits.
pub fn send(socket: c_int, word: u32, fd: Option<c_int>) -> Result<(), Errno> {
    let mut bytes = libc::iovec { iov_base: (&raw const word).cast_mut().cast(), iov_len: 4 };
    let header = libc::cmsghdr {
        cmsg_len: RIGHTS_LEN,
        cmsg_level: libc::SOL_SOCKET,
        cmsg_type: libc::SCM_RIGHTS,
    };
    let mut rights = fd.map(|fd| Rights { header, fd });
    let message = message(&mut bytes, rights.as_mut());
    let flags = libc::MSG_DONTWAIT | libc::MSG_NOSIGNAL;
    // SAFETY: the message points to live values of the lengths that it states.
    unsafe { syscall!(SYS_sendmsg, socket, &raw const message, flags) }.map(drop)
}

/// It waits as the socket is set to.
pub fn receive(socket: c_int) -> Result<(u32, Option<Fd>), Errno> {
    let mut word = 0u32;
    let mut bytes = libc::iovec { iov_base: (&raw mut word).cast(), iov_len: 4 };
    // SAFETY: `Rights` is plain data.
    let mut rights: Rights = unsafe { mem::zeroed() };
    let mut message = message(&mut bytes, Some(&mut rights));
    // SAFETY: the message points to writable values of the lengths that it states.
    let len = unsafe { syscall!(SYS_recvmsg, socket, &raw mut message, libc::MSG_CMSG_CLOEXEC) }?;
    let has_fd =
        rights.header.cmsg_len == RIGHTS_LEN && rights.header.cmsg_type == libc::SCM_RIGHTS;
    let fd = has_fd.then(|| Fd(rights.fd));
    if len == 4 { Ok((word, fd)) } else { Err(libc::EPIPE) }
}
