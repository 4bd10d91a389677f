//! `poll`, `select` and `epoll`: the descriptors that are ready show what ended the wait.
//!
//! A pointer of the program's is followed only after the call has succeeded, which shows that it is good.

use core::ffi::c_int;

use super::real::wrap;
use crate::{
    causal::{
        self, Outcome, Thread,
        descriptors::{self, Direction, Streams},
    },
    next::Word,
};

/// A wait ends with the first event, so a long list means that there was hardly a wait.
const MAX_EXAMINED: usize = 8;

/// `ready` lists the descriptors after a call that has found some, with `None` for one that is unknown.
#[inline]
fn wait<I: Iterator<Item = Option<(c_int, Direction)>>>(
    thread: &Thread,
    kind: u64,
    call: impl FnOnce() -> c_int,
    ready: impl FnOnce(usize) -> I,
) -> c_int {
    let streams = Streams::of(thread);
    let outcome_of = |ready: Option<(c_int, Direction)>| {
        ready.map_or(Outcome::Hidden, |(fd, direction)| {
            streams.outcome(streams.describe(fd), direction)
        })
    };
    thread.delays.before_poll(causal::site(kind));
    let count = call();
    thread.delays.after_wait(|| match usize::try_from(count) {
        Ok(count @ 1..) => ready(count)
            .take(count.min(MAX_EXAMINED))
            .map(outcome_of)
            .max()
            .unwrap_or(Outcome::Unaided),
        _ => Outcome::Unaided,
    });
    count
}

fn direction(is_only_writable: bool) -> Direction {
    if is_only_writable { Direction::Out } else { Direction::In }
}

/// # Safety
///
/// `call` is a `poll` with these first arguments.
pub unsafe fn in_poll(
    thread: &Thread,
    kind: u64,
    [entries, len]: [Word; 2],
    call: impl FnOnce() -> c_int,
) -> c_int {
    // The kernel takes the count as 32 bits.
    let len = len as u32 as usize;
    if len == 0 {
        return thread.sleep(kind, call);
    }
    // SAFETY: the call has just written each entry.
    let entries =
        (0..len).map(|at| unsafe { (entries as *const libc::pollfd).add(at).read_unaligned() });
    wait(thread, kind, call, |_| {
        entries
            .filter(|it| it.revents != 0)
            .map(|it| Some((it.fd, direction(it.revents == libc::POLLOUT))))
    })
}

/// # Safety
///
/// `call` is a `select` with these first arguments.
pub unsafe fn in_select(
    thread: &Thread,
    kind: u64,
    [len, read, write]: [Word; 3],
    call: impl FnOnce() -> c_int,
) -> c_int {
    // The kernel reads no further than its table of descriptors goes, so a set may be shorter than `len`.
    let len = (len as c_int).min(libc::FD_SETSIZE as c_int);
    if len == 0 {
        return thread.sleep(kind, call);
    }
    let sets = [(read, Direction::In), (write, Direction::Out)];
    let has = |set: Word, fd: c_int| {
        // SAFETY: the call has just written the sets, and the search ends at the last bit that it has set.
        set != 0 && unsafe { (set as *const u8).add(fd as usize / 8).read() } >> (fd % 8) & 1 != 0
    };
    wait(thread, kind, call, |_| {
        let all = (0..len).flat_map(move |fd| sets.map(|(set, direction)| (set, fd, direction)));
        all.filter(move |(set, fd, _)| has(*set, *fd))
            .map(|(_, fd, direction)| Some((fd, direction)))
    })
}

/// # Safety
///
/// `call` is an `epoll_wait` with these first arguments.
pub unsafe fn in_epoll(
    thread: &Thread,
    kind: u64,
    [poller, events]: [Word; 2],
    call: impl FnOnce() -> c_int,
) -> c_int {
    let ready = move |at| {
        // SAFETY: the call has just written so many events.
        let event = unsafe { (events as *const libc::epoll_event).add(at).read_unaligned() };
        let fd = descriptors::watched(poller as c_int, event.u64)?;
        Some((fd, direction({ event.events } == libc::EPOLLOUT as u32)))
    };
    wait(thread, kind, call, |count| (0..count).map(ready))
}

wrap!(polls -> i32: poll __poll_chk => |thread, kind, call, [entries, len, ..]| {
    // SAFETY: they are the call's arguments.
    unsafe { in_poll(thread, kind, [entries, len], call) }
});
wrap!(selects -> i32: select => |thread, kind, call, [len, read, write, ..]| {
    // SAFETY: they are the call's arguments.
    unsafe { in_select(thread, kind, [len, read, write], call) }
});
wrap!(epolls -> i32: epoll_wait => |thread, kind, call, [poller, events, ..]| {
    // SAFETY: they are the call's arguments.
    unsafe { in_epoll(thread, kind, [poller, events], call) }
});
wrap!(controls -> i32: epoll_ctl => |_thread, _, call, [poller, operation, fd, event, ..]| {
    let result = call();
    if result == 0 && operation as c_int != libc::EPOLL_CTL_DEL {
        // SAFETY: the call has just read it.
        let event = unsafe { (event as *const libc::epoll_event).read_unaligned() };
        descriptors::watch(poller as c_int, event.u64, fd as c_int);
    }
    result
});

/// Looks up what a signal handler may call, where `dlsym` is not safe.
pub fn prepare() {
    [polls, selects, epolls, controls].into_iter().for_each(|look_up| look_up());
}
