//! Finding a thread that waits in `io_uring_enter`.
//!
//! The kernel defers a CPU timer's signal to the return to user mode, but that call runs deferred work
//! early, and then fails with `EINTR`. liburing makes it inline, where no wrapper sees it. Ticks that
//! do no harm land in the call far more often than one that does, so a thread is nearly always found in
//! time. On x86-64 a call that did fail is made again.

use core::ffi::c_int;

use sigring_core::stack::Memory;

use crate::{
    memory::Copied,
    signal::context::{Context, FinishedCall},
    sys,
};

const WAITS_FOR_EVENTS: u32 = 1;
const ALL_FLAGS: u32 = 0xff;

/// Whether the timer's signal has found the thread on its way back from such a wait.
#[inline]
pub fn interrupted_wait(context: Context, tid: u32) -> bool {
    let Some(call) = context.finished_call() else { return false };
    let [_, _, at_least, flags] = call.arguments.map(|it| it as u32);
    let may_be_wait = at_least != 0 && flags & WAITS_FOR_EVENTS != 0 && flags <= ALL_FLAGS;
    if !may_be_wait || !is_io_uring_enter(&call, tid) {
        return false;
    }
    #[cfg(target_arch = "x86_64")]
    if call.result == -libc::EINTR as isize && sys::pending_signals() & !context.mask() == 0 {
        context.restart_call(libc::SYS_io_uring_enter);
    }
    true
}

#[cold]
fn is_io_uring_enter(call: &FinishedCall, tid: u32) -> bool {
    if let Some(number) = call.number {
        return number == libc::SYS_io_uring_enter;
    }
    let mut code = [0; 64];
    let start = call.return_address.wrapping_sub(code.len() as u64);
    Copied::own(tid).read(start, &mut code)
        && code
            .strip_suffix(&SYSCALL)
            .is_some_and(|before| loads_its_number(before) || is_ring(call.arguments[0] as c_int))
}

const SYSCALL: [u8; 2] = [0x0f, 0x05];

/// Whether x86-64 code has `mov $426, %eax` after its last system call. A registered ring has no
/// descriptor to show.
fn loads_its_number(code: &[u8]) -> bool {
    let last = code.windows(2).rposition(|it| it == SYSCALL).unwrap_or(0);
    code[last..].windows(5).any(|it| it == [0xb8, 0xaa, 1, 0, 0])
}

fn is_ring(fd: c_int) -> bool {
    sys::descriptor_path(fd, &mut [0; _])
        .is_some_and(|path| sys::read_link(path, &mut [0; 32]) == Ok(b"anon_inode:[io_uring]"))
}
