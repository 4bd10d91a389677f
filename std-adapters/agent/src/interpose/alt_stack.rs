//! `sigaltstack`: the kernel keeps our stack, and the program sees the one that it set.
//!
//! A sample must not land on the program's. It may be too small for a frame, hold a handler that leaves no
//! room, or have been freed, none of which matters to a program that gets no signal.

use core::ffi::c_int;

use sigring_probe::{signal::stacks::SignalStack, sys};

use crate::{
    next::{self, Word},
    signals::{actions, thread_state},
    state,
};

/// Makes the program's call while its own stack is installed, so that the kernel judges and answers it.
pub fn with_programs_stack<T>(sets_one: bool, call: impl FnOnce() -> T) -> T {
    if !state::wraps_stacks() {
        return call();
    }
    let _entered = state::enter();
    let before = sys::change_mask(libc::SIG_SETMASK, !0);
    let installed = SignalStack::installed();
    // SAFETY: signals are blocked, and the program has set that stack.
    installed.map(|ours| unsafe { ours.program_stack().replace_current() });
    let result = call();
    // A raw system call may have put ours aside.
    let ours = installed.or_else(|| thread_state::own_stack().filter(|_| sets_one));
    if let Some(ours) = ours.filter(|_| state::is_own_process()) {
        // SAFETY: signals are blocked, and the stack is this thread's.
        unsafe { ours.install() };
        // A handler that was installed past our wrappers runs on our stack, which may be too small for it.
        if sets_one && ours.program_stack().size > ours.bounds().size {
            actions::reinstall_all();
        }
    }
    sys::change_mask(libc::SIG_SETMASK, before);
    result
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigaltstack(new: Word, old: Word) -> c_int {
    // SAFETY: the program's own arguments.
    with_programs_stack(new != 0, || unsafe { next::sigaltstack(new, old) })
}

/// glibc's checked `longjmp` allows a jump to a lower address only from an alternate stack, and asks the
/// kernel whether it is on one.
#[unsafe(no_mangle)]
unsafe extern "C" fn __longjmp_chk(target: Word, value: c_int) -> ! {
    let here = (&raw const target).addr();
    let ours = state::wraps_stacks().then(thread_state::own_stack).flatten();
    // SAFETY: the program's own arguments.
    unsafe {
        if ours.is_some_and(|ours| ours.program_stack().contains(here)) {
            next::siglongjmp(target, value)
        }
        next::__longjmp_chk(target, value)
    }
}
