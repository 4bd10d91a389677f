//! Letting Ctrl-C and `kill` end the program, while the recorder lives to write the profile.

use std::{
    ffi::{c_int, c_void},
    mem,
    os::unix::process::CommandExt,
    process::Command,
    ptr,
    sync::atomic::{AtomicBool, AtomicU32, Ordering},
    thread,
    time::Duration,
};

use sigring_core::ring::wakeup::Wakeup;
use sigring_futex as futex;
use sigring_sampler::Error;

use super::group_signals::GroupSignalDetector;

const FORWARDED: [c_int; 6] =
    [libc::SIGINT, libc::SIGQUIT, libc::SIGTERM, libc::SIGHUP, libc::SIGUSR1, libc::SIGUSR2];
const LIBCS_SIGNALS: [c_int; 2] = [32, 33];
/// Enough for the kernel to reach each member of a process group.
const GROUP_DELAY: Duration = Duration::from_millis(2);

static INSTALLED: AtomicBool = AtomicBool::new(false);
/// A bit for each signal that the program has yet to be sent.
static PENDING: AtomicU32 = AtomicU32::new(0);
/// The same for the terminal's keys, which reach the program too unless it has left our group.
static TYPED: AtomicU32 = AtomicU32::new(0);

/// A bit for each signal that this process inherited as ignored or blocked. The program may yet
/// handle it, so it is passed on, but it means nothing to the recorder, as under `nohup`.
static UNHEEDED: AtomicU32 = AtomicU32::new(0);
/// A signal has come, also one that the program has had already.
static WAS_SIGNALLED: AtomicBool = AtomicBool::new(false);
static ARRIVALS: Wakeup = Wakeup::new();

/// Blocks until a signal comes, or [`end_wait`]. Only one thread waits.
pub fn wait() {
    futex::sleep(&ARRIVALS, 1, None, || 0);
}

pub fn end_wait() {
    futex::notify_now(&ARRIVALS);
}

/// Puts the earlier actions and the thread's mask back on drop.
pub struct SignalForwarder {
    earlier: Vec<(c_int, libc::sigaction)>,
    /// Those of `FORWARDED` that the installing thread had blocked.
    blocked: Vec<c_int>,
    detector: Option<GroupSignalDetector>,
}

impl SignalForwarder {
    /// `command` will start with the actions and the mask that it would have had.
    pub fn install(command: &mut Command) -> Result<Self, Error> {
        // Acquire: pairs with the Release in `drop`.
        if INSTALLED.swap(true, Ordering::Acquire) {
            return Err(Error::AlreadyRunning);
        }
        PENDING.store(0, Ordering::Relaxed);
        TYPED.store(0, Ordering::Relaxed);
        let handler = on_signal as *const () as libc::sighandler_t;
        let mask = change_mask(libc::SIG_BLOCK, &[]);
        // SAFETY: the set is initialized.
        let is_blocked = |signal: &c_int| unsafe { libc::sigismember(&mask, *signal) } == 1;
        let blocked: Vec<_> = FORWARDED.into_iter().filter(is_blocked).collect();
        let is_ignored = |signal: &c_int| exchange(*signal, None).sa_sigaction == libc::SIG_IGN;
        let unheeded = FORWARDED.into_iter().filter(|it| is_ignored(it) || is_blocked(it));
        UNHEEDED.store(unheeded.map(|signal| 1 << signal).sum(), Ordering::Relaxed);
        let mut earlier = Vec::from(FORWARDED.map(|it| (it, exchange(it, Some(&action(handler))))));
        change_mask(libc::SIG_UNBLOCK, &blocked);
        // With SIGCHLD ignored, the kernel would discard the program's status.
        if is_ignored(&libc::SIGCHLD) {
            earlier.push((libc::SIGCHLD, exchange(libc::SIGCHLD, Some(&action(libc::SIG_DFL)))));
        }
        // Having a hook also makes std fork and exec. Its `posix_spawn` would leave libc's internal
        // signals ignored in the program.
        let inherited = (earlier.clone(), blocked.clone());
        // libc takes these over when this process starts its first thread.
        let libcs = LIBCS_SIGNALS.map(|signal| (signal, exchange_raw(signal, None)));
        // SAFETY: the hook only sets actions and the mask, which is safe after a fork.
        unsafe {
            command.pre_exec(move || {
                restore(&inherited.0, &inherited.1);
                for (signal, action) in libcs.iter().filter(|(_, it)| it[0] == libc::SIG_IGN) {
                    exchange_raw(*signal, Some(action));
                }
                Ok(())
            })
        };
        Ok(Self { earlier, blocked, detector: GroupSignalDetector::start() })
    }

