//! Any text through the instruction parser, on each target. A comment or the mnemonic's letter case
//! changes nothing, and the tracker agrees with `Instruction::fate` on what each wait retires.
//! Registers stay in range, and read back as they print.
#![no_main]

use libfuzzer_sys::fuzz_target;
use sigring_core::waitcnt::{
    Fate, Instruction, Lane, Operands, Registers, Target, Tracker, VgprBanks,
};

const TARGETS: [Target; 5] =
    [Target::Gfx9, Target::Gfx10, Target::Gfx11, Target::Gfx12, Target::Gfx1250];
const LINES: u32 = 64;

fn is_outside_word(c: char) -> bool {
    c != '_' && !c.is_ascii_alphanumeric()
}

fn check_registers(line: &str, target: Target, banks: Option<VgprBanks>) {
    let decoded = match banks {
        Some(banks) => Operands::decode_with_banks(line, target, banks),
        None => Operands::decode(line, target),
    };
    let operands = match decoded {
        Ok(operands) => operands,
        Err(error) => return assert!(line.contains(error.text())),
    };
    let late = operands.late_write().map(|write| write.registers());
    for registers in operands.uses().flatten().chain(operands.overwrites()).chain(late) {
        assert!(!registers.units().is_empty() && registers.units().end <= Registers::UNITS);
        let printed = format!("s_mov_b32 {registers}");
        let read_back = Vec::from_iter(Operands::decode(&printed, target).unwrap().uses());
        assert_eq!(read_back, [Ok(registers)], "{line:?}");
    }
}

fn follow(text: &str, target: Target) {
    let mut tracker = Tracker::<{ LINES as usize }>::new();
    let mut pending: Vec<(u32, Lane, u8)> = Vec::new();
    for (id, line) in (0..LINES).zip(text.lines()) {
        let has_banks = target == Target::Gfx1250 && id % 2 == 0;
        check_registers(line, target, has_banks.then(|| VgprBanks::new(!(id as u8 * 3))));
        let decoded = Instruction::decode(line, target);
        let (mnemonic, operands) = line.split_at(line.find(is_outside_word).unwrap_or(line.len()));
        let shouted = format!("\t{}{operands} ; s_waitcnt 0", mnemonic.to_ascii_uppercase());
        assert_eq!(decoded.ok(), Instruction::decode(&shouted, target).ok(), "{line:?}");
        let instruction = match decoded {
            Ok(instruction) => instruction,
            Err(error) => {
                assert!(line.contains(error.text()) && !error.to_string().is_empty());
                continue;
            }
        };

        let (mut retired, mut expected) = (Vec::new(), Vec::new());
        tracker.step(&instruction, id, |one| retired.push((one.id, one.counter.name())));
        pending.retain_mut(|(id, lane, younger)| {
            let fate = instruction.fate(*lane, *younger);
            match fate {
                Fate::Pending(now) => *younger = now,
                Fate::Retired => expected.push((*id, lane.counter().name())),
                _ => {}
            }
            matches!(fate, Fate::Pending(_))
        });
        pending.extend(instruction.lanes().map(|lane| (id, lane, 0)));
        retired.sort_unstable();
        expected.sort_unstable();
        assert_eq!((retired, tracker.len()), (expected, pending.len()), "{line:?}");
    }
}

fuzz_target!(|text: &str| {
    Target::from_name(text);
    TARGETS.into_iter().for_each(|target| follow(text, target));
});
