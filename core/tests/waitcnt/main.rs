//! Tests of the wait-counter decoder and tracker.

mod amd_faults;
#[path = "../common/mod.rs"]
mod common;
mod operands;
mod ordering;
mod syntax;
mod tracker;

use sigring_core::waitcnt::{Instruction, Target, Tracker};

/// Short names for operations whose operands do not matter.
fn spelled(text: &str) -> &str {
    match text {
        "load" => "global_load_b32 v1, v0, s[0:1]",
        "store" => "global_store_b32 v0, v1, s[0:1]",
        "lds" => "ds_load_b32 v1, v0",
        "scalar" => "s_load_b32 s0, s[0:1], 0x0",
        "flat" => "flat_load_b32 v2, v[0:1]",
        _ => text,
    }
}

/// Runs instructions that are separated by `|`. Operations are called A, B, C in order. The
/// result has what each wait retires, as in `vmcnt A B lgkmcnt C; -`.
fn answers(target: Target, code: &str) -> String {
    let mut tracker = Tracker::<64>::new();
    let mut letter = u32::from('A');
    let mut answers = Vec::new();
    for text in code.split('|') {
        let instruction = Instruction::decode(spelled(text.trim()), target).unwrap();
        let (mut words, mut last) = (Vec::new(), None);
        tracker.step(&instruction, letter, |retired| {
            if last.replace(retired.counter) != Some(retired.counter) {
                words.push(retired.counter.to_string());
            }
            words.push(char::from_u32(retired.id).unwrap().to_string());
        });
        letter += u32::from(instruction.is_operation());
        if instruction.is_wait() {
            answers.push(if words.is_empty() { "-".into() } else { words.join(" ") });
        }
    }
    answers.join("; ")
}

#[track_caller]
fn check(targets: &[Target], code: &str, expected: &str) {
    for &target in targets {
        assert_eq!(answers(target, code), expected, "{target}: {code}");
    }
}
