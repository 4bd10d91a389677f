//! A thread's alternate signal stack, as the kernel knows it.

use core::{arch::asm, ffi::c_int};

use crate::sys::{self, syscall};

pub const SS_AUTODISARM: c_int = 1 << 31;

/// A value for `sigaltstack`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct AltStack {
    pub start: usize,
    pub flags: c_int,
    pub size: usize,
}

const _: () = assert!(size_of::<AltStack>() == size_of::<libc::stack_t>());

impl AltStack {
    pub const DISABLED: Self = Self { start: 0, flags: libc::SS_DISABLE, size: 0 };

    pub fn is_enabled(self) -> bool {
        self.size != 0 && self.flags & libc::SS_DISABLE == 0
    }

    pub fn top(self) -> usize {
        self.start.wrapping_add(self.size)
    }

    /// Whether a stack pointer is on it.
    pub fn contains(self, sp: usize) -> bool {
        sp > self.start && sp - self.start <= self.size
    }

    /// The calling thread's, as the kernel has it.
    pub fn current() -> Self {
        let mut current = Self::DISABLED;
        // SAFETY: the call only fills `current`.
        let _ = unsafe { syscall!(SYS_sigaltstack, 0, &raw mut current) };
        current
    }

    /// Gives it to the kernel, even while the thread runs on the one before, which it returns.
    ///
    /// # Safety
    ///
    /// All signals are blocked, and the program could set this stack itself.
    pub unsafe fn replace_current(self) -> Option<Self> {
        let (new, mut old) = (self, Self::DISABLED);
        let result: isize;
        // SAFETY: the kernel refuses while the stack pointer is on the old stack, so that is zero for
        // the call. With signals blocked nothing uses it meanwhile.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            asm!(
                "xchg rdx, rsp", "syscall", "xchg rdx, rsp",
                inlateout("rax") libc::SYS_sigaltstack => result, in("rdi") &raw const new,
                in("rsi") &raw mut old, in("rdx") 0usize, out("rcx") _, out("r11") _,
            );
            #[cfg(target_arch = "aarch64")]
            asm!(
                "mov x9, sp", "mov sp, x2", "svc 0", "mov sp, x9",
                in("x8") libc::SYS_sigaltstack, inlateout("x0") &raw const new => result,
                in("x1") &raw mut old, in("x2") 0usize, out("x9") _,
            );
        }
        (result == 0).then_some(old)
    }
}
