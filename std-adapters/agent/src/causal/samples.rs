//! What a sample tells the accounting: which targets are on the stack, and whether the thread spins.

use core::{cell::Cell, sync::atomic::AtomicU64};

use sigring_core::stack::{Memory, RegisterSet};
use sigring_probe::{
    causal::mix,
    handler::{Probe, SampleObserver},
    memory::Copied,
    shm::record::Frame,
    signal::context::{Context, RED_ZONE},
};

use super::Thread;

fn targets_on(probe: &Probe<'_>, frames: &[u64]) -> u64 {
    let targets_at = |word: &u64| match Frame::from_word(*word) {
        Frame::Module { module, address } => {
            probe.channel.rows.find(&probe.channel.module(module).targets, address)
        }
        _ => 0,
    };
    frames.iter().map(targets_at).fold(0, |all, targets| all | targets)
}

/// One signal of a thread's clock.
pub struct Sample<'a> {
    pub thread: &'a Thread,
    pub context: Context,
}

impl SampleObserver for Sample<'_> {
    fn wants_sample(&self) -> bool {
        self.thread.delays.wants_sample()
    }

    fn see(&self, frames: &[u64], nanos: u64) {
        let Thread { delays, probe, spins } = self.thread;
        let spacing = probe.settings.spacing();
        let times = ((nanos + spacing / 2) / spacing).clamp(1, 8) as u8;
        let spun = if spins.is_spinning(self.context) { nanos } else { 0 };
        delays.see(targets_on(probe, frames), times, spun);
    }

    fn after_sample(&self) {
        self.thread.delays.after_sample();
    }
}

/// The targets on the calling thread's stack, and the counter of the sleeps with that stack.
pub fn walk_own_stack<'a>(probe: &Probe<'a>) -> (u64, Option<&'a AtomicU64>) {
    struct Walk<'p, 'a>(&'p Probe<'a>, Cell<(u64, Option<&'a AtomicU64>)>);

    impl SampleObserver for Walk<'_, '_> {
        fn see(&self, frames: &[u64], _: u64) {
            let counter = self.0.channel.causal.slept_in(frames.iter().copied());
            self.1.set((targets_on(self.0, frames), Some(counter)));
        }
    }

    let walk = Walk(probe, Cell::new((0, None)));
    probe.note_own_stack(&walk);
    walk.1.get()
}

/// A thread spins if it is at the processor's hint for that, or if nothing has changed since its last sample.
#[derive(Default)]
pub struct SpinDetector {
    last_state: Cell<u64>,
}

impl SpinDetector {
    fn is_spinning(&self, context: Context) -> bool {
        // SAFETY: a context is a handler's third argument.
        let registers = unsafe { RegisterSet::from_context(context.as_ptr()) }.registers();
        let mut memory = Copied::CALLER;
        // Unoptimized code keeps a loop's counter on the stack.
        let (mut code, mut locals) = ([0; 8], [0; 256]);
        memory.read(registers.pc.wrapping_sub(4), &mut code);
        if is_spin_hint(code) {
            return true;
        }
        // The same call, made again, has the same registers.
        if is_after_system_call(code) {
            return false;
        }
        memory.read(registers.sp.wrapping_sub(RED_ZONE as u64), &mut locals);
        let locals = locals.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word));
        let state = locals.fold(hash_registers(context), mix);
        self.last_state.replace(state) == state
    }
}

/// `code` has four bytes on each side of the interrupted address.
fn is_spin_hint(code: [u8; 8]) -> bool {
    if cfg!(target_arch = "x86_64") {
        const PAUSE: [u8; 2] = [0xf3, 0x90];
        code[2..4] == PAUSE || code[4..6] == PAUSE
    } else {
        // yield, wfe and isb.
        let mut words = code.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word));
        words.any(|word| matches!(word, 0xd503_203f | 0xd503_205f | 0xd503_3fdf))
    }
}

fn is_after_system_call(code: [u8; 8]) -> bool {
    let instruction: &[u8] =
        if cfg!(target_arch = "x86_64") { &[0x0f, 0x05] } else { &[1, 0, 0, 0xd4] };
    code[..4].ends_with(instruction)
}

/// The general registers, without the address and the flags.
fn hash_registers(context: Context) -> u64 {
    // SAFETY: a context is a handler's third argument.
    let machine = unsafe { &(*context.as_ptr().cast::<libc::ucontext_t>()).uc_mcontext };
    #[cfg(target_arch = "x86_64")]
    let registers = machine.gregs[..libc::REG_RIP as usize].iter().map(|it| *it as u64);
    #[cfg(target_arch = "aarch64")]
    let registers = machine.regs.iter().copied();
    registers.fold(0, mix)
}
