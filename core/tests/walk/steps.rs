//! Each kind of step, and each reason to stop.

use std::collections::BTreeMap;

use proptest::{collection::vec, prelude::*};
use sigring_core::stack::{
    Arch::{self, Aarch64, X86_64},
    LiveMemory, Memory, Registers, Rule, SliceMemory, Stop, walk,
};

use crate::common::seeded;

const FRAME: Rule = Rule::frame_pointer_plus(16).with_frame_pointer_at(-16);

/// Only these words can be read.
pub struct Words(pub BTreeMap<u64, u64>);

impl Memory for Words {
    fn read(&mut self, address: u64, into: &mut [u8]) -> bool {
        self.0.get(&address).map(|word| into.copy_from_slice(&word.to_le_bytes())).is_some()
    }
}

/// Function `n` has the addresses from `0x100 * (n + 1)`, and `rules[n]`. The walk starts at 0x110.
fn run(
    arch: Arch,
    [sp, fp, lr]: [u64; 3],
    rules: &[Rule],
    words: &[(u64, u64)],
) -> (Vec<u64>, Stop, usize) {
    let mut code = |address: u64| rules.get((address >> 8).checked_sub(1)? as usize).copied();
    let (mut stack, mut frames) = (Words(words.iter().copied().collect()), [0; 8]);
    let walk = walk(arch, Registers { pc: 0x110, sp, fp, lr }, &mut stack, &mut code, &mut frames);
    (frames[1..walk.len].to_vec(), walk.stop, walk.frame_pointer_steps)
}

#[test]
fn a_saved_frame_pointer_serves_a_later_frame() {
    let rules = [Rule::stack_pointer_plus(32).with_frame_pointer_at(-24), FRAME, Rule::ROOT];
    let words = [(0x8008, 0x9000), (0x8018, 0x210), (0x9008, 0x310)];
    assert_eq!(run(X86_64, [0x8000, 7, 0], &rules, &words), (vec![0x210, 0x310], Stop::Root, 0));
}

#[test]
fn an_epilogue_keeps_the_frame_pointer_that_it_has_popped() {
    let rules = [Rule::stack_pointer_plus(8).with_frame_pointer_at(-16), FRAME, Rule::ROOT];
    let words = [(0x8000, 0x210), (0x9008, 0x310)];
    assert_eq!(run(X86_64, [0x8000, 0x9000, 0], &rules, &words).0, [0x210, 0x310]);
}

#[test]
fn a_frame_may_take_a_gigabyte() {
    const SIZE: i64 = 1 << 30;
    let rule = Rule::stack_pointer_plus(SIZE);
    assert_eq!(rule.stack_offset(), Some(SIZE));
    let words = [(0x8000 + SIZE as u64 - 8, 0x210), (0x8008, 0x220)];
    assert_eq!(run(X86_64, [0x8000, 0, 0], &[rule, Rule::ROOT], &words).0, [0x210]);
    let far_end = rule.with_return_address_at(8 - SIZE);
    assert_eq!(run(Aarch64, [0x8000, 0, 0], &[far_end, Rule::ROOT], &words).0, [0x220]);
}

#[test]
fn what_does_not_fit_is_unsupported_and_stops_the_walk() {
    for rule in [
        Rule::stack_pointer_plus(12),
        Rule::stack_pointer_plus(1 << 32),
        Rule::frame_pointer_plus(i64::MIN),
        Rule::stack_pointer_plus(1 << 20).with_frame_pointer_at(-(1 << 19)),
        Rule::stack_pointer_plus(16).with_return_address_at(i64::MAX),
    ] {
        assert_eq!(rule, Rule::UNSUPPORTED);
    }
    assert_eq!(Rule::ROOT.with_frame_pointer_at(-16), Rule::ROOT);
    assert_eq!((FRAME.stack_offset(), Rule::UNKNOWN.stack_offset()), (None, None));
    let chain = [(0x8000, 0), (0x8008, 0x210)];
    for rule in [Rule::UNSUPPORTED, Rule::UNREADABLE, Rule::from_bits(u64::MAX)] {
        let found = run(X86_64, [0x8000, 0x8000, 0], &[rule, Rule::ROOT], &chain);
        assert_eq!(found, (vec![], Stop::Unsupported, 0));
    }
}

