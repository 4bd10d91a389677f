//! Every general register of a frame, for the rules that need more than [`Registers`] has.

use super::{Arch, Memory, Registers};

/// DWARF numbers them 0 to 16 on x86-64, and 0 to 31 on aarch64.
pub(super) const COLUMNS: usize = 32;

/// A frame's general registers by their DWARF numbers, each of which may be unknown. Every method is
/// **Handler-safe.**
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RegisterSet {
    pub(super) arch: Arch,
    pub(super) pc: u64,
    /// `pc` is a return address, and not the next instruction of a frame that a signal interrupted.
    pub(super) is_in_call: bool,
    /// A bit for each register.
    known: u32,
    values: [u64; COLUMNS],
}

impl RegisterSet {
    /// A set in which only these are known.
    #[inline]
    pub fn new(arch: Arch, registers: Registers) -> Self {
        let mut set = Self::empty(arch, registers.pc);
        set.set(arch.sp_number(), registers.sp);
        set.set(arch.fp_number(), registers.fp);
        if arch == Arch::Aarch64 {
            set.set(Arch::AARCH64_LR, registers.lr);
        }
        set
    }

    /// A set for [`walk_blocked`](super::walk_blocked), from the numbers in a blocked thread's
    /// `/proc/PID/task/TID/syscall`. `arguments` are those of its system call, if it is in one.
    pub fn blocked(arch: Arch, pc: u64, sp: u64, arguments: Option<[u64; 6]>) -> Self {
        let mut set = Self::empty(arch, pc);
        set.set(arch.sp_number(), sp);
        let numbers = if arch == Arch::X86_64 { [5, 4, 1, 10, 8, 9] } else { [0, 1, 2, 3, 4, 5] };
        for (number, value) in numbers.into_iter().zip(arguments.into_iter().flatten()) {
            set.set(number, value);
        }
        set
    }

    #[inline]
    pub(super) fn empty(arch: Arch, pc: u64) -> Self {
        Self { arch, pc, is_in_call: false, known: 0, values: [0; COLUMNS] }
    }

    /// All of the interrupted registers, from a signal handler's third argument.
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
        Self::in_context(Arch::NATIVE, &mut memory, start).unwrap_or(Self::empty(Arch::NATIVE, 0))
    }

    #[inline]
    pub(super) fn in_context(arch: Arch, memory: &mut impl Memory, context: u64) -> Option<Self> {
        /// The kernel's order, from `r8`, in DWARF's numbers.
        const X86_64: [u8; 16] = [8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7];
        let (first, count) = if arch == Arch::X86_64 { (40, 16) } else { (184, 32) };
        let mut word = |index: u8| memory.word(context.wrapping_add(first + 8 * u64::from(index)));
        let mut set = Self::empty(arch, word(count)?);
        for index in 0..count {
            let number = X86_64.get(usize::from(index)).filter(|_| arch == Arch::X86_64);
            set.set(*number.unwrap_or(&index), word(index)?);
        }
        Some(set)
    }

    /// The same registers, where `pc` is a return address: those of a function's caller.
    #[must_use]
    #[inline]
    pub fn in_call(self) -> Self {
        Self { is_in_call: true, ..self }
    }

    /// A register, if it is known.
    #[inline]
    pub fn get(&self, number: u8) -> Option<u64> {
        if (self.arch, number) == (Arch::X86_64, Arch::X86_64_PC) {
            return Some(self.pc);
        }
        let value = self.values.get(usize::from(number))?;
        (self.known >> number & 1 != 0).then_some(*value)
    }

    /// Makes a register known. A number past the general registers is ignored.
    #[inline]
    pub fn set(&mut self, number: u8, value: u64) {
        if let Some(place) = self.values.get_mut(usize::from(number)) {
            *place = value;
            self.known |= 1 << number;
        }
    }

    /// The four that most rules make do with. One that is not known is zero.
    #[inline]
    pub fn registers(&self) -> Registers {
        let get = |number| self.get(number).unwrap_or(0);
        let lr = if self.arch == Arch::Aarch64 { get(Arch::AARCH64_LR) } else { 0 };
        Registers {
            pc: self.pc,
            sp: get(self.arch.sp_number()),
            fp: get(self.arch.fp_number()),
            lr,
        }
    }

    /// The architecture that they are of. **Handler-safe.**
    #[inline]
    pub fn arch(&self) -> Arch {
        self.arch
    }

    /// The address whose rule holds for the frame.
    #[inline]
    pub(super) fn rule_address(&self) -> u64 {
        self.pc.wrapping_sub(self.is_in_call.into())
    }
}
