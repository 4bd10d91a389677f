//! What the kernel gets in place of a program's `SA_ONSTACK` handler.
//!
//! Each distinct action has a trampoline of its own, and keeps it for good. So installing one is a
//! single system call, as it was, and an action that the program has saved stays valid.

use core::{
    arch::naked_asm,
    ffi::{c_int, c_void},
    mem,
    sync::atomic::{AtomicI32, AtomicU64, AtomicUsize, Ordering},
};

use libc::{sighandler_t, siginfo_t};

use super::{
    context::Context,
    delivery::{self, Action, CLOCK_SIGNALS, HAS_GO, Handler},
    has_handler, word, word_mut,
};
use crate::sys::{self, syscall};

/// Further actions are installed as they are, and their handlers run on our stack.
const MAX_ACTIONS: usize = 256;
const TRAMPOLINE_BYTES: usize = 16;
/// The flags that a delivery depends on. The kernel keeps the others.
const FLAGS: c_int = libc::SA_ONSTACK | libc::SA_NODEFER | libc::SA_RESETHAND | libc::SA_SIGINFO;

/// Written once. A handler of zero is one that is not there yet.
struct Slot {
    handler: AtomicUsize,
    flags: AtomicI32,
    mask: AtomicU64,
    /// The clocks' signals that stay open in the handler although its mask has them.
    left_open: AtomicU64,
}

// SAFETY: zeros are valid atomics.
static SLOTS: [Slot; MAX_ACTIONS] = unsafe { mem::zeroed() };
static USED: AtomicUsize = AtomicUsize::new(0);

impl Slot {
    fn load(&self) -> (sighandler_t, c_int, u64, u64) {
        // Acquire: pairs with the Release in `wrap`.
        let handler = self.handler.load(Ordering::Acquire);
        let [mask, left_open] = [&self.mask, &self.left_open].map(|it| it.load(Ordering::Relaxed));
        (handler, self.flags.load(Ordering::Relaxed), mask, left_open)
    }
}

/// The action to install for `theirs`, if that needs a trampoline.
pub fn wrap(theirs: &libc::sigaction, left_open: u64) -> Option<libc::sigaction> {
    let needs_one = has_handler(theirs)
        && theirs.sa_flags & libc::SA_ONSTACK != 0
        && slot_of(theirs.sa_sigaction).is_none()
        && !HAS_GO.load(Ordering::Relaxed);
    needs_one.then_some(())?;
    let wanted = (theirs.sa_sigaction, theirs.sa_flags & FLAGS, word(&theirs.sa_mask), left_open);
    let mut known = SLOTS.iter().take(USED.load(Ordering::Relaxed));
    let index = known.position(|slot| slot.load() == wanted).or_else(|| {
        let index = USED.fetch_add(1, Ordering::Relaxed);
        let slot = SLOTS.get(index)?;
        slot.flags.store(wanted.1, Ordering::Relaxed);
        slot.mask.store(wanted.2, Ordering::Relaxed);
        slot.left_open.store(left_open, Ordering::Relaxed);
        // Release: pairs with the Acquire in `Slot::load`.
        slot.handler.store(wanted.0, Ordering::Release);
        Some(index)
    })?;
    let mut wrapped = libc::sigaction {
        sa_sigaction: first_trampoline() + index * TRAMPOLINE_BYTES,
        sa_flags: theirs.sa_flags | libc::SA_SIGINFO,
        ..*theirs
    };
    // No other handler may start on our stack before the frame has moved.
    *word_mut(&mut wrapped.sa_mask) = !0;
    Some(wrapped)
}

/// Turns an action from the kernel into the one that the program installed, and says if they differ.
pub fn unwrap(action: &mut libc::sigaction) -> bool {
    let Some((handler, flags, mask, _)) = slot_of(action.sa_sigaction).map(Slot::load) else {
        return false;
    };
    action.sa_sigaction = handler;
    action.sa_flags = action.sa_flags & !libc::SA_SIGINFO | flags & libc::SA_SIGINFO;
    // The kernel drops these two from any mask.
    *word_mut(&mut action.sa_mask) = mask & !super::bit(libc::SIGKILL) & !super::bit(libc::SIGSTOP);
    true
}

fn first_trampoline() -> usize {
    (trampolines as *const () as usize).next_multiple_of(TRAMPOLINE_BYTES)
}

