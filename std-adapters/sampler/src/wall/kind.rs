//! What a blocked thread waits for, by its system call.

use std::{fs, os::unix::ffi::OsStrExt};

use libc::*;

use super::task::{Entry, Task};

/// The value of the label [`sigring_profile::WAIT_LABEL`].
pub fn of(task: &Task, entry: &Entry) -> &'static str {
    let Some((number, [first, second, third, ..])) = entry.call else {
        let is_stopped = task.stat().is_some_and(|stat| matches!(stat.state, 'T' | 't'));
        return if is_stopped { "stopped" } else { "page fault" };
    };
    #[expect(non_upper_case_globals, reason = "they are libc's")]
    match number {
        // The kernel clears a thread's id when it ends, and wakes that word as a shared futex.
        SYS_futex if second as c_int & FUTEX_PRIVATE_FLAG == 0 && is_sibling(task, third) => {
            "thread"
        }
        SYS_futex | SYS_futex_waitv => "futex",
        SYS_nanosleep | SYS_clock_nanosleep => "sleep",
        SYS_ppoll if second == 0 => "sleep",
        SYS_pselect6 if first == 0 => "sleep",
        SYS_ppoll | SYS_pselect6 => "poll",
        SYS_epoll_pwait | SYS_epoll_pwait2 => "epoll",
        SYS_io_uring_enter => "io_uring",
        SYS_wait4 | SYS_waitid | SYS_clone | SYS_clone3 => "child",
        SYS_rt_sigtimedwait | SYS_rt_sigsuspend => "signal",
        SYS_accept | SYS_accept4 | SYS_connect | SYS_recvfrom | SYS_recvmsg | SYS_recvmmsg
        | SYS_sendto | SYS_sendmsg | SYS_sendmmsg => "socket",
        SYS_flock | SYS_fcntl => "file lock",
        SYS_semop | SYS_semtimedop => "semaphore",
        SYS_msgrcv | SYS_msgsnd | SYS_mq_timedreceive | SYS_mq_timedsend => "message queue",
        SYS_mmap | SYS_munmap | SYS_mprotect | SYS_madvise | SYS_mremap | SYS_brk => "memory",
        SYS_fsync | SYS_fdatasync | SYS_sync | SYS_syncfs | SYS_msync | SYS_io_getevents
        | SYS_openat | SYS_newfstatat | SYS_statx | SYS_getdents64 | SYS_unlinkat
        | SYS_renameat2 | SYS_fallocate | SYS_ftruncate | SYS_copy_file_range => "file",
        SYS_read | SYS_readv | SYS_pread64 | SYS_preadv | SYS_preadv2 | SYS_write | SYS_writev
        | SYS_pwrite64 | SYS_pwritev | SYS_pwritev2 | SYS_ioctl => of_descriptor(task, first),
        _ => of_old_call(number, first, second).unwrap_or(OTHER),
    }
}

const OTHER: &str = "other";

#[cfg(target_arch = "x86_64")]
fn of_old_call(number: c_long, first: u64, second: u64) -> Option<&'static str> {
    #[expect(non_upper_case_globals, reason = "they are libc's")]
    Some(match number {
        SYS_poll if second == 0 => "sleep",
        SYS_select if first == 0 => "sleep",
        SYS_poll | SYS_select => "poll",
        SYS_epoll_wait => "epoll",
        SYS_vfork => "child",
        SYS_pause => "signal",
        SYS_open | SYS_stat | SYS_unlink | SYS_rename | SYS_sync_file_range => "file",
        _ => return None,
    })
}

#[cfg(not(target_arch = "x86_64"))]
fn of_old_call(_: c_long, _: u64, _: u64) -> Option<&'static str> {
    None
}

fn is_sibling(task: &Task, id: u64) -> bool {
    // Locks and condition variables that processes share have small values.
    id > 2
        && id != u64::from(task.tid)
        && fs::exists(task.path(&format!("../{id}"))).unwrap_or(false)
}

/// By the link's text, since following it could block on the very file that the thread waits for.
fn of_descriptor(task: &Task, descriptor: u64) -> &'static str {
    const KINDS: [(&str, &str); 9] = [
        ("socket:", "socket"),
        ("pipe:", "pipe"),
        ("anon_inode:[eventfd]", "eventfd"),
        ("anon_inode:[timerfd]", "sleep"),
        ("anon_inode:[signalfd]", "signal"),
        ("/dev/pts/", "terminal"),
        ("/dev/tty", "terminal"),
        ("/dev/", "device"),
        ("/", "file"),
    ];
    let target = fs::read_link(task.path(&format!("fd/{}", descriptor as u32))).unwrap_or_default();
    let has = |start: &str| target.as_os_str().as_bytes().starts_with(start.as_bytes());
    KINDS.into_iter().find(|(start, _)| has(start)).map_or(OTHER, |(_, kind)| kind)
}
