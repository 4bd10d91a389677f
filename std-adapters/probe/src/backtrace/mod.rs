//! A thread's call stack in one call, from anywhere: a signal handler, an allocator or a constructor.
//!
//! ```
//! use sigring_probe::backtrace;
//!
//! backtrace::init().expect("there is memory for the tables");
//! let mut frames = [0; 64];
//! let walk = backtrace::here(&mut frames);
//! assert_eq!(walk.stop, backtrace::Stop::Root);
//! let module = backtrace::locate(frames[0]).expect("the frame is in this program");
//! assert!(module.path().starts_with(b"/"));
//! ```
//!
//! It finds the stack's bounds and the modules by itself, interposes nothing, takes no lock, does not
//! allocate, cannot fault, and keeps `errno`. The thread must have been started by libc. A walk takes
//! about 3 KB of stack, and 6 KB where a rule has to be read in full.
//!
//! # System calls
//!
//! A walk of a thread's own stack, through modules that came with the program, makes none once it is
//! warm. Otherwise it may make these:
//!
//! | Call | When |
//! |---|---|
//! | `process_vm_readv`, `gettid` | Once for each library that `dlopen` loaded, to see that it is still there; for its rules; for another stack; in code with no rules |
//! | `rt_sigprocmask`, which changes nothing | To see that a page is readable: when the main thread's stack has grown, or `process_vm_readv` is refused |
//! | `openat`, `read`, `close`, `newfstatat` | To read `/proc/thread-self/maps`, for an address that is in no known module |
//! | `clock_gettime` | With those, and in generated code |

mod history;

use core::{
    arch::asm,
    ffi::c_void,
    fmt,
    ptr::{self, NonNull},
    sync::atomic::{AtomicPtr, Ordering},
};

use sigring_core::stack::{Arch, RegisterSet, Registers, RuleCache, StackTable, walk_from};
pub use sigring_core::stack::{Stop, Walk};

use crate::{
    code::{CodeMap, Lookup, ModuleTables},
    memory::Copied,
    signal::context::Context,
    stack::{StackMemory, Trust, WalkState},
    sys,
};
pub use history::Location;
use history::{History, NO_MODULE};

/// A frame's address has this many bits. See [`address`].
const ADDRESS_BITS: u32 = 48;

/// All-zero but for `code` is empty.
struct Tables {
    code: CodeMap,
    rules: RuleCache<{ 1 << 16 }>,
    /// Room for about 10,000 modules.
    descriptions: StackTable<{ 1 << 18 }>,
    history: History,
}

impl Tables {
    #[inline]
    fn by_module(&self) -> ModuleTables<'_> {
        ModuleTables { rules: &self.rules, descriptions: &self.descriptions, channel: None }
    }
}

static TABLES: AtomicPtr<Tables> = AtomicPtr::new(ptr::null_mut());

/// The system has refused the memory for the tables.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct InitError {
    /// The cause.
    pub errno: i32,
}

impl fmt::Display for InitError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot map the tables for backtraces (os error {})", self.errno)
    }
}

impl core::error::Error for InitError {}

/// Maps the tables, 6 MB of which little is touched, and lists the modules that are loaded. Later calls
/// only list them again: do that before a `chroot` or a sandbox hides `/proc`. It waits up to a second
/// for another thread that is listing them. **Not for handlers.**
///
/// A forked child goes on with the same tables. If a handler forks, the child must not return into a walk
/// that the handler has interrupted.
///
/// # Errors
/// If the memory cannot be mapped.
pub fn init() -> Result<(), InitError> {
    let tables = tables().map_or_else(create_tables, Ok).map_err(|errno| InitError { errno })?;
    tables.code.scan_in_turn(&tables.by_module(), &tables.history);
    Ok(())
}

#[inline]
fn tables() -> Option<&'static Tables> {
    // SAFETY: it is null, or set up and never unmapped. Acquire: pairs with the Release in `create_tables`.
    unsafe { TABLES.load(Ordering::Acquire).as_ref() }
}

fn create_tables() -> Result<&'static Tables, sys::Errno> {
    let code = CodeMap::new()?;
    let new: NonNull<Tables> =
        sys::map(size_of::<Tables>(), libc::PROT_READ | libc::PROT_WRITE, None)?.cast();
    // SAFETY: the mapping is new, and zeros are valid for all but `code`.
    unsafe {
        (&raw mut (*new.as_ptr()).code).write(code);
        // Release and Acquire: pair with each other, and with the load in `tables`.
        match TABLES.compare_exchange(
            ptr::null_mut(),
            new.as_ptr(),
            Ordering::Release,
            Ordering::Acquire,
        ) {
            Ok(_) => {
                libc::pthread_atfork(None, None, Some(after_fork));
                Ok(new.as_ref())
            }
            Err(earlier) => {
                (&raw mut (*new.as_ptr()).code).drop_in_place();
                sys::unmap(new.as_ptr().cast(), size_of::<Tables>());
                Ok(&*earlier)
            }
        }
    }
}

