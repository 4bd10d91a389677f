//! Walking a stack.

use core::ffi::c_void;

use sigring_core::stack::{
    self, Arch, Code, LiveMemory, LoadedCode, Memory, Registers, Rule, Stop,
};

use crate::{
    argument::{array, array_mut, checked, input, list, output, same_layout},
    object::shared,
    range_table::{sigring_range, sigring_range_table},
    rule::{sigring_rule, sigring_rule_cache},
    status::{Result, sigring_status, sigring_status::*, status},
};

/// The architecture that the library was compiled for. Either can be walked on any host.
pub const SIGRING_ARCH_NATIVE: u32 = 0;
pub const SIGRING_ARCH_X86_64: u32 = 1;
pub const SIGRING_ARCH_AARCH64: u32 = 2;

pub(crate) fn architecture(arch: u32) -> Result<Arch> {
    match arch {
        SIGRING_ARCH_NATIVE => Ok(Arch::NATIVE),
        SIGRING_ARCH_X86_64 => Ok(Arch::X86_64),
        SIGRING_ARCH_AARCH64 => Ok(Arch::Aarch64),
        _ => Err(SIGRING_ERROR_INVALID),
    }
}

/// Where a walk starts. `lr` is aarch64's link register.
#[repr(C)]
pub struct sigring_registers {
    pub pc: u64,
    pub sp: u64,
    pub fp: u64,
    pub lr: u64,
}

same_layout!(sigring_registers, Registers, pc, sp, fp, lr);

/// Fills all of `into` from `address` and returns true, or returns false.
pub type sigring_read_fn = Option<
    unsafe extern "C" fn(context: *mut c_void, address: u64, into: *mut c_void, len: usize) -> bool,
>;

/// What a call may read: the addresses from `start` and below `end`. With a null `read` it reads
/// them itself, so they must stay mapped meanwhile.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct sigring_memory {
    pub start: u64,
    pub end: u64,
    pub read: sigring_read_fn,
    pub context: *mut c_void,
}

/// A `sigring_memory` that its giver has vouched for.
pub(crate) struct Readable(sigring_memory, LiveMemory);

/// # Safety
/// `memory` follows the header's rules, and its type's, while the result is in use.
pub(crate) unsafe fn readable(memory: *const sigring_memory) -> Result<Readable> {
    // SAFETY: the contracts are the same. The range is read only if there is no callback.
    unsafe { input(memory).map(|given| Readable(given, LiveMemory::new(given.start..given.end))) }
}

impl Memory for Readable {
    fn read(&mut self, address: u64, into: &mut [u8]) -> bool {
        let sigring_memory { start, end, read, context } = self.0;
        let Some(read) = read else { return self.1.read(address, into) };
        let is_inside = (start..end).contains(&address) && into.len() as u64 <= end - address;
        // SAFETY: the callback follows the header's rules, and `into` has that length.
        is_inside && unsafe { read(context, address, into.as_mut_ptr().cast(), into.len()) }
    }

    #[inline(always)]
    fn word(&mut self, address: u64) -> Option<u64> {
        if self.0.read.is_none() {
            return self.1.word(address);
        }
        let mut bytes = [0; 8];
        self.read(address, &mut bytes).then(|| u64::from_le_bytes(bytes))
    }
}

/// Sets the rule at `address` and returns true, or returns false if that is not executable code.
/// It is called once for each frame, in order: with the next instruction for the innermost frame
/// and for one that a signal interrupted, and otherwise with the return address less one.
pub type sigring_code_fn = Option<
    unsafe extern "C" fn(context: *mut c_void, address: u64, rule: *mut sigring_rule) -> bool,
>;

/// Why a walk ended. All but the first mean that the stack is cut. Later versions may add more.
#[repr(i32)]
pub enum sigring_stop {
    /// The stack is whole: the last frame's return address is undefined, or in `sigring_walk` null.
    SIGRING_STOP_ROOT = 0,
    /// There are more frames than room for them.
    SIGRING_STOP_FULL = 1,
    /// The last frame has no rule, and its frame pointer does not check out.
    SIGRING_STOP_NO_RULE = 2,
    /// The last frame's rule leads to memory that cannot be read, or back into the frames walked.
    SIGRING_STOP_OUTSIDE_STACK = 3,
    /// The next frame, or the innermost one, is not in executable code.
    SIGRING_STOP_NOT_CODE = 4,
    /// The last frame's rule cannot be followed.
    SIGRING_STOP_UNSUPPORTED = 5,
}

/// What a walk found.
#[repr(C)]
pub struct sigring_walked {
    /// How many frames it wrote.
    pub len: usize,
    pub stop: sigring_stop,
    /// How many steps had no rule to go by, but the frame pointer or a return address near the top of
    /// the stack. Each may have passed over a caller.
    pub frame_pointer_steps: usize,
}

