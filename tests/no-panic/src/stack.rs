use sigring_core::stack::{
    Arch, EhFrame, FrameSection, LiveMemory, Memory, RegisterSet, Registers, Rule, SliceMemory,
};

use crate::keep;

pub fn link() {
    link! {
        |bits: u64| Rule::from_bits(bits).to_bits();
        |offset: i64| (Rule::stack_pointer_plus(offset), Rule::frame_pointer_plus(offset));
        |rule: Rule, at: i64| (rule.with_frame_pointer_at(at), rule.with_return_address_at(at));
        |rule: Rule| rule.stack_offset();
        |start: u64, bytes: &[u8], at: u64, into: &mut [u8]| {
            SliceMemory::new(start, bytes).read(at, into)
        };
        // SAFETY: it is never run.
        |start: u64, end: u64, at: u64| unsafe { LiveMemory::new(start..end) }.word(at);
        |memory: &mut LiveMemory, at: u64, into: &mut [u8]| memory.read(at, into);
        |arch: Arch, registers: Registers, stack: &mut SliceMemory, frames: &mut [u64]| {
            let mut code = |address| core::hint::black_box(Some(Rule::from_bits(address)));
            sigring_core::stack::walk(arch, registers, stack, &mut code, frames)
        };
        |arch: Arch, pc: u64, arguments: Option<[u64; 6]>| RegisterSet::blocked(arch, pc, pc, arguments);
        |set: &RegisterSet, stack: &mut SliceMemory, frames: &mut [u64]| {
            let mut code = |address| core::hint::black_box(Some(Rule::from_bits(address)));
            sigring_core::stack::walk_blocked(set, stack, &mut code, frames)
        };
        |header: u64, arch: Arch, memory: &mut SliceMemory, at: u64| {
            EhFrame::new(header).rule(arch, memory, at)
        };
        |frame: EhFrame, memory: &mut SliceMemory, at: u64| frame.function(memory, at);
        |rule: Rule| (rule.may_switch_stack(), rule.is_by_register());
        |arch: Arch, registers: Registers| RegisterSet::new(arch, registers).in_call();
        |set: &mut RegisterSet, number: u8| (set.set(number, 1), set.get(number), set.registers());
        |set: &RegisterSet| set.arch();
        |frame: EhFrame, memory: &mut SliceMemory, set: &RegisterSet, stack: &mut SliceMemory| {
            frame.caller(memory, set, stack)
        };
        |at: u64, bytes: &[u8]| (FrameSection::eh_frame(at, bytes), FrameSection::debug_frame(bytes));
        |section: FrameSection, arch: Arch| section.visit_rows(arch, |row, rule| keep((row, rule)));
    }
    #[cfg(target_os = "linux")]
    link_on_linux();
}

/// What a Cortex-M does not have.
#[cfg(target_os = "linux")]
fn link_on_linux() {
    use core::{ffi::c_void, ptr::NonNull};

    use sigring_core::{
        range::RangeTableView,
        stack::{LoadedCode, RuleCache, RuleCacheView},
    };

    link! {
        | | RuleCache::<8>::new();
        |capacity: usize| RuleCacheView::layout(capacity);
        // SAFETY: it is never run.
        |memory: NonNull<[u8]>, slots: usize| unsafe { RuleCacheView::attach(memory, slots) };
        |cache: &RuleCacheView| (cache.capacity(), cache.dropped());
        |cache: &RuleCacheView, module: u32, at: u64| cache.get(module, at);
        |cache: &RuleCacheView, module: u32, at: u64| cache.get_and_promote(module, at);
        |cache: &RuleCacheView, module: u32, at: u64| cache.get_at_home(module, at);
        |cache: &RuleCacheView, module: u32, at: u64, rule: Rule| cache.insert(module, at, rule);
        |bias: u64, headers: &[u8]| LoadedCode::ranges(bias, headers).for_each(keep);
        |modules: &RangeTableView, cache: &RuleCacheView, context: *const c_void, stack: &mut LiveMemory| {
            // SAFETY: it is never run.
            let (registers, mut code) =
                unsafe { (Registers::from_context(context), LoadedCode::new(modules.pin(), cache)) };
            sigring_core::stack::walk(Arch::NATIVE, registers, stack, &mut code, &mut [0; 64])
        };
        |code: &mut LoadedCode, context: *const c_void, stack: &mut LiveMemory| {
            // SAFETY: it is never run.
            let registers = unsafe { RegisterSet::from_context(context) };
            sigring_core::stack::walk_from(&registers, stack, code, &mut [0; 64])
        };
    }
}
