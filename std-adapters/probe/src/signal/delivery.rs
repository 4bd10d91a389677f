//! Running one of the program's handlers on the stack, and with the mask, that the kernel would have
//! given it without us.
//!
//! The frame is copied to that stack. The original is then changed, so that the return from our
//! handler enters the program's: one system call sets its registers and its mask together, and no
//! frame of ours lies under it.

use core::{
    ffi::{c_int, c_void},
    mem, ptr,
    sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
};

use libc::siginfo_t;

use super::{
    alt_stack::{AltStack, SS_AUTODISARM},
    bit,
    context::{Context, RED_ZONE, has_shadow_stack},
    stacks::{self, SignalStack},
};
use crate::sys;

/// An alternate stack with this much to spare, beyond a frame, is taken to have room for a sample too.
const ROOMY_BYTES: usize = 128 << 10;
/// No flag of `sigaltstack`'s. With it in a frame, the kernel keeps our stack when the handler returns.
const NOT_TO_BE_RESTORED: c_int = 1 << 30;

/// The signals that clocks may send, as bits. It orders nothing.
pub static CLOCK_SIGNALS: AtomicU64 = AtomicU64::new(0);
/// Whether this process has Go's runtime. That asks the kernel for a thread's alternate stack, takes
/// ours for its own, and expects every handler to run there. It orders nothing.
pub static HAS_GO: AtomicBool = AtomicBool::new(false);

/// Whether the program can see our stacks, as it can where nothing is interposed. It may then have taken
/// one for its own, to handle a stack overflow on. It orders nothing.
pub static STACKS_ARE_VISIBLE: AtomicBool = AtomicBool::new(false);

/// A handler. It may take a fourth argument.
pub type Handler = unsafe extern "C" fn(c_int, *mut siginfo_t, *mut c_void, usize);

/// What the program has asked for.
#[derive(Clone, Copy)]
pub struct Action {
    pub handler: usize,
    pub argument: usize,
    pub flags: c_int,
    pub mask: u64,
}

/// Arranges for `action` to run when the calling handler returns. If the frame already lies where it
/// should, this only sets the mask, and returns the handler for the caller to call.
///
/// # Safety
///
/// The three arguments are the kernel's, signals are blocked, and `action` is the program's.
#[must_use]
pub unsafe fn deliver(
    action: Action,
    signal: c_int,
    info: *mut siginfo_t,
    context: Context,
) -> Option<Handler> {
    let (real, sp, frame) = (context.alt_stack(), context.stack_pointer(), context.frame_start());
    let ours = SignalStack::containing(frame);
    let itself = if action.flags & libc::SA_NODEFER == 0 { bit(signal) } else { 0 };
    let mask = interrupted_mask(context, ours) | action.mask | itself;
    let wants_alt_stack = action.flags & libc::SA_ONSTACK != 0;

    let has_switched = real.contains(frame) && !real.contains(sp);
    let needs_ours = HAS_GO.load(Relaxed)
        || wants_alt_stack && STACKS_ARE_VISIBLE.load(Relaxed) && context.has_faulted_on_stack();
    // A shadow stack allows one return from each signal, and a move takes two.
    if !has_switched || ours.is_none() && wants_alt_stack || needs_ours || has_shadow_stack() {
        // A sample's frame would go under this one, and the program's stack may have no room for it.
        let is_tight = ours.is_none()
            && real.contains(frame)
            && frame - real.start < ROOMY_BYTES + stacks::frame_bytes();
        let shield = if is_tight { CLOCK_SIGNALS.load(Relaxed) } else { 0 };
        sys::change_mask(libc::SIG_SETMASK, mask | shield);
        // SAFETY: a function ignores the registers of arguments that it does not take.
        return Some(unsafe { mem::transmute::<usize, Handler>(action.handler) });
    }

    let programs = ours.map_or(AltStack::DISABLED, SignalStack::program_stack);
    let disarms = programs.is_enabled() && programs.flags & SS_AUTODISARM != 0;
    let switches = wants_alt_stack && programs.is_enabled() && (disarms || !programs.contains(sp));
    let top = if switches { programs.top() } else { sp.wrapping_sub(RED_ZONE) };
    let shift = top.wrapping_sub(real.top()) & !63;
    if (switches || programs.contains(sp)) && !programs.contains(frame.wrapping_add(shift)) {
        // SAFETY: the fault ends the process, as the kernel does when a frame does not fit.
        unsafe { ptr::dangling_mut::<u8>().write_volatile(0) };
    }
    // SAFETY: the kernel would have written the frame there.
    let copy = unsafe { context.copy_frame(real.top(), shift) };
    let mut function = action.handler;
    if let Some(ours) = ours {
        copy.set_alt_stack(AltStack { flags: programs.flags | NOT_TO_BE_RESTORED, ..programs });
        if disarms {
            ours.set_program_stack(AltStack::DISABLED);
            function = call_and_rearm as *const () as usize;
        }
    }
    let (info, copied) = (info.addr().wrapping_add(shift), copy.as_ptr().addr());
    let arguments = [signal as usize, info, copied, action.argument, action.handler];
    context.enter(copy, real.top().wrapping_add(shift), function, arguments);
    context.set_mask(mask);
    None
}

/// Inside `sigsuspend` or `ppoll`, the mask in force is not the one to be restored.
fn interrupted_mask(context: Context, ours: Option<&SignalStack>) -> u64 {
    ours.and_then(|ours| ours.wait.interrupted_mask(context)).unwrap_or(context.mask())
}

/// The program's stack has `SS_AUTODISARM`, so it comes back when the handler returns.
unsafe extern "C" fn call_and_rearm(
    signal: c_int,
    info: *mut siginfo_t,
    context: *mut c_void,
    argument: usize,
    handler: Handler,
) {
    // SAFETY: `deliver` passes the program's handler, and a copy of the kernel's frame.
    let stack = unsafe {
        handler(signal, info, context, argument);
        Context::new(context).alt_stack()
    };
    // The kernel keeps a stack that the handler has set, if the frame is on it.
    let is_free = |ours: &&SignalStack| !ours.program_stack().contains(context.addr());
    if let Some(ours) = SignalStack::installed().filter(is_free) {
        ours.set_program_stack(AltStack { flags: stack.flags & !NOT_TO_BE_RESTORED, ..stack });
    }
}