/// The interrupted registers, from the `ucontext_t` that is a signal handler's third argument.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_registers_from_context(
    context: *const c_void,
    registers: *mut sigring_registers,
) -> sigring_status {
    status(|| {
        // SAFETY: the header's rules, by which the context is whole.
        unsafe {
            output(registers.cast())?.set(Registers::from_context(checked(context)?.as_ptr()))
        };
        Ok(())
    })
}

/// The body of both walks.
///
/// # Safety
/// The pointers follow the header's rules.
#[inline(always)]
unsafe fn walk(
    arch: Arch,
    registers: *const sigring_registers,
    stack: *const sigring_memory,
    code: &mut impl Code,
    (frames, capacity): (*mut u64, usize),
    walked: *mut sigring_walked,
) -> Result {
    use sigring_stop::*;

    // SAFETY: the header's rules. The frames are only written.
    let (registers, mut stack, frames, walked) = unsafe {
        (input(registers.cast())?, readable(stack)?, array_mut(frames, capacity)?, output(walked)?)
    };
    let walk = stack::walk(arch, registers, &mut stack, code, frames);
    let stop = match walk.stop {
        Stop::Root => SIGRING_STOP_ROOT,
        Stop::Full => SIGRING_STOP_FULL,
        Stop::NoRule => SIGRING_STOP_NO_RULE,
        Stop::OutsideStack => SIGRING_STOP_OUTSIDE_STACK,
        Stop::NotCode => SIGRING_STOP_NOT_CODE,
        _ => SIGRING_STOP_UNSUPPORTED,
    };
    walked.set(sigring_walked {
        len: walk.len,
        stop,
        frame_pointer_steps: walk.frame_pointer_steps,
    });
    Ok(())
}

/// Writes a stack into `frames`: the program counter, then each return address outwards. It trusts
/// neither the stack nor the rules. A cut stack is a success, and `walked` says why it ended.
///
/// **Handler-safe**, if the callbacks are.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_walk(
    arch: u32,
    registers: *const sigring_registers,
    stack: *const sigring_memory,
    code: sigring_code_fn,
    context: *mut c_void,
    frames: *mut u64,
    capacity: usize,
    walked: *mut sigring_walked,
) -> sigring_status {
    status(|| {
        let (arch, code) = (architecture(arch)?, code.ok_or(SIGRING_ERROR_NULL)?);
        let mut code = |address| {
            let mut rule = 0;
            // SAFETY: the callback follows the header's rules.
            unsafe { code(context, address, &mut rule) }.then_some(Rule::from_bits(rule))
        };
        // SAFETY: the header's rules.
        unsafe { walk(arch, registers, stack, &mut code, (frames, capacity), walked) }
    })
}

/// The id of a range that is readable and holds no code. A range of code has for its id the address
/// of its module's `.eh_frame_hdr`, or zero if it has none, as for JIT code.
pub const SIGRING_LOADED_CODE_DATA: u64 = u64::MAX;

const _: () = assert!(SIGRING_LOADED_CODE_DATA == LoadedCode::DATA);

/// Lists the ranges that `sigring_loaded_code_walk` needs of a module, from the `dlpi_addr`,
/// `dlpi_phdr` and `dlpi_phnum` that `dl_iterate_phdr` gives. After `TOO_SMALL`, `len` is the
/// capacity needed.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_loaded_code_ranges(
    bias: u64,
    program_headers: *const c_void,
    count: usize,
    ranges: *mut sigring_range,
    capacity: usize,
    len: *mut usize,
) -> sigring_status {
    status(|| {
        // SAFETY: the header's rules. An `Elf64_Phdr` has 56 bytes.
        let (headers, ranges) = unsafe {
            (array::<[u8; 56]>(program_headers.cast(), count)?, list(ranges.cast(), capacity, len)?)
        };
        ranges.fill(LoadedCode::ranges(bias, headers.as_flattened()))
    })
}

/// Like `sigring_walk`, through the code of this process's own `modules`. A rule that `cache` lacks
/// is evaluated on the spot. Every published range must stay mapped until the call returns, and no
/// other process may use the cache in this way.
///
/// **Handler-safe**, if the stack's callback is.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_loaded_code_walk(
    modules: *mut sigring_range_table,
    cache: *mut sigring_rule_cache,
    registers: *const sigring_registers,
    stack: *const sigring_memory,
    frames: *mut u64,
    capacity: usize,
    walked: *mut sigring_walked,
) -> sigring_status {
    // SAFETY: the header's rules, and what this function asks of the ranges.
    status(|| unsafe {
        let mut code = LoadedCode::new(shared(modules)?.pin(), shared(cache)?);
        walk(Arch::NATIVE, registers, stack, &mut code, (frames, capacity), walked)
    })
}
