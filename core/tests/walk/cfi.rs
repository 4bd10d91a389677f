//! Call frame information: its rarer forms, and damage.

use proptest::{collection::vec, prelude::*};
use sigring_core::stack::{
    Arch, EhFrame, FrameSection, LiveMemory, Memory, RegisterSet, Registers, Rule, SliceMemory,
    walk,
};
use sigring_test_support::eh_frame::{AARCH64, CODE, Module, X86_64, module};

use crate::{common::seeded, steps::Words};

const HEADER: u64 = 0x4000;
const START: u64 = HEADER + CODE;
const ENTRY: Rule = Rule::stack_pointer_plus(8);

trait ModuleExt {
    fn memory(&self) -> SliceMemory<'_>;
    fn rule(&self, arch: Arch, address: u64) -> Rule;
    fn section(&self) -> FrameSection<'_>;
}

impl ModuleExt for Module {
    fn memory(&self) -> SliceMemory<'_> {
        SliceMemory::new(HEADER, &self.bytes)
    }

    fn rule(&self, arch: Arch, address: u64) -> Rule {
        EhFrame::new(HEADER).rule(arch, &mut self.memory(), address)
    }

    fn section(&self) -> FrameSection<'_> {
        FrameSection::eh_frame(HEADER + self.eh_frame as u64, &self.bytes[self.eh_frame..])
    }
}

fn x86_64(instructions: &[u8], offset: u64) -> Rule {
    module(X86_64, &[Some(instructions)]).rule(Arch::X86_64, START + offset)
}

/// The return address that `rule` finds, with the stack pointer at 0x8000 and `rbp` at 0x8100.
fn caller(rule: Rule, pc: u64, words: &[(u64, u64)]) -> u64 {
    let (registers, mut frames) = (Registers { pc, sp: 0x8000, fp: 0x8100, lr: 0 }, [0; 2]);
    let stack = &mut Words(words.iter().copied().collect());
    walk(Arch::X86_64, registers, stack, &mut |_| Some(rule), &mut frames);
    frames[1]
}

#[test]
fn a_remembered_state_comes_back_with_its_base() {
    let pushed = Rule::stack_pointer_plus(16).with_frame_pointer_at(-16);
    let instructions = [0x41, 0x0e, 16, 0x86, 2, 0x41, 0x0a, 0x0e, 8, 0xc6, 0x41, 0x0b];
    assert_eq!([0, 1, 2, 3].map(|at| x86_64(&instructions, at)), [ENTRY, pushed, ENTRY, pushed]);
    assert_eq!((x86_64(&[0x0a; 4], 0), x86_64(&[0x0a; 5], 0)), (ENTRY, Rule::UNSUPPORTED));
}

#[test]
fn the_usual_expressions_are_followed() {
    let plt = x86_64(&[0x0f, 11, 0x77, 8, 0x80, 0, 0x3f, 0x1a, 0x3b, 0x2a, 0x33, 0x24, 0x22], 0);
    let words =
        [(0x8000, 1), (0x8008, 2), (0x8028, 0x9000), (0x9000, 3), (0x80f8, 0xa008), (0xa000, 4)];
    assert_eq!([0x1a, 0x1b, 0x20].map(|pc| caller(plt, pc, &words)), [1, 2, 1]);
    let openssl = x86_64(&[0x0f, 5, 0x77, 0x28, 0x06, 0x23, 8], 0);
    assert_eq!(caller(openssl, 0, &words), 3);
    let realigned = x86_64(&[0x10, 6, 2, 0x76, 0, 0x0f, 3, 0x76, 0x78, 0x06], 0);
    assert_eq!(caller(realigned, 0, &words), 4);
}

#[test]
fn a_rule_that_takes_another_register_is_unsupported() {
    for instructions in [
        &[0x0d, 3][..],                      // The base is in rbx.
        &[0x09, 16, 5],                      // The return address is in rdi.
        &[0x09, 7, 8],                       // The stack pointer is in r8.
        &[0x0f, 4, 0x77, 8, 0x06, 0x06],     // Two loads.
        &[0x0e, 0x80, 0x80, 0x80, 0x80, 16], // A frame of 4 GiB.
        &[0x3f],                             // No such instruction.
    ] {
        assert_eq!(x86_64(instructions, 0), Rule::UNSUPPORTED, "{instructions:x?}");
    }
    assert_eq!(x86_64(&[0x07, 16], 0), Rule::ROOT);
}

