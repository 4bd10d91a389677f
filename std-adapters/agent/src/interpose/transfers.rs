//! Reads and writes, by which threads and processes hand over through pipes, sockets and eventfds.
//!
//! A pointer of the program's is followed only after the call has succeeded, which shows that it is good.

use core::{ffi::c_int, slice};

use super::real::wrap;
use crate::{
    causal::{
        self, Thread,
        descriptors::{self, Direction, Streams},
    },
    errno,
    next::Word,
};

#[inline]
fn transfer<T>(
    thread: &Thread,
    kind: u64,
    fd: Word,
    direction: Direction,
    call: impl FnOnce() -> T,
) -> T {
    let streams = Streams::of(thread);
    let descriptor = streams.describe(fd as c_int);
    if descriptor.is_outside() {
        return thread.delays.outside(call);
    }
    streams.note_use(descriptor, direction);
    let outcome = || streams.outcome(descriptor, direction);
    thread.delays.transfer(causal::site(kind), direction == Direction::Out, call, outcome)
}

/// # Safety
///
/// The kernel has just read the address, unless it is null.
unsafe fn note_destination(thread: &Thread, address: Word, len: libc::socklen_t) {
    if address != 0 {
        let len = size_of::<libc::sockaddr_storage>().min(len as usize);
        // SAFETY: the caller's promise.
        Streams::of(thread)
            .note_destination(unsafe { slice::from_raw_parts(address as *const u8, len) });
    }
}

/// Shows the other end that the program holds this one, even if it only uses it through stdio.
fn note_connected(thread: &Thread, fd: c_int) {
    descriptors::forget(fd);
    Streams::of(thread).describe(fd);
}

wrap!(
    reads -> isize: read __read_chk readv recv __recv_chk recvfrom __recvfrom_chk recvmsg recvmmsg eventfd_read
    => |thread, kind, call, [fd, ..]| transfer(thread, kind, fd, Direction::In, call)
);
wrap!(
    writes -> isize: write writev send sendmmsg sendfile sendfile64 eventfd_write shutdown
    => |thread, kind, call, [fd, ..]| transfer(thread, kind, fd, Direction::Out, call)
);
wrap!(files -> isize: pread pread64 pwrite pwrite64 fsync fdatasync => |thread, _, call, _| thread.delays.outside(call));
wrap!(sends_to -> isize: sendto => |thread, kind, call, [fd, .., address, len]| {
    let sent = transfer(thread, kind, fd, Direction::Out, call);
    if sent >= 0 {
        // SAFETY: the call has succeeded.
        unsafe { note_destination(thread, address, len as _) };
    }
    sent
});
wrap!(sends_messages -> isize: sendmsg => |thread, kind, call, [fd, message, ..]| {
    let sent = transfer(thread, kind, fd, Direction::Out, call);
    if sent >= 0 {
        // SAFETY: the call has succeeded.
        unsafe {
            let message = (message as *const libc::msghdr).read_unaligned();
            note_destination(thread, message.msg_name as Word, message.msg_namelen);
        }
    }
    sent
});
wrap!(connects -> i32: connect => |thread, kind, call, [fd, address, len, ..]| {
    thread.delays.settle_at(causal::site(kind));
    let result = thread.delays.outside(call);
    if result == 0 || errno::get() == libc::EINPROGRESS {
        // SAFETY: the kernel has accepted the address.
        unsafe { note_destination(thread, address, len as _) };
        note_connected(thread, fd as c_int);
    }
    result
});
wrap!(accepts -> i32: accept accept4 => |thread, kind, call, [listener, ..]| {
    let fd = transfer(thread, kind, listener, Direction::In, call);
    if fd >= 0 {
        note_connected(thread, fd);
    }
    fd
});
wrap!(pairs -> i32: socketpair => |thread, _, call, [_, _, _, fds, ..]| {
    let result = call();
    if result == 0 {
        // SAFETY: the call has filled it.
        Streams::of(thread).note_pair(unsafe { (fds as *const [c_int; 2]).read_unaligned() });
    }
    result
});
// The end of a stream wakes its reader.
wrap!(closes -> i32: close => |thread, kind, call, [fd, ..]| {
    if Streams::of(thread).cached(fd as c_int).is_some_and(|it| !it.is_outside()) {
        thread.delays.settle_at(causal::site(kind));
    }
    descriptors::forget(fd as c_int);
    call()
});
wrap!(replaces -> i32: dup2 dup3 => |_thread, _, call, [_, fd, ..]| {
    let result = call();
    descriptors::forget(fd as c_int);
    result
});

// stdio makes its system calls inside libc. These are the calls by which it usually hands over.

/// The start of glibc's `FILE`, which `getc_unlocked` makes a part of its binary interface.
#[repr(C)]
struct File {
    flags: c_int,
    read_next: Word,
    read_end: Word,
}

/// # Safety
///
/// `file` is an open `FILE`, or null.
#[inline]
unsafe fn buffered<T>(
    thread: &Thread,
    kind: u64,
    file: Word,
    direction: Direction,
    call: impl FnOnce() -> T,
) -> T {
    let file = file as *mut File;
    // SAFETY: the caller's promise. A race with another reader only misses a wait.
    let fd = unsafe {
        let has_input = || {
            (&raw const (*file).read_next).read_volatile()
                < (&raw const (*file).read_end).read_volatile()
        };
        if file.is_null() || direction == Direction::In && has_input() {
            return call();
        }
        errno::keeping(|| libc::fileno(file.cast()))
    };
    if fd < 0 { call() } else { transfer(thread, kind, fd as Word, direction, call) }
}

macro_rules! stdio {
    ($($group:ident: $($name:ident)* => $direction:ident $place:literal;)*) => {$(
        wrap!($group -> isize: $($name)* => |thread, kind, call, arguments| {
            // SAFETY: that argument is the call's stream.
            unsafe { buffered(thread, kind, arguments[$place], Direction::$direction, call) }
        });
    )*};
}

stdio! {
    flushes: fflush => Out 0;
    lines: fgets getline => In 2;
    blocks: fread __fgets_chk getdelim __getdelim => In 3;
    checked_blocks: __fread_chk => In 4;
}

/// Looks up what a signal handler or an allocator may call, where `dlsym` is not safe.
pub fn prepare() {
    let groups = [
        reads,
        writes,
        files,
        sends_to,
        sends_messages,
        connects,
        accepts,
        pairs,
        closes,
        replaces,
    ];
    groups.into_iter().for_each(|look_up| look_up());
    [flushes, lines, blocks, checked_blocks].into_iter().for_each(|look_up| look_up());
}
