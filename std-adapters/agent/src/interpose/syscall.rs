//! libc's `syscall`, for the few calls that matter to us and that programs make through it.

use core::{
    arch::naked_asm,
    ffi::{c_int, c_long, c_void},
    mem,
    sync::atomic::{AtomicPtr, Ordering::Relaxed},
};

use sigring_probe::sys;

use super::{alt_stack, exec, prctl, seccomp};
use crate::{
    errno,
    next::{self, Strings, Word},
    signals::{actions, thread_state},
    state,
};

type Syscall = unsafe extern "C" fn(c_long, ...) -> c_long;

/// The next `syscall`, once that is known.
static NEXT: AtomicPtr<c_void> = AtomicPtr::new(early_syscall as *mut c_void);

/// For the constructors that run before ours.
unsafe extern "C" fn early_syscall(
    number: c_long,
    a: Word,
    b: Word,
    c: Word,
    d: Word,
    e: Word,
    f: Word,
) -> c_long {
    // SAFETY: the program's own arguments.
    let result = unsafe { sys::call(number, [a, b, c, d, e, f]) };
    result.inspect_err(|cause| errno::set(*cause)).map_or(-1, |result| result as c_long)
}

pub fn prepare() {
    NEXT.store(next::resolve(&AtomicPtr::default(), "syscall\0"), Relaxed);
}

macro_rules! wrap_numbers {
    ($($name:ident = $number:expr),*) => {
        /// Any other call jumps on, since `vfork` and `clone` cannot return through a frame of ours.
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn syscall() {
            #[cfg(target_arch = "x86_64")]
            naked_asm!(
                ".cfi_startproc", "endbr64",
                $(concat!("cmp edi, {", stringify!($name), "}"), "je {wrapped}",)*
                "jmp qword ptr [rip + {next}]", ".cfi_endproc",
                $($name = const $number,)* wrapped = sym wrapped, next = sym NEXT,
            );
            #[cfg(target_arch = "aarch64")]
            naked_asm!(
                ".cfi_startproc",
                $(concat!("cmp w0, {", stringify!($name), "}"), "b.eq 2f",)*
                "adrp x16, {next}", "ldr x16, [x16, :lo12:{next}]", "br x16",
                "2:", "b {wrapped}", ".cfi_endproc",
                $($name = const $number,)* wrapped = sym wrapped, next = sym NEXT,
            );
        }
    };
}

wrap_numbers!(
    futex = if cfg!(feature = "causal") { libc::SYS_futex } else { libc::SYS_seccomp },
    seccomp = libc::SYS_seccomp,
    prctl = libc::SYS_prctl,
    sigaltstack = libc::SYS_sigaltstack,
    rt_sigaction = libc::SYS_rt_sigaction,
    execve = libc::SYS_execve,
    execveat = libc::SYS_execveat,
    io_uring_enter = libc::SYS_io_uring_enter
);

unsafe extern "C" fn wrapped(
    number: c_int,
    a: Word,
    b: Word,
    c: Word,
    d: Word,
    e: Word,
    f: Word,
) -> c_long {
    let number = c_long::from(number);
    // SAFETY: libc's `syscall`, with the program's own arguments or an environment like its own.
    unsafe {
        let next = mem::transmute::<*mut c_void, Syscall>(NEXT.load(Relaxed));
        let call = || next(number, a, b, c, d, e, f);
        match number {
            #[cfg(feature = "causal")]
            libc::SYS_futex => super::synchronization::futex(b, call),
            libc::SYS_seccomp => seccomp::in_seccomp(a as u32, b as u32, c, call),
            libc::SYS_prctl => prctl::in_prctl(a as c_int, b, c, call),
            libc::SYS_sigaltstack => alt_stack::with_programs_stack(a != 0, call),
            libc::SYS_rt_sigaction => {
                let result = call();
                if result == 0 && b != 0 && state::wraps_stacks() && state::is_own_process() {
                    actions::adopt_raw(a as c_int);
                }
                result
            }
            libc::SYS_execve => {
                let addition = || exec::in_folder(libc::AT_FDCWD, a as _);
                exec::with_edited(c as Strings, addition, |edited| next(number, a, b, edited))
            }
            libc::SYS_execveat => {
                let addition = || exec::in_folder(a as c_int, b as _);
                exec::with_edited(d as Strings, addition, |edited| next(number, a, b, c, edited, e))
            }
            _ => {
                if c as u32 != 0 {
                    before_io_uring_wait();
                }
                call()
            }
        }
    }
}

fn before_io_uring_wait() {
    let Some(probe) = state::probe() else { return };
    let thread = thread_state::own_stack().and_then(|stack| probe.threads.find(stack.owner()));
    if let Some(thread) = thread.filter(|it| it.clock.may_fire_in_kernel(&probe.settings)) {
        let before = sys::change_mask(libc::SIG_SETMASK, !0);
        probe.on_io_uring_wait(thread);
        sys::change_mask(libc::SIG_SETMASK, before);
    }
}