#[test]
fn in_full_a_rule_may_take_any_register_that_is_known() {
    let caller = |instructions: &[u8], known: &[(u8, u64)]| {
        let module = module(X86_64, &[Some(instructions)]);
        let mut frame =
            RegisterSet::new(Arch::X86_64, Registers { pc: START, sp: 0x8000, fp: 0, lr: 0 });
        known.iter().for_each(|&(number, value)| frame.set(number, value));
        let stack = &mut Words([(0x8000, 1), (0x8018, 0x9000), (0x9000, 2), (0x8ff8, 3)].into());
        let caller = EhFrame::new(HEADER).caller(&mut module.memory(), &frame, stack)?;
        Some((caller.registers().pc, caller.registers().sp, caller.get(3), caller.get(0)))
    };
    // The base is in rbx, which is saved under the return address. Rax has no rule, and stays.
    assert_eq!(
        caller(&[0x0d, 3, 0x83, 2], &[(3, 0x9000), (0, 9)]),
        Some((2, 0x9008, Some(3), Some(9)))
    );
    assert_eq!(caller(&[0x0d, 3], &[]), None);
    // The return address is in rdi, and the stack pointer in r8.
    assert_eq!(
        caller(&[0x09, 16, 5, 0x09, 7, 8], &[(5, 7), (8, 64), (3, 5)]),
        Some((7, 64, Some(5), None))
    );
    // As in OpenSSL: *(rsp + 8 + r9 * 8) + 8.
    let indexed = [0x0f, 10, 0x77, 8, 0x79, 0, 0x38, 0x1e, 0x22, 0x06, 0x23, 8];
    assert_eq!(caller(&indexed, &[(9, 2)]), Some((2, 0x9008, None, None)));
}

#[test]
fn on_aarch64_only_the_kernels_trampoline_is_a_signal_frame() {
    let rule = |instructions: &[u8]| {
        let mut module =
            module(&[&[0x78, 30, 1, 0x1b, 0], &AARCH64[4..]].concat(), &[Some(instructions)]);
        // `zR` becomes `zRS`, into the room that the `nop` has made.
        let letters = module.eh_frame + 11;
        module.bytes[letters..letters + 7].copy_from_slice(&[b'S', 0, 1, 0x78, 30, 1, 0x1b]);
        module.rule(Arch::Aarch64, START)
    };
    assert_eq!(rule(&[0x0c, 29, 0, 0x9d, 0, 0x11, 30, 0x7f]), Rule::SIGNAL_FRAME);
    let switching =
        Rule::frame_pointer_plus(16).with_frame_pointer_at(-16).with_return_address_at(-8);
    assert_eq!(rule(&[0x0c, 29, 16, 0x9d, 2, 0x9e, 1]), switching);
}

#[test]
fn the_push_that_lazy_binding_forgets_on_aarch64_is_added() {
    let rule = module(AARCH64, &[Some(&[0x0e, 32, 0x11, 30, 0x7f])]).rule(Arch::Aarch64, START);
    assert_eq!(rule, Rule::stack_pointer_plus(48).with_return_address_at(-8));
}

#[test]
fn aarch64_may_sign_its_return_address() {
    let module = module(AARCH64, &[Some(&[0x44, 0x2d, 0x44, 0x0e, 32, 0x9d, 4, 0x9e, 3])]);
    let saved = Rule::stack_pointer_plus(32).with_frame_pointer_at(-32).with_return_address_at(-24);
    let rules = [4, 8].map(|at| module.rule(Arch::Aarch64, START + at));
    assert_eq!(rules, [Rule::stack_pointer_plus(0), saved]);
}

#[test]
fn every_function_is_found_also_behind_empty_ones() {
    let sizes: Vec<_> = (0..500).map(|n| [0x0e, 8 * (n % 15 + 1) as u8]).collect();
    let mut functions: Vec<_> = sizes.iter().map(|size| Some(&size[..])).collect();
    functions.splice(70..70, [None; 12]);
    let module = module(X86_64, &functions);
    for (start, size) in (START..).step_by(0x100).zip(&sizes) {
        for address in [start, start + 0xff] {
            assert_eq!(module.rule(Arch::X86_64, address).stack_offset(), Some(size[1].into()));
            let function = EhFrame::new(HEADER).function(&mut module.memory(), address);
            assert_eq!(function, Some(start..start + 0x100));
        }
    }
    for outside in [0, START - 1, START + 500 * 0x100, u64::MAX] {
        assert_eq!(module.rule(Arch::X86_64, outside), Rule::UNKNOWN);
        assert_eq!(EhFrame::new(HEADER).function(&mut module.memory(), outside), None);
    }
}