    /// `child` must not have been waited for, so that the id is still its own.
    pub fn pass_on(&mut self, child: u32) {
        WAS_SIGNALLED.store(false, Ordering::Relaxed);
        let child = child as libc::pid_t;
        // SAFETY: neither call takes a pointer.
        let is_in_our_group = || unsafe { libc::getpgid(child) == libc::getpgrp() };
        let typed = TYPED.swap(0, Ordering::Relaxed);
        if typed != 0 && !is_in_our_group() {
            PENDING.fetch_or(typed, Ordering::Relaxed);
        }
        if PENDING.load(Ordering::Relaxed) == 0 {
            return;
        }
        thread::sleep(GROUP_DELAY);
        // A new one, with nothing pending, is there before the next signals are.
        let detector = mem::replace(&mut self.detector, GroupSignalDetector::start());
        let pending = PENDING.swap(0, Ordering::Relaxed);
        let shared = detector.filter(|_| is_in_our_group());
        for signal in FORWARDED.into_iter().filter(|signal| pending & 1 << signal != 0) {
            if !shared.as_ref().is_some_and(|detector| detector.was_sent(signal)) {
                // SAFETY: kill takes no pointers.
                unsafe { libc::kill(child, signal) };
            }
        }
    }

    /// Whether a signal has come since the last [`pass_on`](Self::pass_on).
    pub fn was_signalled(&self) -> bool {
        WAS_SIGNALLED.load(Ordering::Relaxed)
    }
}

impl Drop for SignalForwarder {
    fn drop(&mut self) {
        restore(&self.earlier, &self.blocked);
        // Release: pairs with the Acquire in `install`.
        INSTALLED.store(false, Ordering::Release);
    }
}

unsafe extern "C" fn on_signal(signal: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
    // SAFETY: the kernel passes `info`.
    let is_from_terminal = unsafe { (*info).si_code } == libc::SI_KERNEL;
    let signals = if is_from_terminal && signal != libc::SIGHUP { &TYPED } else { &PENDING };
    signals.fetch_or(1 << signal, Ordering::Relaxed);
    if UNHEEDED.load(Ordering::Relaxed) & 1 << signal == 0 {
        WAS_SIGNALLED.store(true, Ordering::Relaxed);
    }
    end_wait();
}

fn restore(actions: &[(c_int, libc::sigaction)], blocked: &[c_int]) {
    change_mask(libc::SIG_BLOCK, blocked);
    for (signal, action) in actions {
        exchange(*signal, Some(action));
    }
}

/// Returns the calling thread's earlier mask.
fn change_mask(how: c_int, signals: &[c_int]) -> libc::sigset_t {
    // SAFETY: a set is plain data, and empty when zeroed.
    unsafe {
        let (mut set, mut earlier) = mem::zeroed();
        for signal in signals {
            libc::sigaddset(&raw mut set, *signal);
        }
        libc::pthread_sigmask(how, &set, &raw mut earlier);
        earlier
    }
}

fn action(handler: libc::sighandler_t) -> libc::sigaction {
    // SAFETY: `sigaction` is plain data.
    let empty = unsafe { mem::zeroed() };
    libc::sigaction {
        sa_sigaction: handler,
        sa_flags: libc::SA_SIGINFO | libc::SA_RESTART,
        ..empty
    }
}

fn exchange(signal: c_int, new: Option<&libc::sigaction>) -> libc::sigaction {
    let mut old = action(libc::SIG_DFL);
    // SAFETY: `new` is ours or was installed before, and `old` is writable.
    unsafe { libc::sigaction(signal, new.map_or(ptr::null(), ptr::from_ref), &raw mut old) };
    old
}

/// For the signals that libc's `sigaction` refuses. The kernel's action starts with the handler.
fn exchange_raw(signal: c_int, new: Option<&[usize; 4]>) -> [usize; 4] {
    let (new, mut old) = (new.map_or(ptr::null(), ptr::from_ref), [0; 4]);
    // SAFETY: `new` was installed before, and `old` is as long as the kernel's action.
    unsafe { libc::syscall(libc::SYS_rt_sigaction, signal, new, &raw mut old, size_of::<u64>()) };
    old
}
