//! What Rust's runtime changes before `main`, put back for the program: it ignores `SIGPIPE`, and
//! opens `/dev/null` in place of a closed standard stream.

use std::{
    mem,
    os::unix::process::CommandExt,
    process::Command,
    ptr,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

// Written once, before there is a second thread.
static IGNORED_SIGPIPE: AtomicBool = AtomicBool::new(false);
static WAS_CLOSED: [AtomicBool; 3] = [const { AtomicBool::new(false) }; 3];

#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = note;

extern "C" fn note() {
    // SAFETY: `sigaction` is plain data, and both calls only ask.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(libc::SIGPIPE, ptr::null(), &raw mut action);
        IGNORED_SIGPIPE.store(action.sa_sigaction == libc::SIG_IGN, Relaxed);
        for (stream, was_closed) in (0..).zip(&WAS_CLOSED) {
            was_closed.store(libc::fcntl(stream, libc::F_GETFD) == -1, Relaxed);
        }
    }
}

pub fn pass_to(command: &mut Command) {
    // SAFETY: the hook makes only system calls, on what the program alone uses after the fork.
    unsafe {
        command.pre_exec(|| {
            if IGNORED_SIGPIPE.load(Relaxed) {
                libc::signal(libc::SIGPIPE, libc::SIG_IGN);
            }
            for (stream, _) in (0..).zip(&WAS_CLOSED).filter(|(_, closed)| closed.load(Relaxed)) {
                libc::close(stream);
            }
            Ok(())
        })
    };
}
