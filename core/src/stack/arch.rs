//! What differs between the processors, and Linux's signal frames on them.

use super::Memory;

/// Whose stack it is. Either can be walked on any host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Arch {
    /// x86-64, with the System V calling convention.
    X86_64,
    /// aarch64, with addresses of up to 48 bits.
    Aarch64,
}

/// Where a walk starts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Registers {
    /// The next instruction.
    pub pc: u64,
    /// The stack pointer.
    pub sp: u64,
    /// The frame pointer: `rbp` or `x29`.
    pub fp: u64,
    /// The link register, `x30`. Unused on x86-64.
    pub lr: u64,
}

impl Registers {
    /// The interrupted registers, from a signal handler's third argument. **Handler-safe.**
    ///
    /// # Safety
    ///
    /// `context` points to a `ucontext_t`.
    #[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
    #[inline]
    pub unsafe fn from_context(context: *const core::ffi::c_void) -> Self {
        let start = context.expose_provenance() as u64;
        // SAFETY: only the registers are read, and the caller vouches for those.
        let mut memory = unsafe { super::LiveMemory::new(start..u64::MAX) };
        Arch::NATIVE.registers_in_context(&mut memory, start).unwrap_or_default()
    }
}

impl Arch {
    /// The architecture that this code was compiled for.
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    pub const NATIVE: Self =
        if cfg!(target_arch = "x86_64") { Self::X86_64 } else { Self::Aarch64 };

    pub(super) const X86_64_PC: u8 = 16;
    pub(super) const AARCH64_LR: u8 = 30;

    /// DWARF's number for the stack pointer.
    #[inline]
    pub(super) const fn sp_number(self) -> u8 {
        if matches!(self, Self::X86_64) { 7 } else { 31 }
    }

    #[inline]
    pub(super) const fn fp_number(self) -> u8 {
        if matches!(self, Self::X86_64) { 6 } else { 29 }
    }

    /// Where a signal's context is, given the stack pointer in its trampoline.
    pub(super) const fn context_above(self, sp: u64) -> u64 {
        sp.wrapping_add(if matches!(self, Self::Aarch64) { 128 } else { 0 })
    }

    #[inline]
    pub(super) fn registers_in_context(
        self,
        memory: &mut impl Memory,
        context: u64,
    ) -> Option<Registers> {
        let mut at = |offset| memory.word(context.wrapping_add(offset));
        Some(match self {
            Self::X86_64 => Registers { fp: at(120)?, sp: at(160)?, pc: at(168)?, lr: 0 },
            Self::Aarch64 => Registers { fp: at(416)?, lr: at(424)?, sp: at(432)?, pc: at(440)? },
        })
    }

    /// Whether `address` is in the two instructions that call `rt_sigreturn`, or just before them.
    /// aarch64's kernel, musl and Go give their trampolines no rule.
    pub(super) fn is_trampoline(self, memory: &mut dyn Memory, address: u64) -> bool {
        let (code, second): (&[u8], u64) = match self {
            Self::X86_64 => (&[0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05], 7),
            Self::Aarch64 => (&[0x68, 0x11, 0x80, 0xd2, 0x01, 0, 0, 0xd4], 4),
        };
        let mut buffer = [0; 9];
        let Some(found) = buffer.get_mut(..code.len()) else { return false };
        [address.wrapping_add(1), address, address.wrapping_sub(second)]
            .into_iter()
            .any(|start| memory.read(start, found) && found == code)
    }

    /// A return address without its pointer-authentication code.
    #[inline(always)]
    pub(super) fn strip(self, address: u64) -> u64 {
        if self == Self::X86_64 {
            return address;
        }
        // A kernel with fewer address bits signs more of them, which only the processor knows.
        #[cfg(target_arch = "aarch64")]
        let address = {
            let mut stripped = address;
            // SAFETY: `xpaclri` changes only x30, and does nothing on processors without it.
            unsafe {
                core::arch::asm!("hint #7", inout("x30") stripped, options(nomem, nostack, pure));
            }
            stripped
        };
        address & ((1 << 48) - 1)
    }
}