fn slot_of(handler: sighandler_t) -> Option<&'static Slot> {
    SLOTS.get(handler.wrapping_sub(first_trampoline()) / TRAMPOLINE_BYTES)
}

/// The kernel has put back the default action, and left our flags and mask in it.
#[cold]
fn restore_after_reset(signal: c_int, flags: c_int, mask: u64) {
    // The kernel's own form: handler, flags, restorer and mask.
    let mut real = [0u64; 4];
    // SAFETY: both calls take that form, and the default action runs no code.
    unsafe {
        if syscall!(SYS_rt_sigaction, signal, 0, &raw mut real, 8).is_ok() && real[0] == 0 {
            (real[1], real[3]) = (real[1] & !((libc::SA_SIGINFO & !flags) as u64), mask);
            let _ = syscall!(SYS_rt_sigaction, signal, &raw const real, 0, 8);
        }
    }
}

/// Returns the handler to jump to, if any. `sp` is the stack pointer on entry to the trampoline.
unsafe extern "C" fn dispatch(
    signal: c_int,
    info: *mut siginfo_t,
    context: *mut c_void,
    index: u32,
    sp: usize,
) -> Option<Handler> {
    let (handler, flags, mask, left_open) = SLOTS[index as usize % MAX_ACTIONS].load();
    // SAFETY: the context is used only if it lies where the kernel puts it, and the slot has the
    // program's action.
    unsafe {
        let context = Context::new(context);
        if context.as_ptr().is_null() || sp != context.frame_start() {
            // Another handler has found the trampoline, and calls it as the one before it.
            return Some(mem::transmute::<usize, Handler>(handler));
        }
        if flags & libc::SA_RESETHAND != 0 {
            restore_after_reset(signal, flags, mask);
        }
        let mask = mask & !(left_open & CLOCK_SIGNALS.load(Ordering::Relaxed));
        delivery::deliver(Action { handler, argument: 0, flags, mask }, signal, info, context)
    }
}

#[unsafe(naked)]
unsafe extern "C" fn trampolines() {
    #[cfg(target_arch = "x86_64")]
    naked_asm!(
        ".cfi_startproc",
        ".set .Lsigring_slot, 0",
        ".rept {count}",
        ".balign {bytes}",
        "endbr64",
        // mov ecx, the slot
        ".byte 0xb9",
        ".long .Lsigring_slot",
        "jmp 2f",
        ".set .Lsigring_slot, .Lsigring_slot + 1",
        ".endr",
        "2:",
        "mov r8, rsp",
        "sub rsp, 24",
        ".cfi_adjust_cfa_offset 24",
        "mov [rsp], rdi",
        "mov [rsp + 8], rsi",
        "mov [rsp + 16], rdx",
        "call {dispatch}",
        "mov rdi, [rsp]",
        "mov rsi, [rsp + 8]",
        "mov rdx, [rsp + 16]",
        "add rsp, 24",
        ".cfi_adjust_cfa_offset -24",
        "test rax, rax",
        "jz 3f",
        "jmp rax",
        "3:",
        "ret",
        ".cfi_endproc",
        count = const MAX_ACTIONS,
        bytes = const TRAMPOLINE_BYTES,
        dispatch = sym dispatch,
    );
    #[cfg(target_arch = "aarch64")]
    naked_asm!(
        ".cfi_startproc",
        ".set .Lsigring_slot, 0",
        ".rept {count}",
        ".balign {bytes}",
        // bti c
        "hint 34",
        "mov w3, .Lsigring_slot",
        "b 2f",
        ".set .Lsigring_slot, .Lsigring_slot + 1",
        ".endr",
        "2:",
        "mov x4, sp",
        "stp x29, x30, [sp, -48]!",
        ".cfi_def_cfa_offset 48",
        ".cfi_offset x29, -48",
        ".cfi_offset x30, -40",
        "stp x0, x1, [sp, 16]",
        "str x2, [sp, 32]",
        "bl {dispatch}",
        "mov x16, x0",
        "ldp x0, x1, [sp, 16]",
        "ldr x2, [sp, 32]",
        "ldp x29, x30, [sp], 48",
        ".cfi_def_cfa_offset 0",
        ".cfi_restore x29",
        ".cfi_restore x30",
        "cbz x16, 3f",
        "br x16",
        "3:",
        "ret",
        ".cfi_endproc",
        count = const MAX_ACTIONS,
        bytes = const TRAMPOLINE_BYTES,
        dispatch = sym dispatch,
    );
}