#[test]
fn frame_pointers_lead_through_code_without_rules_and_back() {
    let rules = [Rule::UNKNOWN, Rule::UNKNOWN, Rule::stack_pointer_plus(24), Rule::ROOT];
    let words = [(0x8010, 0x8040), (0x8018, 0x210), (0x8040, 1), (0x8048, 0x310), (0x8060, 0x410)];
    let found = run(X86_64, [0x8000, 0x8010, 0], &rules, &words);
    assert_eq!(found, (vec![0x210, 0x310, 0x410], Stop::Root, 2));
}

#[test]
fn a_frame_pointer_has_to_check_out() {
    for arch in [X86_64, Aarch64] {
        let step = |fp, return_address| {
            let words = [(fp, fp), (fp + 8, return_address)];
            run(arch, [0x8000, fp, 0], &[Rule::UNKNOWN], &words)
        };
        assert_eq!(step(0x8004, 0x120), (vec![], Stop::NoRule, 0), "misaligned");
        assert_eq!(step(0x7ff8, 0x120), (vec![], Stop::NoRule, 0), "lower");
        assert_eq!(step(0, 0x120), (vec![], Stop::NoRule, 0), "null");
        assert_eq!(step(0x8000, 0x999), (vec![], Stop::NotCode, 1), "not code");
        assert_eq!(step(0x8000, 0x120), (vec![0x120], Stop::NoRule, 1), "a cycle");
        assert_eq!(step(0x8000, 0), (vec![], Stop::Root, 1), "the chain's end");
        assert_eq!(run(arch, [0x8000, 0x8000, 0], &[Rule::UNKNOWN], &[]).1, Stop::NoRule);
    }
}

#[test]
fn a_caller_may_be_on_a_lower_stack_and_not_among_the_frames_walked() {
    let words = [(0x3000, 0), (0x3008, 0x210), (0x3010, 0x310)];
    for first in [Rule::SWITCHES_STACK, FRAME] {
        let rules = [first, Rule::stack_pointer_plus(8), Rule::ROOT];
        let found = run(X86_64, [0x8000, 0x3000, 0], &rules, &words);
        assert_eq!(found, (vec![0x210, 0x310], Stop::Root, 0));
    }
    let cycle = [(0x8010, 0x8020), (0x8018, 0x120), (0x8020, 0x8010), (0x8028, 0x130)];
    let found = run(X86_64, [0x8000, 0x8010, 0], &[FRAME], &cycle);
    assert_eq!(found, (vec![0x120, 0x130], Stop::OutsideStack, 0));
}

#[test]
fn the_link_register_serves_only_an_interrupted_frame() {
    let leaf = Rule::stack_pointer_plus(0);
    let signed = 0x003f_0000_0000_0210;
    let found = run(Aarch64, [0x8000, 0, signed], &[leaf, Rule::stack_pointer_plus(16)], &[]);
    assert_eq!(found, (vec![0x210], Stop::Unsupported, 0));
}

#[test]
fn aarch64_finds_its_stack_pointer_again_after_a_frame_pointer_step() {
    // Both frames have their record at the bottom, under 48 bytes of locals.
    let ruled = Rule::stack_pointer_plus(64).with_frame_pointer_at(-64).with_return_address_at(-56);
    let no_record = Rule::stack_pointer_plus(64).with_return_address_at(-56);
    let words = [(0x8000, 0x8040), (0x8008, 0x210), (0x8018, 0x320), (0x8048, 0x310)];
    let found =
        |rule| run(Aarch64, [0x8000, 0x8000, 0], &[Rule::UNKNOWN, rule, Rule::ROOT], &words);
    assert_eq!(found(ruled), (vec![0x210, 0x310], Stop::Root, 1));
    assert_eq!(found(no_record), (vec![0x210], Stop::Unsupported, 1));
}

