//! The trap flag: while it is set, the CPU raises `SIGTRAP` after each instruction.

use std::{arch::asm, cell::Cell, hint::black_box, mem, ptr};

use super::process::{self, Verdict};

const TRAP_FLAG: i64 = 1 << 8;
const RED_ZONE: u32 = 128;
const SYSCALL: [u8; 2] = [0x0f, 0x05];
/// An operation that is still running after this many instructions is waiting for somebody.
pub const BUDGET: u32 = 8_000;

/// Whether the interrupted operation goes on being stepped.
pub type OnStep = &'static dyn Fn(u32) -> bool;

/// A stepped call.
#[derive(Clone, Copy, Default)]
struct Frame {
    steps: u32,
    /// The stack pointer before the call.
    base: i64,
    /// How far below that it has been.
    stack: u32,
    made_system_call: bool,
    on_step: Option<OnStep>,
}

/// How the next [`stepped`] call runs.
#[derive(Clone, Copy, Default)]
pub enum Mode {
    #[default]
    Free,
    Counted,
    /// Counts every later call too, and keeps the highest count.
    Longest,
    Interrupted(OnStep),
}

thread_local! {
    static MODE: Cell<Mode> = const { Cell::new(Mode::Free) };
    static FRAME: Cell<Option<Frame>> = const { Cell::new(None) };
    static COUNTED: Cell<u32> = const { Cell::new(0) };
    static STACK: Cell<u32> = const { Cell::new(0) };
}

/// Runs `operation` with its [`stepped`] part in `mode`, and returns how many instructions of that
/// part were stepped.
pub fn run(mode: Mode, operation: impl FnOnce()) -> u32 {
    MODE.set(mode);
    COUNTED.set(0);
    STACK.set(0);
    operation();
    MODE.take();
    COUNTED.get()
}

/// The bytes of stack that the stepped part of the last [`run`] took, with the red zone.
pub fn stack_used() -> u32 {
    STACK.get()
}

/// Marks the call under test. Whatever surrounds it is bookkeeping, which no handler interrupts.
#[inline(always)]
pub fn stepped<R>(call: impl FnOnce() -> R) -> R {
    let mode = MODE.take();
    let on_step = match mode {
        Mode::Free => return opaque(call, 0),
        Mode::Counted | Mode::Longest => None,
        Mode::Interrupted(on_step) => Some(on_step),
    };
    let base;
    // SAFETY: it only reads a register.
    unsafe { asm!("mov {}, rsp", out(reg) base) };
    FRAME.set(Some(Frame { base, on_step, ..Frame::default() }));
    let result = opaque(call, TRAP_FLAG);
    let mut frame = FRAME.take().unwrap();
    if frame.made_system_call {
        process::exit(Verdict::SystemCall);
    }
    if let Mode::Longest = mode {
        MODE.set(mode);
        frame.steps = frame.steps.max(COUNTED.get());
    }
    COUNTED.set(frame.steps);
    STACK.set(frame.stack + RED_ZONE);
    result
}

/// Calls with `flag` set. The compiler can neither fold the arguments in nor move the work out.
#[inline(never)]
fn opaque<R>(call: impl FnOnce() -> R, flag: i64) -> R {
    let mut call = Some(call);
    let call = black_box(&mut call);
    // SAFETY: it changes only the trap flag, for which `install` has set a handler.
    unsafe { asm!("pushfq", "or [rsp], {}", "popfq", in(reg) flag) };
    let result = black_box(call.take().map(|call| call()));
    // SAFETY: as above.
    unsafe { asm!("pushfq", "btr qword ptr [rsp], 8", "popfq") };
    result.unwrap()
}

pub fn install() {
    // SAFETY: a zeroed action is valid, and `on_trap` has the signature that `SA_SIGINFO` asks for.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        action.sa_sigaction = on_trap as *const () as usize;
        // Handlers are stepped too.
        action.sa_flags = libc::SA_SIGINFO | libc::SA_NODEFER;
        assert_eq!(libc::sigaction(libc::SIGTRAP, &action, ptr::null_mut()), 0);
    }
}

extern "C" fn on_trap(_: i32, _: *mut libc::siginfo_t, context: &mut libc::ucontext_t) {
    let registers = &mut context.uc_mcontext.gregs;
    let mut frame = FRAME.take().expect("a trap outside a stepped call");
    let next = registers[libc::REG_RIP as usize] as *const [u8; 2];
    // SAFETY: code is readable, and no function ends its mapping with a one-byte instruction.
    frame.made_system_call |= unsafe { next.read() } == SYSCALL;
    let pointer = registers[libc::REG_RSP as usize];
    frame.stack = frame.stack.max((frame.base - pointer) as u32);
    frame.steps += 1;
    if frame.steps > BUDGET {
        process::exit(Verdict::Hang);
    }
    if frame.on_step.is_some_and(|on_step| !on_step(frame.steps)) {
        registers[libc::REG_EFL as usize] &= !TRAP_FLAG;
    }
    FRAME.set(Some(frame));
}

pub fn is_stepping() -> bool {
    FRAME.get().is_some()
}
