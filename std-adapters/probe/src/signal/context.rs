//! The frame that the kernel writes for a signal. All that differs between the processors is here.

use core::{
    ffi::{c_long, c_void},
    ptr,
};

use super::alt_stack::AltStack;

/// Bytes below the stack pointer that a function may use.
pub const RED_ZONE: usize = if cfg!(target_arch = "x86_64") { 128 } else { 0 };

/// Whether the processor keeps a second copy of this thread's return addresses.
#[inline]
pub(super) fn has_shadow_stack() -> bool {
    let mut answer = u64::from(cfg!(target_arch = "aarch64"));
    // SAFETY: where there is none, `rdsspq` and `chkfeat` do nothing.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        core::arch::asm!("rdsspq {}", inout(reg) answer, options(nomem, nostack));
        #[cfg(target_arch = "aarch64")]
        core::arch::asm!("hint 40", inout("x16") answer, options(nomem, nostack));
    }
    answer != u64::from(cfg!(target_arch = "aarch64"))
}

/// A handler's third argument. What is changed in it takes effect when the handler returns.
#[derive(Clone, Copy)]
pub struct Context(*mut libc::ucontext_t);

/// A system call that the interrupted code has just come back from.
pub struct FinishedCall {
    /// Not known on x86-64, where the result has replaced it.
    pub number: Option<c_long>,
    /// On aarch64 the result has replaced the first.
    pub arguments: [u64; 4],
    pub result: isize,
    pub return_address: u64,
}

impl Context {
    /// # Safety
    ///
    /// `context` came from the kernel, and the value is used only until that handler returns.
    #[inline]
    pub unsafe fn new(context: *mut c_void) -> Self {
        Self(context.cast())
    }

    #[inline]
    pub fn as_ptr(self) -> *mut c_void {
        self.0.cast()
    }

    /// The mask that the kernel will restore.
    pub fn mask(self) -> u64 {
        // SAFETY: by `new`. The kernel's set is one word.
        unsafe { (&raw const (*self.0).uc_sigmask).cast::<u64>().read() }
    }

    pub fn set_mask(self, mask: u64) {
        // SAFETY: as in `mask`.
        unsafe { (&raw mut (*self.0).uc_sigmask).cast::<u64>().write(mask) }
    }

    /// The thread's alternate stack when the signal came.
    #[inline]
    pub fn alt_stack(self) -> AltStack {
        // SAFETY: by `new`, and the two types have one layout.
        unsafe { (&raw const (*self.0).uc_stack).cast::<AltStack>().read() }
    }

    pub fn set_alt_stack(self, stack: AltStack) {
        // SAFETY: as in `alt_stack`.
        unsafe { (&raw mut (*self.0).uc_stack).cast::<AltStack>().write(stack) }
    }

    /// Whether the thread's last fault was so near its stack pointer that the stack may have overflowed.
    #[inline]
    pub fn has_faulted_on_stack(self) -> bool {
        self.last_fault_address().abs_diff(self.stack_pointer() as u64) < 64 << 10
    }

    #[inline]
    fn machine(self) -> *mut libc::mcontext_t {
        // SAFETY: by `new`.
        unsafe { &raw mut (*self.0).uc_mcontext }
    }

    /// Copies the frame, which ends at `top`, by `shift` bytes.
    ///
    /// # Safety
    ///
    /// The copy may overwrite what is there. `shift` is a multiple of 64.
    pub(super) unsafe fn copy_frame(self, top: usize, shift: usize) -> Self {
        let start = self.frame_start();
        let moved = |address: usize| ptr::with_exposed_provenance_mut(address.wrapping_add(shift));
        // SAFETY: the caller's promise. A program's `memcpy` may be a sanitizer's, or not yet bound.
        unsafe {
            for address in (start..top & !7).step_by(8) {
                let word = ptr::with_exposed_provenance::<u64>(address).read_volatile();
                <*mut u64>::write_volatile(moved(address), word);
            }
            let copy = Self(moved(self.0.addr()).cast());
            copy.shift_pointers(shift);
            copy
        }
    }
}

#[cfg(target_arch = "x86_64")]
impl Context {
    #[inline]
    fn register(self, number: libc::c_int) -> u64 {
        // SAFETY: by `new`.
        unsafe { (*self.machine()).gregs[number as usize] as u64 }
    }

    fn set_register(self, number: libc::c_int, value: u64) {
        // SAFETY: by `new`.
        unsafe { (*self.machine()).gregs[number as usize] = value as i64 }
    }

    #[inline]
    pub fn stack_pointer(self) -> usize {
        self.register(libc::REG_RSP) as usize
    }

    /// The stack pointer with which the kernel enters the handler.
    pub(super) fn frame_start(self) -> usize {
        self.0.expose_provenance() - 8
    }

    fn last_fault_address(self) -> u64 {
        self.register(libc::REG_CR2)
    }

    /// It can also be wrong, if the registers only happen to look so.
    #[inline]
    pub fn finished_call(self) -> Option<FinishedCall> {
        use libc::{REG_R10, REG_RAX, REG_RCX, REG_RDI, REG_RDX, REG_RIP, REG_RSI};
        let return_address = self.register(REG_RIP);
        // The `syscall` instruction leaves its return address there.
        (self.register(REG_RCX) == return_address).then(|| FinishedCall {
            number: None,
            arguments: [REG_RDI, REG_RSI, REG_RDX, REG_R10].map(|it| self.register(it)),
            result: self.register(REG_RAX) as isize,
            return_address,
        })
    }

    /// Has the [finished call](Self::finished_call), which was `number`, made again.
    pub fn restart_call(self, number: c_long) {
        self.set_register(libc::REG_RAX, number as u64);
        self.set_register(libc::REG_RIP, self.register(libc::REG_RIP) - 2);
    }

