//! The code of a process's own modules.

use sigring_core::{
    range::{Range, RangeTable},
    stack::{Arch, Code, LoadedCode, Rule, RuleCache},
};
use sigring_test_support::eh_frame::{AARCH64, CODE, X86_64, module};

#[test]
fn program_headers_give_the_readable_segments() {
    let header = |kind: u64, flags: u64, start, size| [kind | flags << 32, 1, start, 2, 3, size, 4];
    let headers = [
        header(1, 4, 0, 0x800),
        header(1, 5, 0x1000, 0x900),
        header(1, 0, 0x2000, 0x100),
        header(2, 6, 0x3000, 0x100),
        header(0x6474_e550, 4, 0x600, 0x20),
    ];
    let bytes: Vec<u8> =
        headers.as_flattened().iter().flat_map(|word| word.to_le_bytes()).collect();
    let data = Range { start: 0x7000, size: 0x800, id: LoadedCode::DATA };
    let code = Range { start: 0x8000, size: 0x900, id: 0x7600 };
    assert!(LoadedCode::ranges(0x7000, &bytes).eq([data, code]));
    assert!(LoadedCode::ranges(0x7000, &bytes[..4 * 56]).eq([data, Range { id: 0, ..code }]));
}

#[test]
fn a_rule_is_cached_until_the_next_publication() {
    let common = if Arch::NATIVE == Arch::X86_64 { X86_64 } else { AARCH64 };
    let mut memory = vec![0; CODE as usize + 0x200];
    let start = memory.as_mut_ptr().expose_provenance() as u64;
    let mut load = |size| {
        let bytes = module(common, &[Some(&[0x0e, size])]).bytes;
        memory[..bytes.len()].copy_from_slice(&bytes);
    };
    let (table, cache) = (RangeTable::<2>::new(), RuleCache::<8>::new());
    // SAFETY: the ranges lie in `memory`.
    let rule = |offset| unsafe { LoadedCode::new(table.pin(), &cache) }.rule(start + offset);
    assert_eq!(rule(CODE), None);

    let mut publisher = table.publisher().unwrap();
    publisher.insert(Range { start, size: 0x100, id: LoadedCode::DATA }).unwrap();
    publisher.insert(Range { start: start + CODE, size: 0x200, id: start }).unwrap();
    publisher.publish().unwrap();
    load(16);
    assert_eq!(rule(CODE), Some(Rule::stack_pointer_plus(16)));
    assert_eq!([0, CODE + 0x100, CODE + 0x200].map(rule), [None, Some(Rule::UNKNOWN), None]);
    load(32);
    assert_eq!(rule(CODE), Some(Rule::stack_pointer_plus(16)));
    publisher.publish().unwrap();
    assert_eq!(rule(CODE), Some(Rule::stack_pointer_plus(32)));

    // A header that points outside the ranges leads to no read there.
    publisher.remove(start);
    publisher.publish().unwrap();
    assert_eq!(rule(CODE), Some(Rule::UNREADABLE));
}