#[test]
fn code_is_asked_once_for_each_frame_and_exactly_after_a_signal() {
    let x86_64 = [(0x8000, 0x200), (0x8080, 0), (0x80a8, 0x3000), (0x80b0, 0x300), (0x3000, 0x400)];
    let aarch64 = [(0x8228, 0), (0x8230, 0x400), (0x8238, 0x3000), (0x8240, 0x300)];
    for (arch, words) in [(X86_64, &x86_64[..]), (Aarch64, &aarch64)] {
        let leaf = Rule::stack_pointer_plus(8);
        let rules = [leaf, Rule::SIGNAL_FRAME, leaf, Rule::ROOT];
        for (room, stop) in [(0, Stop::Full), (3, Stop::Full), (4, Stop::Root)] {
            let (mut asked, mut frames) = (Vec::new(), [0; 4]);
            let mut code = |address| {
                asked.push(address);
                Some(rules[asked.len() - 1])
            };
            let registers = Registers { pc: 0x100, sp: 0x8000, fp: 0, lr: 0x200 };
            let stack = &mut Words(words.iter().copied().collect());
            let walk = walk(arch, registers, stack, &mut code, &mut frames[..room]);
            assert_eq!((walk.len, walk.stop), (room, stop));
            assert_eq!(frames[..room], [0x100, 0x200, 0x300, 0x400][..room]);
            assert_eq!(asked, [0x100, 0x1ff, 0x300, 0x3ff][..room]);
        }
    }
}

#[test]
fn an_innermost_frame_outside_the_code_is_kept() {
    assert_eq!(run(X86_64, [0x8000, 0, 0], &[], &[]), (vec![], Stop::NotCode, 0));
}

#[test]
fn memory_is_read_whole_or_not_at_all() {
    let bytes: Vec<u8> = (0..64).collect();
    let start = bytes.as_ptr().expose_provenance() as u64;
    // SAFETY: `bytes` outlives it.
    let mut live = unsafe { LiveMemory::new(start + 8..start + 29) };
    for memory in [&mut live as &mut dyn Memory, &mut SliceMemory::new(start + 8, &bytes[8..29])] {
        for (at, len) in (0..32).flat_map(|at| (1..24).map(move |len| (at, len))) {
            let (mut read, is_inside) = (vec![0; len], at >= 8 && at + len <= 29);
            assert_eq!(memory.read(start + at as u64, &mut read), is_inside);
            assert!(!is_inside || read == bytes[at..at + len]);
            if len == 8 {
                let word = is_inside.then(|| u64::from_le_bytes(read.try_into().unwrap()));
                assert_eq!(memory.word(start + at as u64), word);
            }
        }
        assert_eq!((memory.word(0), memory.word(u64::MAX - 3)), (None, None));
    }
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn any_rules_on_any_stack_end_within_the_room(
        is_x86: bool,
        start in prop_oneof![Just(0), Just(u64::MAX - 255)],
        words in vec(0..40u64, 32),
        rules in vec((0..7u64, -4..8i64, any::<u64>(), any::<bool>()), 16),
    ) {
        let stack: Vec<_> = words.iter().map(|word| start.wrapping_add(word * 8).to_le_bytes()).collect();
        let mut asked = 0;
        let mut code = |_| {
            let (kind, offset, noise, is_wild) = rules[asked];
            asked += 1;
            let tame = kind << 32 | (offset * 8) as u32 as u64 | noise & 0x003c_00f0 << 32;
            Some(Rule::from_bits(if is_wild && kind == 6 { noise } else { tame }))
        };
        let registers = Registers { pc: 1, sp: start, fp: start + 16, lr: 2 };
        let stack = &mut SliceMemory::new(start, stack.as_flattened());
        let walk = walk(if is_x86 { X86_64 } else { Aarch64 }, registers, stack, &mut code, &mut [0; 16]);
        prop_assert_eq!(walk.len, asked);
    }
}

/// A sanitizer puts red zones around the local, and would report an ordinary read of them.
#[test]
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
fn live_memory_reads_what_lies_between_a_stacks_variables() {
    let local = std::hint::black_box([7u64; 2]);
    let start = local.as_ptr().expose_provenance() as u64;
    // SAFETY: the test's callers have more frames than that above it.
    let mut stack = unsafe { LiveMemory::new(start..start + 35) };
    assert!(stack.read(start, &mut [0; 35]) && stack.word(start + 16).is_some());
    assert_eq!(stack.word(start + 8), Some(7));
}
