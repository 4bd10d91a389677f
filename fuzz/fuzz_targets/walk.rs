//! Any stack, walked by the rules of a cache with any content. Each walk ends, reads only its stack,
//! and asks for one rule a frame.
#![no_main]

use arbitrary::Arbitrary;
use libfuzzer_sys::fuzz_target;
use sigring_core::stack::{
    Arch, Code, LiveMemory, Memory as _, RegisterSet, Registers, Rule, RuleCacheView, SliceMemory,
    Stop, walk, walk_blocked,
};
use sigring_fuzz::{Memory, Number};

/// A word, which often points into the stack.
#[derive(Arbitrary, Clone, Copy, Debug)]
enum Word {
    OnStack(u8),
    Number(Number),
}

#[derive(Arbitrary, Debug)]
struct Input {
    is_x86: bool,
    registers: [Word; 4],
    stack: Vec<Word>,
    /// Bytes of the cache to overwrite, after the inserts.
    scribbles: Vec<(u16, u8)>,
    /// An address, and a rule's offset, kind and places.
    rules: Vec<(u8, i8, u8, u32)>,
    room: u8,
    /// The machine code, which repeats.
    instructions: Vec<u8>,
}

const SLOTS: usize = 16;

/// Code that also answers a search of the stack.
struct Searchable<'a>(&'a RuleCacheView, &'a [u8]);

impl Code for Searchable<'_> {
    fn rule(&mut self, address: u64) -> Option<Rule> {
        self.0.get(0, address % 256).or(Some(Rule::UNKNOWN))
    }

    fn peek(&mut self, address: u64) -> Option<Rule> {
        self.rule(address)
    }

    fn read_module(&mut self, address: u64, into: &mut [u8]) -> bool {
        let bytes = self.1.iter().cycle().skip(address as usize % 256);
        into.iter_mut().zip(bytes).map(|(to, from)| *to = *from).count() == into.len()
    }
}

fuzz_target!(|input: Input| {
    let mut stack = vec![[0; 8]; input.stack.len()];
    let start = stack.as_ptr().expose_provenance() as u64;
    let value = |word| match word {
        Word::OnStack(place) => start + 8 * u64::from(place),
        Word::Number(number) => number.get(),
    };
    stack.iter_mut().zip(input.stack).for_each(|(to, word)| *to = value(word).to_le_bytes());
    let (stack, [pc, sp, fp, lr]) = (stack.as_flattened(), input.registers.map(value));

    let mut memory = Memory::new(RuleCacheView::layout(SLOTS).unwrap());
    let cache = RuleCacheView::init(memory.bytes(), SLOTS).unwrap();
    for (address, offset, kind, places) in input.rules {
        let offset =
            if kind & 15 == 0 { offset as u32 % 8 } else { (8 * i32::from(offset)) as u32 };
        let bits = u64::from(offset) | u64::from(kind & 15) << 32 | u64::from(places) << 36;
        assert!(cache.insert(0, address.into(), Rule::from_bits(bits)));
        assert_eq!(cache.get(0, address.into()), Some(Rule::from_bits(bits)));
    }
    let bytes = memory.bytes();
    for (place, byte) in input.scribbles {
        bytes[usize::from(place) % bytes.len()].write(byte);
    }
    // SAFETY: the memory is initialized, and outlives the cache.
    let Ok(cache) = (unsafe { RuleCacheView::attach(memory.raw(), SLOTS) }) else { return };

    let arch = if input.is_x86 { Arch::X86_64 } else { Arch::Aarch64 };
    let (registers, room) = (Registers { pc, sp, fp, lr }, usize::from(input.room));
    let (mut copied, mut live, mut asked) = (vec![0; room], vec![0; room], 0);
    let mut code = |address: u64| cache.get(0, address % 256).or(Some(Rule::UNKNOWN));
    let mut counting = |address| {
        asked += 1;
        code(address)
    };
    let mut copy = SliceMemory::new(start, stack);
    let found = walk(arch, registers, &mut copy, &mut counting, &mut copied);
    assert!(found.len == asked && (found.stop != Stop::Full || found.len == room));

    // The sanitizer does not see these reads, so the bounds-checked copy is compared with them.
    // SAFETY: `stack` outlives it.
    let mut own = unsafe { LiveMemory::new(start..start + stack.len() as u64) };
    assert_eq!((walk(arch, registers, &mut own, &mut code, &mut live), live), (found, copied));
    assert_eq!(own.word(sp), copy.word(sp));

    let (blocked, mut frames) = (RegisterSet::blocked(arch, pc, sp, None), vec![0; room]);
    let mut code = Searchable(cache, &input.instructions);
    let found = walk_blocked(&blocked, &mut copy, &mut code, &mut frames);
    assert!(found.len <= room && (found.stop != Stop::Full || found.len == room));
    cache.insert(0, pc, Rule::ROOT);
});
