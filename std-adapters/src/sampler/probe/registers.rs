//! The general registers, numbered as DWARF numbers them.

pub use native::*;

pub type Registers = [u64; COUNT];

#[cfg(target_arch = "x86_64")]
mod native {
    use libc::*;

    pub const COUNT: usize = 17;
    pub const SP: usize = 7;
    pub const PC: usize = 16;
    /// Bytes below the stack pointer that a function may use.
    pub const RED_ZONE: usize = 128;

    #[inline]
    pub fn read(context: &mcontext_t) -> super::Registers {
        [
            REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_R8, REG_R9,
            REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP,
        ]
        .map(|register| context.gregs[register as usize] as u64)
    }
}

#[cfg(target_arch = "aarch64")]
mod native {
    pub const COUNT: usize = 33;
    pub const SP: usize = 31;
    pub const PC: usize = 32;
    /// Bytes below the stack pointer that a function may use.
    pub const RED_ZONE: usize = 0;

    #[inline]
    pub fn read(context: &libc::mcontext_t) -> super::Registers {
        core::array::from_fn(|index| match index {
            SP => context.sp,
            PC => context.pc,
            _ => context.regs[index],
        })
    }
}