#[test]
fn a_trampoline_without_a_rule_is_known_by_its_code() {
    let x86_64 = [0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05];
    let aarch64 = [0xd280_1168_u32, 0xd400_0001].map(u32::to_le_bytes);
    for (arch, code, call) in
        [(Arch::X86_64, &x86_64[..], 7), (Arch::Aarch64, aarch64.as_flattened(), 4)]
    {
        let rule =
            |address| EhFrame::new(0).rule(arch, &mut SliceMemory::new(0x100, code), address);
        assert_eq!([0xff, 0x100, 0x100 + call].map(rule), [Rule::SIGNAL_FRAME; 3]);
        assert_eq!([0xfe, 0x10c].map(rule), [Rule::UNKNOWN; 2]);
    }
}

#[test]
fn a_module_that_is_gone_is_not_one_without_rules() {
    let rule = EhFrame::new(HEADER).rule(Arch::X86_64, &mut SliceMemory::new(0, &[]), START);
    assert_eq!(rule, Rule::UNREADABLE);
}

#[test]
fn a_damaged_function_is_counted_and_the_next_one_is_visited() {
    let module = module(X86_64, &[Some(&[0x44, 0x0b]), Some(&[])]);
    let mut rows = Vec::new();
    let visit =
        |row: std::ops::Range<u64>, rule| rows.push((row.start - START, row.end - START, rule));
    assert_eq!(module.section().visit_rows(Arch::X86_64, visit), 1);
    assert_eq!(rows, [(0, 4, ENTRY), (4, 0x100, Rule::UNSUPPORTED), (0x100, 0x200, ENTRY)]);
}

/// Endless memory, which repeats some bytes.
struct Repeating<'a>(&'a [u8], usize);

impl Memory for Repeating<'_> {
    fn read(&mut self, address: u64, into: &mut [u8]) -> bool {
        self.1 += 1;
        let start = (address.wrapping_sub(HEADER) % self.0.len() as u64) as usize;
        into.iter_mut().zip(self.0.iter().cycle().skip(start)).for_each(|(to, from)| *to = *from);
        true
    }
}

proptest! {
    #![proptest_config(seeded(3000))]

    #[test]
    fn damage_ends_in_a_bounded_number_of_reads(damage in vec((0..100usize, any::<u8>()), 1..4), at in 0..0x200u64) {
        let instructions = [0x41, 0x0e, 16, 0x86, 2, 0x0a, 0x42, 0x0f, 3, 0x76, 0x78, 0x06, 0x41, 0x0b];
        let mut module = module(X86_64, &[Some(&instructions), Some(&instructions)]);
        damage.into_iter().for_each(|(place, byte)| module.bytes[place] = byte);
        let mut endless = Repeating(&module.bytes, 0);
        EhFrame::new(HEADER).rule(Arch::X86_64, &mut endless, START + at);
        prop_assert!(endless.1 < 5000);
        module.section().visit_rows(Arch::X86_64, |row, _| assert!(!row.is_empty()));
    }
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn reading_in_place_gives_the_rules_that_copying_gives(
        programs in vec(vec(prop_oneof![0..0x10u8, any::<u8>()], 0..12), 0..70),
        cut in 0..40usize,
    ) {
        let functions: Vec<_> = programs.iter().map(|program| Some(&program[..])).collect();
        let bytes = module(X86_64, &functions).bytes;
        let bytes = &bytes[..bytes.len().saturating_sub(cut)];
        let header = bytes.as_ptr().expose_provenance() as u64;
        // SAFETY: the bytes outlive it.
        let mut in_place = unsafe { LiveMemory::new(header..header + bytes.len() as u64) };
        let (rules, mut copied) = (EhFrame::new(header), SliceMemory::new(header, bytes));
        for address in (CODE - 0x40..CODE + 0x100 * (functions.len() as u64 + 1)).step_by(0x40) {
            let address = header + address;
            prop_assert_eq!(
                rules.rule(Arch::X86_64, &mut in_place, address),
                rules.rule(Arch::X86_64, &mut copied, address)
            );
        }
    }
}
