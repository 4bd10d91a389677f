//! Sampling begins with each program, fork and thread, and ends with each thread.

use core::{
    ffi::c_void,
    num::NonZeroU32,
    sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed},
};

use sigring_probe::{
    handler::Probe,
    signal::{context::Context, stacks::SignalStack},
    sys::{self, syscall},
    threads::Thread,
};

use crate::{
    errno,
    signals::{
        OURS, SIGNAL, actions, choice, masks,
        thread_state::{self, ThreadSignalState},
    },
    state::{self, LOCAL_PID, OWNER},
};

/// The process that last called `fork`.
static FORKING_PID: AtomicU32 = AtomicU32::new(0);
/// Whether our process ids are the recorder's.
static SHARES_PIDS: AtomicBool = AtomicBool::new(false);
/// Threads that were not started through this library, and so will not say when they end.
static UNTRACKED: [AtomicU32; 1024] = [const { AtomicU32::new(0) }; 1024];

/// `pid` is the recorder's number for this process.
pub fn begin_program(probe: &Probe<'_>, pid: u32) {
    state::claim_memory();
    begin_image(probe, pid);
    begin_thread(masks::inherited_state(), None);
}

pub fn before_fork() {
    if let Some(entered) = state::enter() {
        let pid = sys::process_id();
        FORKING_PID.store(pid, Relaxed);
        entered.0.probe.before_fork(pid);
    }
}

pub fn after_fork() {
    let _entered = state::enter();
    if !state::has_detached() && join_as_child(Some(FORKING_PID.load(Relaxed))) {
        begin_thread(ThreadSignalState::get(), None);
    }
}

/// Says whether there is a recorder to join. The process has just been forked, by `forker` if that is known.
fn join_as_child(forker: Option<u32>) -> bool {
    let (parent, own) = (LOCAL_PID.load(Relaxed), sys::process_id());
    // SAFETY: a child has one thread, and its clock is not running yet.
    state::probe().inspect(|probe| unsafe { probe.threads.wipe_after_fork() });
    state::claim_memory();
    state::forget_other_threads();
    SignalStack::retire_all_but(SignalStack::installed());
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
    // A parent that has ended has left us to another process, in the same namespace.
    let is_beside_parent = parent_now == parent || forker == Some(parent) && parent_now != 0;
    let pid = (shares_pids && is_beside_parent)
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
    str::from_utf8(sys::read_link(c"/proc/self", &mut [0; 16]).ok()?).ok()?.parse().ok()
}

/// Starts sampling the calling thread, which has the signal mask of the one that made it. `stack` is one
/// that was claimed for it.
pub fn begin_thread(inherited: ThreadSignalState, stack: Option<&'static SignalStack>) {
    let Some(entered) = state::enter() else { return };
    let (probe, tid) = (&entered.0.probe, sys::thread_id());
    inherited.set();
    if probe.threads.image().load(Relaxed) == 0 {
        return stack.into_iter().for_each(SignalStack::give_back);
    }
    masks::restarting_clock(|| {
        let stack = stack.or_else(SignalStack::installed).map_or_else(SignalStack::claim, Ok);
        let added = stack.and_then(|stack| {
            probe.add_thread(tid, true, stack)?;
            // SAFETY: signals are blocked, and the stack is this thread's.
            if !unsafe { stack.install() } {
                probe.remove_thread(tid);
                return Err(libc::EPERM);
            }
            thread_state::set_own_stack(stack);
            Ok(true)
        });
        probe.count_shortfall(added);
    });
}

/// The destructor of the [`ThreadSignalState`], which runs however a thread ends.
pub unsafe extern "C" fn end_thread(value: *mut c_void) {
    if let Some(entered) = state::enter() {
        let own = ThreadSignalState::from_value(value.addr());
        let stop_sampling =
            || masks::with_clock_signals_blocked(own, || entered.0.probe.end_own_thread());
        #[cfg(feature = "causal")]
        let stop_sampling = || crate::causal::time_stop(stop_sampling);
        errno::keeping(stop_sampling);
    }
}

/// Stops every clock, and gives the program its actions and the calling thread its mask, as it set them.
/// From then on this library makes no system call of its own. Only where other threads still have our
/// stacks, the program's use of alternate stacks stays wrapped.
pub fn leave_process() {
    let Some(attachment) = state::detach() else { return };
    let probe = &attachment.probe;
    let wanted = masks::as_seen(sys::change_mask(libc::SIG_SETMASK, !0));
    let threads = SignalStack::all().filter_map(|stack| probe.threads.find(stack.owner()));
    let is_alone = threads.inspect(|thread| thread.clock.stop()).count() <= 1;
    OURS.into_iter().for_each(masks::discard_pending_clock_signal);
    // A signal that is on its way to another thread needs a moment, and `rt_sigreturn`.
    let moment = sys::timespec(2_000_000);
    // SAFETY: the time is only read. Signals are blocked, and the program has set that stack.
    unsafe {
        let _ = syscall!(SYS_nanosleep, &raw const moment, 0);
        SignalStack::installed()
            .filter(|_| is_alone)
            .map(|ours| ours.program_stack().replace_current());
    }
    state::WRAPS_STACKS.store(!is_alone, Relaxed);
    actions::restore_all();
    probe.channel.control.sandboxed_processes.fetch_add(1, Relaxed);
    sys::change_mask(libc::SIG_SETMASK, wanted);
}

/// For a thread that the recorder has found and signalled: one that came from another copy of libc,
/// or the child of a raw `fork`. Its thread-specific data is not ours to use. Called in the handler.
#[cold]
pub fn adopt_untracked_thread(probe: &Probe<'_>, context: Context) {
    let (pid, tid) = (sys::process_id(), sys::thread_id());
    if probe.threads.image().load(Relaxed) == 0 && pid == tid {
        // The table was wiped, so this is a fork that ran no handlers.
        join_as_child(None);
    }
    if probe.threads.image().load(Relaxed) == 0 || !state::is_own_process() {
        return;
    }
    for place in &UNTRACKED {
        let known = place.load(Relaxed);
        if known != 0
            && sys::has_ended(known)
            && place.compare_exchange(known, 0, Relaxed, Relaxed).is_ok()
        {
            probe.remove_thread(known);
        }
    }
    if UNTRACKED.iter().any(|place| place.compare_exchange(0, tid, Relaxed, Relaxed).is_ok())
        && let Ok(stack) = SignalStack::installed().map_or_else(SignalStack::claim, Ok)
        && let Ok(thread) = probe.add_thread(tid, false, stack)
    {
        if !context.alt_stack().is_enabled() {
            // The return from this handler installs it.
            context.set_alt_stack(stack.bounds());
        }
        restart_untracked_clock(probe, thread, context);
    }
}

/// Gives such a thread's clock the best signal, unless it has that. Called in the handler.
pub fn restart_untracked_clock(probe: &Probe<'_>, thread: &Thread, context: Context) {
    let (old, new) = (thread.clock.signal(), choice::signal_for(SIGNAL, context.mask()));
    if old != new {
        thread.clock.stop();
        old.into_iter().for_each(masks::discard_pending_clock_signal);
        new.filter(|it| actions::take_over(*it)).inspect(|it| probe.start_own_clock(thread, *it));
    }
}