    unsafe fn shift_pointers(self, shift: usize) {
        // SAFETY: by `new`.
        let state = unsafe { &mut (*self.machine()).fpregs };
        if !state.is_null() {
            *state = state.map_addr(|address| address.wrapping_add(shift));
        }
    }

    /// Makes the return from this handler enter `function` as the kernel enters a handler, on the
    /// frame `copy`, which ends at `_top`.
    pub(super) fn enter(self, copy: Self, _top: usize, function: usize, arguments: [usize; 5]) {
        use libc::{REG_CSGSFS, REG_EFL, REG_R8, REG_RCX, REG_RDI, REG_RDX, REG_RSI};
        const TRAP_DIRECTION_AND_RESUME: u64 = 0x100 | 0x400 | 0x1_0000;
        const GS_AND_FS: u64 = 0xffff_ffff << 16;

        let registers = [REG_RDI, REG_RSI, REG_RDX, REG_RCX, REG_R8].into_iter().zip(arguments);
        registers.for_each(|(number, value)| self.set_register(number, value as u64));
        self.set_register(libc::REG_RAX, 0);
        self.set_register(libc::REG_RIP, function as u64);
        self.set_register(libc::REG_RSP, copy.frame_start() as u64);
        self.set_register(REG_EFL, self.register(REG_EFL) & !TRAP_DIRECTION_AND_RESUME);
        let (code, stack): (u64, u64);
        // SAFETY: the instructions only read registers, and the state is the kernel's, by `new`.
        unsafe {
            core::arch::asm!("mov {:e}, cs", "mov {:e}, ss", out(reg) code, out(reg) stack, options(nomem, nostack));
            if let Some(state) = (*self.machine()).fpregs.as_mut() {
                (state.cwd, state.swd, state.ftw, state.mxcsr) = (0x37f, 0, 0, 0x1f80);
            }
        }
        // The interrupted code may be 32-bit, as under Wine.
        self.set_register(REG_CSGSFS, self.register(REG_CSGSFS) & GS_AND_FS | code | stack << 48);
    }
}

#[cfg(target_arch = "aarch64")]
impl Context {
    #[inline]
    pub fn stack_pointer(self) -> usize {
        // SAFETY: by `new`.
        unsafe { (*self.machine()).sp as usize }
    }

    /// The stack pointer with which the kernel enters the handler.
    pub(super) fn frame_start(self) -> usize {
        self.0.expose_provenance() - size_of::<libc::siginfo_t>()
    }

    fn last_fault_address(self) -> u64 {
        // SAFETY: by `new`.
        unsafe { (*self.machine()).fault_address }
    }

    /// Nothing shows whether there was a call, so this is what the registers would then mean.
    #[inline]
    pub fn finished_call(self) -> Option<FinishedCall> {
        // SAFETY: by `new`.
        let libc::mcontext_t { regs, pc, .. } = unsafe { &*self.machine() };
        Some(FinishedCall {
            number: Some(regs[8] as c_long),
            arguments: [0, regs[1], regs[2], regs[3]],
            result: regs[0] as isize,
            return_address: *pc,
        })
    }

    /// The records of further registers, each of which starts with a magic number and its size.
    fn first_record(self) -> *mut u32 {
        const OFFSET: usize = 288;
        self.machine().wrapping_byte_add(OFFSET).cast()
    }

    /// Among those that lie in the context itself.
    fn find_record(self, magic: u32) -> Option<*mut u32> {
        let mut record = self.first_record();
        // SAFETY: by `new`, and the kernel ends the list with zeros.
        unsafe {
            while *record != 0 && *record != magic {
                record = record.byte_add(*record.add(1) as usize);
            }
            (*record == magic).then_some(record)
        }
    }

    unsafe fn shift_pointers(self, shift: usize) {
        const EXTRA_CONTEXT: u32 = 0x4558_5401;
        if let Some(record) = self.find_record(EXTRA_CONTEXT) {
            // SAFETY: that record has the address of further ones.
            let rest = unsafe { &mut *record.add(2).cast::<usize>() };
            *rest = rest.wrapping_add(shift);
        }
    }

    /// Makes the return from this handler enter `function` as the kernel enters a handler, on the
    /// frame `copy`, which ends at `top`.
    pub(super) fn enter(self, copy: Self, top: usize, function: usize, arguments: [usize; 5]) {
        const PERMISSION_OVERLAY: u32 = 0x504f_4530;
        const SPECULATION_AND_TIMING: u64 = 1 << 12 | 1 << 24;

        /// Unwinders know it by its last two instructions, as they do the kernel's.
        #[unsafe(naked)]
        unsafe extern "C" fn restorer() {
            core::arch::naked_asm!("nop", "mov x8, {}", "svc 0", const libc::SYS_rt_sigreturn);
        }
        // SAFETY: by `new`. The first record has the vector registers. The kernel needs only that and the
        // permission overlay's, and without the others the handler starts outside streaming mode.
        unsafe {
            let machine = &mut *self.machine();
            machine.regs[..5].copy_from_slice(&arguments.map(|it| it as u64));
            machine.regs[29] = (top as u64 - 16) & !15;
            machine.regs[30] = restorer as *const () as u64 + 4;
            (machine.sp, machine.pc) = (copy.frame_start() as u64, function as u64);
            machine.pstate &= SPECULATION_AND_TIMING;
            let first = self.first_record();
            let mut end = first.byte_add(*first.add(1) as usize).cast::<[u64; 2]>();
            if let Some(overlay) = self.find_record(PERMISSION_OVERLAY) {
                end.write(overlay.cast::<[u64; 2]>().read());
                end = end.add(1);
            }
            end.write([0; 2]);
        }
    }
}