/// Another thread may have been walking or scanning the mappings, and would never finish in the child.
unsafe extern "C" fn after_fork() {
    // SAFETY: this is a new child's one thread, and `fork` is not for a handler that interrupts a walk.
    tables().inspect(|tables| unsafe { tables.code.recover_from_fork() });
}

/// The third argument of an `SA_SIGINFO` handler. Declare the handler to take a reference to this, and
/// it needs no `unsafe` to get a backtrace.
#[derive(Debug)]
#[repr(C)]
pub struct SignalContext {
    _opaque: core::cell::UnsafeCell<[u8; 0]>,
}

/// Writes the stack that a signal interrupted: its next instruction, then each return address outwards.
/// Before [`init`] it gives only the first. **Handler-safe.**
#[inline]
pub fn interrupted(context: &SignalContext, frames: &mut [u64]) -> Walk {
    let context = ptr::from_ref(context).cast::<c_void>();
    // SAFETY: only the kernel makes such a value.
    let (registers, context) =
        unsafe { (RegisterSet::from_context(context), Context::new(context.cast_mut())) };
    let trust = if context.has_faulted_on_stack() { Trust::Overflowed } else { Trust::LibcThread };
    walk(&registers, trust, frames)
}

/// Writes the calling function's stack, starting with that function. Before [`init`] it gives only the
/// first frame. **Handler-safe.**
#[inline(always)]
pub fn here(frames: &mut [u64]) -> Walk {
    let walk = from_registers(&own_registers(), frames);
    // Keeps this frame on the stack until then.
    core::hint::black_box(walk)
}

/// As [`here`], from registers of the calling thread's that a function further out has saved.
/// **Handler-safe.** For the C library, whose own frame is to be left out.
#[doc(hidden)]
#[inline]
pub fn from_registers(registers: &RegisterSet, frames: &mut [u64]) -> Walk {
    walk(registers, Trust::LibcThread, frames)
}

/// Those of the calling function, which must not return while they are in use.
#[doc(hidden)]
#[inline(always)]
pub fn own_registers() -> RegisterSet {
    let (pc, sp, fp, saved);
    // SAFETY: it only reads registers. Lazy binding's rule needs `rbx`.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!(
            "lea rax, [rip]", "mov rcx, rsp", "mov rdx, rbp", "mov rsi, rbx",
            out("rax") pc, out("rcx") sp, out("rdx") fp, out("rsi") saved, options(nomem, preserves_flags),
        );
        #[cfg(target_arch = "aarch64")]
        asm!(
            "adr x0, .", "mov x1, sp", "mov x2, x29", "mov x3, x30",
            out("x0") pc, out("x1") sp, out("x2") fp, out("x3") saved, options(nomem, preserves_flags),
        );
    }
    let mut registers = RegisterSet::new(Arch::NATIVE, Registers { pc, sp, fp, lr: saved });
    if cfg!(target_arch = "x86_64") {
        registers.set(3, saved);
    }
    registers
}

#[inline(never)]
fn walk(registers: &RegisterSet, trust: Trust, frames: &mut [u64]) -> Walk {
    let (state, kernel) = (WalkState::default(), Copied::CALLER);
    let stack = &mut StackMemory::new(registers.registers().sp, trust, kernel, &state);
    // The compiler then leaves the other architecture out of the loop.
    let Some(tables) = tables().filter(|_| registers.arch() == Arch::NATIVE) else {
        return walk_from(registers, stack, &mut |_| None, frames);
    };
    let by_module = tables.by_module();
    let mut code = Lookup::new(&tables.code, &by_module, &tables.history, (&state, kernel), drop);
    let walk = walk_from(registers, stack, &mut code, frames);
    let (has_marks, unknown_at) = (code.has_marks, code.first_unknown);
    drop(code);
    if has_marks || unknown_at.is_some() {
        add_marks(tables, frames.get_mut(..walk.len).unwrap_or_default(), unknown_at);
    }
    walk
}

/// The map may still have an unloaded library where the walk found the frame `unknown_at`.
#[cold]
fn add_marks(tables: &Tables, frames: &mut [u64], unknown_at: Option<usize>) {
    for (depth, frame) in frames.iter_mut().enumerate() {
        let inside = frame.wrapping_sub((depth > 0).into());
        let mark = tables
            .code
            .mark_at(inside, NO_MODULE)
            .filter(|_| unknown_at != Some(depth))
            .unwrap_or_else(|| tables.history.mark_for_no_module(inside));
        *frame = address(*frame) | u64::from(mark) << ADDRESS_BITS;
    }
}

/// A frame's address in this process.
///
/// A frame is just that address, unless it is in generated code, or another library has been there
/// before. Its top 16 bits then tell it from the others. **Handler-safe.**
#[inline]
pub const fn address(frame: u64) -> u64 {
    frame & ((1 << ADDRESS_BITS) - 1)
}

/// The file that a frame is in, even if that has been unloaded since. `None` for generated code.
///
/// A return address can lie in the next function, so pass it less one. The result is 4 KB large.
/// **Handler-safe.**
pub fn locate(frame: u64) -> Option<Location> {
    let tables = tables()?;
    tables.history.locate(frame, &tables.descriptions)
}
