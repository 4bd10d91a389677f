//! Sampling begins with each program, fork and thread, and ends with each thread.

use core::{
    ffi::c_void,
    num::NonZeroU32,
    sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed},
};

use sigring_probe::{
    SIGNAL,
    handler::{Probe, StackExtent},
    sys::{self, syscall},
};

use crate::{
    errno,
    signals::{masks, thread_state::ThreadSignalState},
    state::{self, LOCAL_PID, OWNER},
};

/// Whether our process ids are the recorder's.
static SHARES_PIDS: AtomicBool = AtomicBool::new(false);
/// Threads that were not started through this library, and so will not say when they end.
static UNTRACKED: [AtomicU32; 1024] = [const { AtomicU32::new(0) }; 1024];

/// `pid` is the recorder's number for this process.
pub fn begin_program(probe: &Probe<'_>, pid: u32) {
    state::claim_memory();
    begin_image(probe, pid);
    begin_thread(masks::inherited_state(), StackExtent::GUARDED);
}

pub fn after_fork() {
    if join_as_child() {
        begin_thread(ThreadSignalState::get(), StackExtent::GUARDED);
    }
}

/// Says whether there is a recorder to join. The process has just been forked.
fn join_as_child() -> bool {
    let (parent, own) = (LOCAL_PID.load(Relaxed), sys::process_id());
    state::claim_memory();
    let Some(attachment) = state::attachment() else { return false };
    if attachment.probe.channel.control.is_stopped() {
        return false;
    }
    UNTRACKED.iter().filter(|it| it.load(Relaxed) != 0).for_each(|it| it.store(0, Relaxed));
    // SAFETY: a child has one thread, and its clock is not running yet.
    unsafe { attachment.probe.code.recover_from_fork() };
    // SAFETY: getppid takes no arguments. It gives zero if the parent is in another namespace.
    let parent_now = unsafe { syscall!(SYS_getppid) }.unwrap_or(0) as u32;
    let shares_pids = SHARES_PIDS.load(Relaxed);
    let pid = (shares_pids && parent_now == parent)
        .then_some(own)
        .or_else(|| attachment.socket.request_shm().map(|(pid, _)| pid))
        // A daemon that has changed its user may have lost both its parent and the socket.
        .or_else(|| pid_in_proc().filter(|pid| shares_pids && parent_now != 0 && *pid == own));
    // Under another process's id, its lanes could be reclaimed while it writes.
    pid.inspect(|pid| begin_image(&attachment.probe, *pid)).is_some()
}

/// Gives this process its own identity, so that it owns none of the lanes of its parent or of the
/// program before it.
fn begin_image(probe: &Probe<'_>, pid: u32) {
    let image = probe.channel.control.new_image(pid);
    SHARES_PIDS.store(pid == sys::process_id(), Relaxed);
    probe.threads.image().store(image, Relaxed);
    OWNER.set(NonZeroU32::new(image).unwrap_or(NonZeroU32::MAX));
    probe.start_process(sys::thread_name());
}

/// Our id in the namespace that `/proc` shows.
pub fn pid_in_proc() -> Option<u32> {
    let mut link = [0; 16];
    // SAFETY: the path ends in a zero byte, and `link` is as long as stated.
    let len = unsafe {
        syscall!(SYS_readlinkat, libc::AT_FDCWD, c"/proc/self".as_ptr(), &raw mut link, link.len())
    };
    str::from_utf8(link.get(..len.ok()?)?).ok()?.parse().ok()
}

/// Starts sampling the calling thread, which has the signal mask of the one that made it.
pub fn begin_thread(inherited: ThreadSignalState, extent: StackExtent) {
    let Some(probe) = state::probe() else { return };
    inherited.set();
    if probe.threads.image().load(Relaxed) != 0 {
        masks::restarting_clock(|| {
            if let Err(cause) = probe.add_thread(sys::thread_id(), extent) {
                probe.count_shortfall(Err(cause));
            }
        });
    }
}

/// The destructor of the [`ThreadSignalState`], which runs however a thread ends.
pub unsafe extern "C" fn end_thread(stance: *mut c_void) {
    if let Some(probe) = state::probe() {
        errno::keeping(|| {
            masks::with_beats_blocked(ThreadSignalState::from_value(stance), || {
                probe.end_own_thread()
            })
        });
    }
}

/// For a thread that the recorder has found and signalled: one that came from another copy of libc
/// or from a raw `clone`. It may lack thread-local storage. Called in the handler.
#[cold]
pub fn adopt_untracked_thread(probe: &Probe<'_>) {
    let (pid, tid) = (sys::process_id(), sys::thread_id());
    if probe.threads.image().load(Relaxed) == 0 && pid == tid {
        // The table was wiped, so this is a fork that ran no handlers.
        join_as_child();
    }
    if probe.threads.image().load(Relaxed) == 0 || !state::is_own_process() {
        return;
    }
    for place in &UNTRACKED {
        let known = place.load(Relaxed);
        // SAFETY: signal zero is not sent.
        let has_ended =
            known != 0 && unsafe { syscall!(SYS_tgkill, pid, known, 0) } == Err(libc::ESRCH);
        if has_ended && place.compare_exchange(known, 0, Relaxed, Relaxed).is_ok() {
            probe.remove_thread(known);
        }
    }
    if UNTRACKED.iter().any(|place| place.compare_exchange(0, tid, Relaxed, Relaxed).is_ok())
        && let Ok(thread) = probe.add_thread(tid, StackExtent::NONE)
    {
        probe.start_own_clock(thread, SIGNAL);
    }
}
