//! A thread's call stack in one call.

use std::{arch::naked_asm, ffi::c_void};

use sigring::{
    backtrace::{self, SignalContext, Stop},
    stack::{Arch, RegisterSet, Registers},
};

use crate::{
    argument::{array_mut, output},
    error::{Refusal, sigring_status, sigring_status::SIGRING_ERROR_SYSTEM, status},
};

/// As in `sigring.h`.
#[repr(C)]
pub struct sigring_walked {
    len: usize,
    stop: i32,
    frame_pointer_steps: usize,
}

/// Maps the tables for backtraces, 6 MB of which little is touched, and lists the modules that are
/// loaded. Call it once at start-up. Later calls only list the modules again: do that before a `chroot`
/// or a sandbox hides `/proc`. It is `SYSTEM` if there is no memory.
///
/// **Not for handlers.**
#[unsafe(no_mangle)]
pub extern "C" fn sigring_backtrace_init() -> sigring_status {
    status(|| {
        backtrace::init().map_err(|_| Refusal(SIGRING_ERROR_SYSTEM, "no memory for the tables"))
    })
}

/// Writes up to `capacity` frames of the calling thread's stack. `context` is a handler's third
/// argument, for the stack that the signal interrupted, or null for the caller's own. The first frame
/// lies in its instruction, and the others are return addresses. `walked` says how many there are, and
/// whether the stack is whole. Before `sigring_backtrace_init` there is only the first.
///
/// It works on any thread, during `dlopen` and `dlclose`, on an alternate or overflowed stack and after a
/// call through null, and cannot fault. A frame is an address in its low 48 bits. The bits above are
/// zero, unless they have to tell apart libraries that were loaded at one address.
///
/// **Async-signal-safe.** Once warm, it makes no system call for modules that came with the program.
/// Otherwise it may call `process_vm_readv`, `gettid`, `rt_sigprocmask` and `clock_gettime`, and
/// `openat`, `read`, `close` and `newfstatat` to read `/proc/thread-self/maps`.
#[unsafe(no_mangle)]
#[unsafe(naked)]
pub unsafe extern "C" fn sigring_backtrace(
    context: *const c_void,
    frames: *mut u64,
    capacity: usize,
    walked: *mut sigring_walked,
) -> sigring_status {
    // It saves a `Caller` on the stack and passes it to `walk`, so that no frame of ours is in the result.
    #[cfg(target_arch = "x86_64")]
    naked_asm!(
        ".cfi_startproc",
        "endbr64",
        "sub rsp, 40",
        ".cfi_def_cfa_offset 48",
        "mov rax, [rsp + 40]",
        "mov [rsp], rax",
        "lea rax, [rsp + 48]",
        "mov [rsp + 8], rax",
        "mov [rsp + 16], rbp",
        "mov [rsp + 24], rbx",
        "mov r8, rsp",
        "call {walk}",
        "add rsp, 40",
        ".cfi_def_cfa_offset 8",
        "ret",
        ".cfi_endproc",
        walk = sym walk,
    );
    #[cfg(target_arch = "aarch64")]
    naked_asm!(
        ".cfi_startproc",
        "stp x29, x30, [sp, #-48]!",
        ".cfi_def_cfa_offset 48",
        ".cfi_offset 29, -48",
        ".cfi_offset 30, -40",
        "add x9, sp, #48",
        "stp x30, x9, [sp, #16]",
        "stp x29, xzr, [sp, #32]",
        "mov x29, sp",
        "add x4, sp, #16",
        "bl {walk}",
        "ldp x29, x30, [sp], #48",
        ".cfi_def_cfa_offset 0",
        ".cfi_restore 29",
        ".cfi_restore 30",
        "ret",
        ".cfi_endproc",
        walk = sym walk,
    );
}

/// The registers of the function that has called `sigring_backtrace`, as they will be on its return.
#[repr(C)]
struct Caller {
    pc: u64,
    sp: u64,
    fp: u64,
    /// On x86-64, the rule of the dynamic linker's lazy binding needs it.
    rbx: u64,
}

impl Caller {
    fn registers(&self) -> RegisterSet {
        const DWARF_RBX: u8 = 3;
        let Self { pc, sp, fp, rbx } = *self;
        let mut registers =
            RegisterSet::new(Arch::NATIVE, Registers { pc, sp, fp, lr: 0 }).in_call();
        if cfg!(target_arch = "x86_64") {
            registers.set(DWARF_RBX, rbx);
        }
        registers
    }
}

/// # Safety
/// The pointers follow the header's rules.
unsafe extern "C" fn walk(
    context: *const SignalContext,
    frames: *mut u64,
    capacity: usize,
    walked: *mut sigring_walked,
    caller: &Caller,
) -> sigring_status {
    status(|| {
        // SAFETY: the header's rules. The frames are only read back once they are written.
        let (context, frames, walked) =
            unsafe { (context.as_ref(), array_mut(frames, capacity)?, output(walked)?) };
        let walk = match context {
            Some(context) => backtrace::interrupted(context, frames),
            None => {
                let walk = backtrace::from_registers(&caller.registers(), frames);
                // From the return address back into the call.
                frames.iter_mut().take(walk.len.min(1)).for_each(|first| *first -= 1);
                walk
            }
        };
        // The numbers of `sigring_stop`.
        let stop = match walk.stop {
            Stop::Root => 0,
            Stop::Full => 1,
            Stop::NoRule => 2,
            Stop::OutsideStack => 3,
            Stop::NotCode => 4,
            _ => 5,
        };
        let frame_pointer_steps = walk.frame_pointer_steps;
        walked.write(sigring_walked { len: walk.len, stop, frame_pointer_steps });
        Ok(())
    })
}
