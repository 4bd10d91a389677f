//! Any bytes as `.eh_frame_hdr`, `.eh_frame` and `.debug_frame`, and as one function's instructions.
//! Nothing panics or runs on, and a look-up gives the rule that a visit of every row gives.
#![no_main]

use libfuzzer_sys::fuzz_target;
use sigring_core::stack::{Arch, EhFrame, FrameSection, RegisterSet, Registers, Rule, SliceMemory};
use sigring_test_support::eh_frame;

fn read_anyhow(arch: Arch, bytes: &[u8]) {
    for header in [8, u64::MAX - bytes.len() as u64 / 2] {
        let (eh_frame, memory) = (EhFrame::new(header), &mut SliceMemory::new(header, bytes));
        for address in [0, header.wrapping_add(eh_frame::CODE + 9), u64::MAX] {
            eh_frame.rule(arch, memory, address);
            let frame = RegisterSet::new(arch, Registers { pc: address, sp: 8, fp: 16, lr: 24 });
            eh_frame.caller(memory, &frame, &mut SliceMemory::new(0, bytes));
            assert!(eh_frame.function(memory, address).is_none_or(|it| it.contains(&address)));
        }
        for section in [FrameSection::eh_frame(header, bytes), FrameSection::debug_frame(bytes)] {
            let mut rows = 0;
            section.visit_rows(arch, |_, _| rows += 1);
            assert!(rows <= bytes.len());
        }
    }
}

fuzz_target!(|bytes: &[u8]| {
    for (arch, common) in [(Arch::X86_64, eh_frame::X86_64), (Arch::Aarch64, eh_frame::AARCH64)] {
        read_anyhow(arch, bytes);

        let mut module = eh_frame::module(common, &[None, Some(bytes)]);
        let (memory, mut next) = (&mut SliceMemory::new(8, &module.bytes), 8 + eh_frame::CODE);
        let section = &module.bytes[module.eh_frame..];
        let mut check = |address, rule: Rule| {
            assert_eq!(EhFrame::new(8).rule(arch, memory, address), rule);
        };
        FrameSection::eh_frame(8 + module.eh_frame as u64, section).visit_rows(
            arch,
            |row, rule| {
                assert_eq!(std::mem::replace(&mut next, row.end), row.start, "a gap between rows");
                check(row.end - 1, rule);
            },
        );
        assert_eq!(next, 8 + eh_frame::CODE + 0x100);

        read_anyhow(arch, &module.bytes);

        // A valid module with a few bytes changed gets further than any bytes do.
        for &[place, byte] in bytes.as_chunks().0.iter().take(3) {
            let len = module.bytes.len();
            module.bytes[usize::from(place) % len] = byte;
        }
        read_anyhow(arch, &module.bytes);
        read_anyhow(arch, &module.bytes[module.eh_frame..]);
    }
});
